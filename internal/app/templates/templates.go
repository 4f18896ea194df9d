// Package templates writes the built-in prompts to a folder, for a user to
// edit. It knows nothing of how they are rendered.
package templates

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Write fills dir and lists each file on w. If one of the files exists, it writes none.
func Write(dir string, short bool, w io.Writer) error {
	templates := env.DefaultTemplates()
	if short {
		templates = env.ShortTemplates()
	}
	names := slices.Sorted(maps.Keys(templates))
	path := func(name string) string { return filepath.Join(dir, name+".tmpl") }
	for _, name := range names {
		if _, err := os.Lstat(path(name)); err == nil {
			return fault.Inputf("%s exists; choose another folder", path(name))
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fault.Input(err)
	}
	for _, name := range names {
		if err := atomicfile.WriteBytes(path(name), []byte(templates[name])); err != nil {
			return err
		}
		fmt.Fprintln(w, path(name))
	}
	return nil
}

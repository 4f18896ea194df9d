// Package configs holds the commented presets that are built into the
// programs. It knows nothing of what their keys mean.
package configs

import (
	"bytes"
	"embed"
	"io/fs"
	"slices"
	"strings"
)

//go:embed *.yaml default/*.yaml
var files embed.FS

// Names returns the presets' names, sorted.
func Names() []string {
	names, _ := fs.Glob(files, "*.yaml") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	return slices.Sorted(slices.Values(append(names, "default")))
}

// Preset returns the YAML of a preset. The one named "default" has every key.
func Preset(name string) (yaml []byte, ok bool) {
	if !slices.Contains(Names(), name) {
		return nil, false
	}
	paths := []string{name + ".yaml"}
	if name == "default" {
		paths, _ = fs.Glob(files, "default/*.yaml")
	}
	parts := make([][]byte, len(paths))
	for i, path := range paths {
		parts[i], _ = files.ReadFile(path) // just listed
	}
	return bytes.Join(parts, []byte("\n")), true
}

// Package configs holds the commented presets that are built into the
// programs. It knows nothing of what their keys mean.
package configs

import (
	"embed"
	"io/fs"
	"slices"
	"strings"
)

//go:embed *.yaml
var files embed.FS

// Names returns the presets' names, sorted.
func Names() []string {
	names, _ := fs.Glob(files, "*.yaml") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	slices.Sort(names)
	return names
}

// Preset returns the YAML of a preset, which lists only what it changes.
func Preset(name string) (yaml []byte, ok bool) {
	yaml, err := files.ReadFile(name + ".yaml")
	return yaml, err == nil
}

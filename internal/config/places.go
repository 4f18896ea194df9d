package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The values of a field's `place` tag. In all but an address, ~ is the home folder.
// The value "remote", for a path as the policy's servers see it, asks for nothing more.
const (
	// placePath is a file, folder or glob on this machine, or a hub id.
	placePath = "path"
	// placeMapping is two paths joined by "=".
	placeMapping = "mapping"
	// placeName may be a path. Its slashes stay, as they are part of a served model's name.
	placeName    = "name"
	placeAddress = "address"
)

// relativeTo is the key under which a file names the folder that its relative paths start from.
const relativeTo = "relative_to"

// ExpandHome replaces a leading ~, which a shell leaves alone in quotes and after "=".
func ExpandHome(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return home + path[1:]
}

// cleanPlace returns text as a setting with that `place` tag holds it.
func cleanPlace(kind, text string) string {
	switch kind {
	case placeAddress:
		return trimSlashes(text)
	case placeName:
		return ExpandHome(strings.TrimSpace(text))
	case placeMapping:
		sides := strings.SplitN(strings.TrimSpace(text), "=", 2)
		for i, side := range sides {
			sides[i] = ExpandHome(side)
		}
		return strings.Join(sides, "=")
	}
	return ExpandHome(trimSlashes(text))
}

func trimSlashes(place string) string {
	for {
		place = unquote(place)
		// A query may end in a slash of its own, and so does a bare scheme.
		if len(place) < 2 || !strings.HasSuffix(place, "/") || strings.Contains(place, "?") || strings.HasSuffix(place, "://") {
			return place
		}
		place = place[:len(place)-1]
	}
}

// FolderYAML is [Config.YAML] for the config.yaml of a run or an evaluation. It
// also names the working directory, so that the file works from any other. The
// paths themselves stay relative, so that it works after a project is moved too.
func (c *Config) FolderYAML() ([]byte, error) {
	text, err := c.YAML()
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	line, err := yaml.Marshal(map[string]string{relativeTo: here})
	return append(text, line...), err
}

// findPaths points each relative path at the first of the folders that has it.
// A path that none has, such as a hub id, stays as it is.
func (c *Config) findPaths(folders ...string) {
	here, _ := os.Getwd() // without one, every path that is found is made absolute
	find := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		i := slices.IndexFunc(folders, func(folder string) bool { return matchesFile(filepath.Join(folder, path)) })
		if i < 0 || folders[i] == here {
			return path
		}
		return filepath.Join(folders[i], path)
	}
	for _, s := range c.settings() {
		switch {
		case s.tag.Get("place") != placePath:
		case s.value.Kind() == reflect.Slice:
			for i := range s.value.Len() {
				s.value.Index(i).SetString(find(s.value.Index(i).String()))
			}
		default:
			s.value.SetString(find(s.value.String()))
		}
	}
	// With no server named, a model's name is what the local server loads.
	if len(c.Policy.URLs) == 0 {
		c.Policy.Model = find(c.Policy.Model)
	}
	if c.Embedder.URL == "" {
		c.Embedder.Model = find(c.Embedder.Model)
	}
}

// findRunPaths serves a run's config.yaml, which lies in dir, when the folder that
// the run was started from is unknown or gone. That is most often one above the
// run's own. The run also has a copy of its templates.
func (c *Config) findRunPaths(dir, started string) {
	if !matchesFile(started) {
		here, _ := os.Getwd()
		folders := []string{here}
		for folder := dir; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			folders = append(folders, filepath.Dir(folder))
		}
		templates := c.Env.Templates
		c.findPaths(folders...)
		c.Env.Templates = templates
	}
	if c.Env.Templates != "" && !matchesFile(c.Env.Templates) {
		c.Env.Templates = filepath.Join(dir, "templates")
	}
}

func matchesFile(pathOrGlob string) bool {
	_, err := os.Stat(pathOrGlob)
	matches, _ := filepath.Glob(pathOrGlob)
	return err == nil || len(matches) > 0
}

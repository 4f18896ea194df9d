package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/settings"
)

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
	c.Settings().Rewrite(settings.Path, find)
	c.Settings().Rewrite(settings.Code, func(code string) string {
		file, _, _ := settings.SplitCode(code)
		return find(file) + strings.TrimPrefix(code, file)
	})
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

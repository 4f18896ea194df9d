package config

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/configs"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/platform/textfile"
)

// The keys of a file that are not settings.
const (
	// presetKey names the preset that the file builds on.
	presetKey = "preset"
	// relativeTo names the folder that its relative paths start from.
	relativeTo = "relative_to"
)

// Load returns the defaults overlaid with a file or, if there is no file of
// that name, a preset. An empty source gives the defaults.
func Load(source string) (Config, error) {
	c := Default()
	source = settings.Path.Clean(source)
	if source == "" {
		return c, nil
	}
	info, err := os.Stat(source)
	_, isPreset := configs.Preset(strings.ToLower(source))
	switch {
	case isPreset && (err != nil || info.IsDir()):
		return c, c.applyPreset(source)
	case errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir():
		return c, fault.Inputf("%s is neither a file nor a preset; the presets are %s", source, strings.Join(configs.Names(), ", "))
	}
	text, err := textfile.Read(source)
	if err != nil {
		return c, fault.Input(err)
	}
	started, err := c.apply(source, text)
	dir, _ := filepath.Abs(filepath.Dir(source))
	if filepath.Base(source) == "config.yaml" && matchesFile(filepath.Join(dir, "run.json")) {
		c.findRunPaths(dir, started)
	}
	return c, fault.Input(err)
}

// Parse is [Load] for the text of a file.
func Parse(name string, text []byte) (Config, error) {
	c := Default()
	text, err := textfile.Decode(name, text)
	if err == nil {
		_, err = c.apply(name, string(text))
	}
	return c, fault.Input(err)
}

func (c *Config) applyPreset(name string) error {
	text, ok := configs.Preset(strings.ToLower(strings.TrimSpace(name)))
	if !ok {
		return fmt.Errorf("there is no preset %q; the presets are %s", name, strings.Join(configs.Names(), ", "))
	}
	_, err := c.apply(name, string(text))
	return err
}

// apply overlays c with a file, and returns the folder that its paths start from if it names one.
func (c *Config) apply(file, text string) (started string, err error) {
	root, err := parseYAML(file, text)
	if err != nil {
		return "", err
	}
	if root.Kind != yaml.MappingNode {
		return "", fmt.Errorf("%s:%d: expected `key: value` lines", file, root.Line)
	}
	// The preset lies under the file's own keys wherever it is named.
	for key, value := range entries(root) {
		switch key.Value {
		case presetKey:
			if err := c.applyPreset(value.Value); err != nil {
				return "", fmt.Errorf("%s:%d: %w", file, key.Line, err)
			}
		case relativeTo:
			started = settings.Path.Clean(value.Value)
		}
	}
	err = fileReader{file, c.Settings(), map[string]int{}}.section("", root)
	if started != "" {
		c.findPaths(started)
	}
	return started, err
}

// fileReader gives settings the values in one file.
type fileReader struct {
	name     string
	settings settings.List
	seen     map[string]int // the line of each key so far
}

// section takes the keys of one mapping.
func (r fileReader) section(prefix string, mapping *yaml.Node) error {
	for name, value := range entries(mapping) {
		key := prefix + name.Value
		if first, ok := r.seen[key]; ok {
			return fmt.Errorf("%s:%d: %s is already given on line %d", r.name, name.Line, strings.Join(strings.Fields(key), " "), first)
		}
		r.seen[key] = name.Line
		isSection := r.settings.IsSection(key)
		switch {
		case key == presetKey, key == relativeTo, isSection && value.Tag == "!!null":
		case value.Kind == yaml.MappingNode && len(value.Content) == 0 && len(r.settings.In(key)) == 0:
			// A section that has no settings is saved as {}.
		case isSection && value.Kind == yaml.MappingNode:
			if err := r.section(key+".", value); err != nil {
				return err
			}
		default:
			err := r.value(key, value)
			if _, placed := errors.AsType[recordError](err); placed {
				return err
			}
			if err != nil {
				return fmt.Errorf("%s:%d: %w", r.name, name.Line, err)
			}
		}
	}
	return nil
}

func (r fileReader) value(key string, value *yaml.Node) error {
	s, err := r.settings.Find(key)
	switch {
	case err != nil:
		return err
	case value.Tag == "!!null":
		return s.Set("")
	case value.Kind == yaml.ScalarNode && value.Value != "" && s.IsList() && s.Kind() == settings.Path:
		return s.SetList([]string{value.Value}) // a file's name may hold a comma
	case value.Kind == yaml.ScalarNode:
		return s.Set(value.Value)
	case s.HasRecords():
		return r.records(s, value)
	case value.Kind != yaml.SequenceNode:
		return fmt.Errorf("%s takes a value, not further keys: %s", key, s.Meaning())
	}
	items := make([]string, len(value.Content))
	for i, item := range value.Content {
		item = resolve(item)
		if item.Kind != yaml.ScalarNode || item.Tag == "!!null" {
			return fmt.Errorf("item %d of %s must be a plain value", i+1, key)
		}
		items[i] = item.Value
	}
	return s.SetList(items)
}

// A recordError names the line within a list of records.
type recordError struct{ error }

// records takes a list of mappings.
func (r fileReader) records(s settings.Setting, list *yaml.Node) error {
	isOther := func(item *yaml.Node) bool { return resolve(item).Kind != yaml.MappingNode }
	if list.Kind != yaml.SequenceNode || slices.ContainsFunc(list.Content, isOther) {
		return fmt.Errorf("%s takes a list, each of whose items begins with `- ` and has `key: value` lines", s.Key)
	}
	if err := s.SetList(make([]string, len(list.Content))); err != nil {
		return err
	}
	for i, record := range s.Records() {
		if err := (fileReader{r.name, record, r.seen}).section(s.RecordKey(i)+".", resolve(list.Content[i])); err != nil {
			return recordError{err}
		}
	}
	return nil
}

// entries yields a mapping's keys and values.
func entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(pair[0], resolve(pair[1])) {
				return
			}
		}
	}
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/configs"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/platform/textfile"
)

// Load returns the defaults overlaid with a file or, if there is no file of
// that name, a preset. An empty source gives the defaults.
func Load(source string) (Config, error) {
	c := Default()
	source = settings.Path.Clean(source)
	if source == "" {
		return c, nil
	}
	if info, err := os.Stat(source); err != nil || info.IsDir() {
		if _, ok := configs.Preset(strings.ToLower(source)); ok {
			return c, c.applyPreset(source)
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return c, fault.Inputf("%s is neither a file nor a preset; the presets are %s", source, strings.Join(configs.Names(), ", "))
		}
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
	for i := 0; i < len(root.Content); i += 2 {
		switch key, value := root.Content[i], resolve(root.Content[i+1]).Value; key.Value {
		case "preset":
			if err := c.applyPreset(value); err != nil {
				return "", fmt.Errorf("%s:%d: %w", file, key.Line, err)
			}
		case relativeTo:
			started = settings.Path.Clean(value)
		}
	}
	err = c.applySection(file, "", root, map[string]int{})
	if started != "" {
		c.findPaths(started)
	}
	return started, err
}

// applySection takes the keys of one mapping. seen has the line of each key so far.
func (c *Config) applySection(file, prefix string, section *yaml.Node, seen map[string]int) error {
	for i := 0; i < len(section.Content); i += 2 {
		key, line, value := prefix+section.Content[i].Value, section.Content[i].Line, resolve(section.Content[i+1])
		if first, ok := seen[key]; ok {
			return fmt.Errorf("%s:%d: %s is already given on line %d", file, line, strings.Join(strings.Fields(key), " "), first)
		}
		seen[key] = line
		switch isSection := c.Settings().IsSection(key); {
		case key == "preset", key == relativeTo, isSection && value.Tag == "!!null", value.Kind == yaml.MappingNode && len(value.Content) == 0 && prefix == "":
		case isSection && value.Kind == yaml.MappingNode:
			if err := c.applySection(file, key+".", value, seen); err != nil {
				return err
			}
		default:
			if err := c.applyValue(key, value); err != nil {
				return fmt.Errorf("%s:%d: %w", file, line, err)
			}
		}
	}
	return nil
}

func (c *Config) applyValue(key string, value *yaml.Node) error {
	s, err := c.Settings().Find(key)
	if err != nil {
		return err
	}
	switch {
	case value.Tag == "!!null":
		return s.Set("")
	case value.Kind == yaml.ScalarNode && s.IsList() && s.Kind() == settings.Path && value.Value != "": // a name may hold a comma
		return s.SetList([]string{value.Value})
	case value.Kind == yaml.ScalarNode:
		return s.Set(value.Value)
	case value.Kind != yaml.SequenceNode:
		return fmt.Errorf("%s takes a value, not further keys", key)
	}
	items := make([]string, len(value.Content))
	for i, item := range value.Content {
		if item = resolve(item); item.Kind != yaml.ScalarNode || item.Tag == "!!null" {
			return fmt.Errorf("item %d of %s must be a plain value", i+1, key)
		}
		items[i] = item.Value
	}
	return s.SetList(items)
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

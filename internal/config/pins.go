package config

import (
	"encoding/json"
	"strings"

	"github.com/memroll/memroll/internal/platform/settings"
)

// Pins is [settings.List.Pins] for some keys and sections.
func (c *Config) Pins(keys ...string) map[string]string { return c.Settings().In(keys...).Pins() }

// Added returns the settings that came after the first release and shape a model's prompts or replies.
func Added() []string {
	return new(Config).Settings().In("env", "sampling", "systems").Where(func(s settings.Setting) bool { return !s.FirstRelease() }).Keys()
}

// JSONPins is [Config.Pins] with each value as [Config.SetJSON] takes it.
func (c *Config) JSONPins(keys ...string) map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for _, s := range c.Settings().In(keys...).Pinned() {
		values[s.Key], _ = json.Marshal(s.Value()) // numbers are finite
	}
	return values
}

// SetJSON is [Config.Set] for a value in JSON.
func (c *Config) SetJSON(key string, raw json.RawMessage) error {
	var list []string
	if strings.HasPrefix(string(raw), "[") && json.Unmarshal(raw, &list) == nil {
		return c.SetList(key, list)
	}
	var text string
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return c.Set(key, text)
}

// Take gives a setting the value that it has in from, and reports whether that changed it.
func (c *Config) Take(from *Config, key string) (changed bool) {
	s, err := c.Settings().Find(key)
	other, _ := from.Settings().Find(key)
	return err == nil && s.Take(other)
}

package config

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/platform/settings"
)

// RunPins returns the settings that a run folder stores as its pins. The first
// release's format has fields of their own for some, which are left out.
func (c *Config) RunPins() map[string]string {
	pins := c.Fixed(settings.Run).Where(func(s settings.Setting) bool {
		return !s.FirstRelease() || !s.In("sampling", "reward", "policy.api", "rollout.groups_per_batch")
	}).Pins()
	pins["env.drop"] = "" // one spelling for each set of operations
	for _, op := range c.Env.Dropped() {
		pins["env.drop"] += "[" + string(op) + "]"
	}
	return pins
}

// TrainPins returns the further pins of a training run.
func (c *Config) TrainPins() map[string]string { return c.Fixed(settings.Train).Pins() }

// EvalPins returns what an evaluation's stored answers depend on. Of the
// settings under systems it has only those in used, which one system heeds.
func (c *Config) EvalPins(used map[string]string) map[string]string {
	pins := c.Fixed(settings.Eval).Where(func(s settings.Setting) bool {
		_, heeded := used[s.Key]
		return heeded || !s.In("systems")
	}).Pins()
	pins["env.drop"] = fmt.Sprint(c.Env.Dropped())
	return pins
}

// CheckpointSettings returns the settings that a checkpoint of a run under c carries.
func (c *Config) CheckpointSettings() settings.List { return c.Fixed(settings.Checkpoint) }

// CheckpointPins returns the values that it records, each as [Config.SetJSON] takes it.
func (c *Config) CheckpointPins() map[string]json.RawMessage {
	values := map[string]json.RawMessage{}
	for _, s := range c.CheckpointSettings().Pinned() {
		values[s.Key], _ = json.Marshal(s.Value()) // numbers are finite
	}
	return values
}

// Fixed returns the settings that one kind of stored work depends on. It leaves
// out those of web tasks while none can be played.
func (c *Config) Fixed(scope settings.Scope) settings.List {
	return c.Settings().Fixed(scope).Where(func(s settings.Setting) bool {
		// Checkpoints have always recorded the whole of env.
		forWeb := s.In("web") || s.In("env.web_calls") && scope != settings.Checkpoint
		return c.Web.On() || !forWeb
	})
}

// Added returns the keys that came after the first release and that a resume must keep.
func Added() []string {
	return new(Config).Settings().Where(func(s settings.Setting) bool {
		return !s.FirstRelease() && slices.ContainsFunc(s.Scopes(), func(scope settings.Scope) bool { return scope != settings.Checkpoint })
	}).Keys()
}

// SetJSON is [Config.Set] for a value in JSON.
func (c *Config) SetJSON(key string, raw json.RawMessage) error {
	s, err := c.Settings().Find(key)
	var list []string
	var text string
	switch {
	case err != nil:
		return err
	case json.Unmarshal(raw, &text) == nil:
		return s.Set(text)
	case json.Unmarshal(raw, &list) == nil:
		return s.SetList(list)
	}
	return s.Set(string(raw))
}

// Take gives a setting the value that it has in from, and reports whether that changed it.
// This is the one way in which stored settings reach a command. So it takes only
// what stored work is held to by value, which a hook never is, and the folder of
// templates, to whose text it is held.
func (c *Config) Take(from *Config, key string) (changed bool) {
	s, err := c.Settings().Find(key)
	other, _ := from.Settings().Find(key)
	return err == nil && (len(s.Scopes()) > 0 || s.In("env.templates")) && s.Take(other)
}

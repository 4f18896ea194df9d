package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// training is what a folder of weights says that they were trained with.
type training struct {
	dir string
	// settings has the values of keys. The rest of it is unknown.
	settings config.Config
	keys     []string
	embedder string // "" if unknown
}

// readTraining returns nil for a folder that says nothing. The first release's
// checkpoints have only env and templates/, and the rest is in their run folder.
func readTraining(dir string) (*training, error) {
	t := &training{dir: dir, settings: config.Default()}
	err := t.readRecord()
	if errors.Is(err, fs.ErrNotExist) {
		err = t.readFirstRelease()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(t.keys) > 0 { // a setting that is not on record did not exist, or had its default
		t.keys = append(t.keys, t.settings.CheckpointSettings().In(config.Added()...).Keys()...)
	}
	t.keys = slices.DeleteFunc(t.keys, func(key string) bool { return key == "env.templates" || key == "sampling.temperature" })
	if templates := filepath.Join(dir, "templates"); isDir(templates) {
		t.settings.Env.Templates, t.keys = templates, append(t.keys, "env.templates")
	}
	if len(t.keys) == 0 {
		return nil, nil
	}
	return t, nil
}

func (t *training) readRecord() error {
	var record wire.TrainedWith
	path := filepath.Join(t.dir, wire.TrainedWithFile)
	if err := readJSON(path, &record); err != nil {
		return err
	}
	t.embedder = record.Embedder
	err := t.set(path, "", record.Settings)
	if file := &t.settings.Policy.ChatTemplate; *file != "" && *file != "none" {
		*file = filepath.Join(t.dir, *file)
	}
	return err
}

func (t *training) readFirstRelease() error {
	var about struct {
		Env map[string]json.RawMessage `json:"env"`
	}
	path := filepath.Join(t.dir, aboutFile)
	if err := readJSON(path, &about); err != nil {
		return err
	}
	if err := t.set(path, "env.", about.Env); err != nil || len(about.Env) == 0 {
		return err
	}
	var manifest struct {
		Pinned map[string]string `json:"pinned"`
	}
	run := filepath.Join(t.dir, "..", "..")
	if err := readJSON(filepath.Join(run, runfolder.ManifestFile), &manifest); err != nil {
		return err
	}
	c, err := config.Load(filepath.Join(run, runfolder.ConfigFile))
	if err != nil {
		return err
	}
	for _, key := range c.CheckpointSettings().Keys() {
		if !strings.HasPrefix(key, "env.") {
			t.settings.Take(&c, key)
			t.keys = append(t.keys, key)
		}
	}
	t.embedder = manifest.Pinned["embedder.model"]
	return nil
}

func (t *training) set(file, prefix string, values map[string]json.RawMessage) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if err := t.settings.SetJSON(prefix+name, values[name]); err != nil {
			return fault.Inputf("%s: %w", file, err)
		}
		t.keys = append(t.keys, prefix+name)
	}
	return nil
}

// apply returns c as in training, but for the keys that the user gave by name.
// The notes say what the user should know of that.
func (t *training) apply(c config.Config, given []string) (_ config.Config, notes []string, _ error) {
	if t == nil || c.Eval.Environment != "checkpoint" {
		return c, nil, nil
	}
	var changed []string
	for _, key := range t.keys {
		if !slices.Contains(given, key) && c.Take(&t.settings, key) && !t.isOwnFile(c.Values(key)[key]) {
			changed = append(changed, key+"="+c.Values(key)[key])
		}
	}
	if len(changed) > 0 {
		notes = append(notes, "as in training: "+strings.Join(changed, ", "))
	}
	if !slices.Contains(t.keys, "sampling.max_tokens") {
		notes = append(notes, fmt.Sprintf("%s does not record its embedder, sampling or policy.thinking, so this command's apply", t.dir))
	}
	return c, notes, c.Check()
}

func (t *training) isOwnFile(path string) bool {
	return strings.HasPrefix(path, filepath.Join(t.dir, "templates"))
}

// Settings returns c with what the checkpoint was trained with, but for the keys
// that the user gave by name. The notes say what the user should know of that.
func (k *Checkpoint) Settings(c config.Config, given []string) (_ config.Config, notes []string, _ error) {
	if k == nil {
		return c, nil, nil
	}
	return k.training.apply(c, given)
}

// embedderName is for messages.
func embedderName(c embed.Settings) string { return cmp.Or(c.Model, c.URL, embed.LexicalName) }

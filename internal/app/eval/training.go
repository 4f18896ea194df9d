package eval

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/trajectory"
)

// training is what a folder of weights says that they were trained with.
type training struct {
	dir string
	// settings has the values of keys. The rest of it is unknown.
	settings config.Config
	keys     []string
	embedder string // "" if unknown
	// class describes that of env.module, if there was one. It is never run.
	class wire.Code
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
	t.embedder, t.class = record.Embedder, record.Hooks[wire.ClassKey]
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

// Difference is a setting with which weights were evaluated otherwise than they were trained.
type Difference struct {
	Trained   string `json:"trained"`
	Evaluated string `json:"evaluated"`
}

// asked reports whether the user chose one of the keys for the row, whatever its training says.
func (r *row) asked(keys ...string) bool {
	return r.Config.Eval.Environment != "checkpoint" || slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(r.Given, key) })
}

// choseEmbedder is [row.asked] for the settings that decide the embedder.
func (r *row) choseEmbedder() bool {
	return r.asked("embedder.url", "embedder.model") || r.Config.Systems.RandomRetrieval
}

// trainedEmbedder returns "" if it is unknown, or if the row's policy has no store to search.
func (r *row) trainedEmbedder() string {
	if r.training == nil || !r.Kind().Trainable() || slices.Contains(r.Adjusted().Env.Dropped(), trajectory.Create) {
		return ""
	}
	return r.training.embedder
}

// useTraining makes t the row's training, once its settings are applied. It decides
// what depends on the row's system and variant, and needs no server.
func (e *evaluation) useTraining(r *row, t *training) error {
	if t == nil {
		return nil
	}
	r.training = t
	c := &r.Config
	if t.class.Digest != "" && c.Env.Module == "" && !r.asked(wire.ClassKey) {
		return t.unnamedClass()
	}
	if c.Env.Prompts != t.settings.Env.Prompts && t.isOwnFile(c.Env.Templates) {
		c.Env.Templates = "" // they would hide the prompts that were asked for
	}
	named := c.Embedder.URL+c.Embedder.Model != ""
	trained := r.trainedEmbedder()
	switch {
	case trained == "" || r.choseEmbedder():
	case trained != embed.LexicalName && c.Embedder.URL == "" && r.Checkpoint != nil && len(c.Policy.URLs) == 0:
		if path.Base(c.Embedder.Model) != path.Base(trained) { // a preset may name another
			c.Embedder.Model = trained // it is started with the policy
		}
	case trained != embed.LexicalName && !named:
		return r.wrongEmbedder("none")
	case trained == embed.LexicalName && named:
		e.note(fmt.Sprintf("as in training: %s has the built-in lexical embedder, and not %s", r.System, cmp.Or(c.Embedder.Model, c.Embedder.URL)))
		c.Embedder.URL, c.Embedder.Model = "", ""
	}
	return nil
}

// useServedTraining treats a checkpoint that the servers were started with like one that is loaded.
func (e *evaluation) useServedTraining(r *row, s *servers) error {
	if r.Checkpoint != nil || !isDir(s.Model.Root) {
		return nil
	}
	t, err := readTraining(s.Model.Root)
	if t == nil {
		return err
	}
	r.served = s.Model.Root
	var notes []string
	r.Config, notes, err = t.apply(r.Config, r.Given)
	if err != nil {
		return err
	}
	r.Config.Web = s.Config.Web // the tools are open already
	e.note(notes...)
	return e.useTraining(r, t)
}

func (r *row) wrongEmbedder(used string) error {
	return fault.Inputf("%s was trained with the embedder %s, and this evaluation has %s; give its server with --embedder URL, "+
		"or --set embedder.model=%[2]s to start one. To score it with another, name that in the same way, or --set embedder.url= for the built-in one",
		r.training.dir, r.training.embedder, used)
}

// compareWithTraining notes and prints how a row that is built differs from its
// training. Only a difference that the user asked for is let through.
func (e *evaluation) compareWithTraining(r *row) error {
	t := r.training
	if t == nil {
		return nil
	}
	r.differences = map[string]Difference{}
	trained, used := comparableValues(t.settings, t.keys), comparableValues(r.Adjusted(), t.keys)
	for key, was := range trained {
		if used[key] != was && !r.Kind().Ignores(key) {
			r.differences[key] = Difference{was, used[key]}
		}
	}
	if was, is := r.trainedEmbedder(), r.system.Identity["embedder"]; was != "" && !samePlace(was, is) {
		// One model may be served from the hub and from a folder of its name.
		if !r.choseEmbedder() && path.Base(was) != path.Base(is) {
			return r.wrongEmbedder(is)
		}
		r.differences["embedder"] = Difference{was, is}
	}
	if was, is := t.class.Digest, r.system.Identity[wire.ClassKey]; was != is {
		r.differences[wire.ClassKey] = Difference{describeClass(t.class.Name, was), describeClass(r.Config.Env.Module, is)}
	}
	var each []string
	for _, key := range slices.Sorted(maps.Keys(r.differences)) {
		each = append(each, fmt.Sprintf("%s is %q, and was %q", key, r.differences[key].Evaluated, r.differences[key].Trained))
	}
	if len(each) > 0 {
		e.log.Warn(fmt.Sprintf("%s differs from its training: %s", r.Name, strings.Join(each, "; ")))
	}
	return nil
}

// comparableValues returns settings with one spelling for each value.
func comparableValues(c config.Config, keys []string) map[string]string {
	values := c.Values(keys...)
	if _, ok := values["env.drop"]; ok {
		values["env.drop"] = fmt.Sprint(c.Env.Dropped())
	}
	return values
}

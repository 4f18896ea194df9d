package eval

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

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

// adopt makes t the row's training, once its settings are applied. It decides
// what depends on the row's system and variant, and needs no server.
func (e *evaluation) adopt(r *row, t *training) error {
	if t == nil {
		return nil
	}
	r.training = t
	c := &r.Config
	if c.Env.Prompts != t.settings.Env.Prompts && t.isOwnFile(c.Env.Templates) {
		c.Env.Templates = "" // they would hide the prompts that were asked for
	}
	named := c.Embedder.URL+c.Embedder.Model != ""
	trained := r.trainedEmbedder()
	switch {
	case trained == "" || r.choseEmbedder():
	case trained != embed.LexicalName && !named:
		return r.wrongEmbedder("none")
	case trained == embed.LexicalName && named:
		e.note(fmt.Sprintf("as in training: %s has the built-in lexical embedder, and not %s", r.System, embedderName(c.Embedder)))
		c.Embedder.URL, c.Embedder.Model = "", ""
	}
	return nil
}

// adoptServed treats a checkpoint that the servers were started with like one that is loaded.
func (e *evaluation) adoptServed(r *row, s *servers) error {
	if r.Checkpoint != nil || r.Retrained || !isDir(s.Model.Root) {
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
	return e.adopt(r, t)
}

func (r *row) wrongEmbedder(used string) error {
	return fault.Inputf("%s was trained with the embedder %s, and this evaluation has %s; give its server with --embedder URL, "+
		"or --set embedder.model=%[2]s for the local server. To score it with another, name that in the same way, or --set embedder.url= for the built-in one",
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

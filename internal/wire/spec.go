package wire

import (
	"encoding/json"
	"log/slog"
	"maps"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
)

// Spec says how an engine's groups are made: the settings, and what start-up
// found. It holds no connection. Batch files, run folders and a fleet's workers
// each get a view of it.
type Spec struct {
	Config   config.Config
	Prompts  *Prompts
	Metadata trainer_bridge.Metadata
	policy.Info
	// Embedder is the model's name on its server, or [embed.LexicalName].
	Embedder string
	// PolicyURLs are the replicas' addresses without any key.
	PolicyURLs []string

	judge, web, webAbout, embedderURL string
	answerer                          Answerer
}

// Announce checks that t fits, and tells the user what they should know of the run.
func (s *Spec) Announce(t task.Task, log *slog.Logger) error {
	c := &s.Config
	size, err := s.Prompts.Measure(t)
	if err != nil {
		return err
	}
	tight, err := Fit(t.ID, size, c.Sampling.MaxTokens, s.ContextTokens)
	if err != nil {
		return err
	}
	for _, warning := range []string{tight, s.Prompts.Assets.MemoryWarning(c)} {
		if warning != "" {
			log.Warn(warning)
		}
	}
	if c.Web.On() {
		if c.Reward.Metric != reward.MetricJudge {
			log.Warn("with no --judge, an answer earns its reward only by its wording; WebWalkerQA's answers are often sentences")
		}
		log.Info("web tasks search " + s.webAbout)
	}
	if name := s.Metadata.Answerer; name != "" {
		log.Info(name + " answers the questions, and only the policy's reading steps carry loss")
	}
	embed.Announce(log, s.Embedder)
	return nil
}

// TrainedWithFile is a [TrainedWith] in a run folder. The trainer copies it and
// templates/ into each checkpoint, so that one which leaves its run is whole.
const TrainedWithFile = "trained_with.json"

// TrainedWith is what shaped a policy's prompts and replies, besides its templates.
type TrainedWith struct {
	Format int `json:"format"`
	// Embedder is the model's name on its server, or [embed.LexicalName].
	Embedder string `json:"embedder"`
	// Settings are by key. policy.chat_template is relative to this file.
	Settings map[string]json.RawMessage `json:"settings"`
	// Hooks are by the key of their setting, and only for information.
	Hooks map[string]Code `json:"hooks,omitempty"`
}

// Manifest describes the run to its folder. What is pinned is all that would
// make new groups unlike the stored ones; addresses, paths, limits on time and
// concurrency may change from one start to the next.
func (s *Spec) Manifest(tasks string) (runfolder.Manifest, error) {
	c := s.Config
	m := runfolder.Manifest{
		GroupsPerBatch: c.Rollout.GroupsPerBatch,
		Metadata:       s.Metadata,
		Pinned:         c.RunPins(),
		Files:          map[string][]byte{},
		AddedSettings:  config.Added(),
	}
	m.Pinned["tasks"], m.Pinned["the served weights"] = tasks, policy.Origin(s.Model)
	m.Pinned["policy.chat_template"] = frameDigest(env.Frame(s.Prompts.templateFrame))
	m.Pinned["embedder.model"], m.Pinned["judge.model"] = s.Embedder, s.judge
	if c.Web.On() {
		m.Pinned["what is searched"] = s.web
	}
	maps.Copy(m.Pinned, s.Prompts.hooks.pins())
	maps.Copy(m.Pinned, s.answerer.pins(&c))
	for name := range s.Prompts.usedTemplates(c.Web.On()) {
		s.PinTemplate(m, name)
	}
	var err error
	m.Config, err = c.FolderYAML()
	if err != nil {
		return m, err
	}
	// A tokenizer that was named may bring another chat template than the model's own.
	if c.Policy.ChatTemplate != noChatTemplate && c.Policy.ChatTemplate+c.Policy.Tokenizer != "" {
		c.Policy.ChatTemplate = "templates/chat_template.jinja"
		m.Files[c.Policy.ChatTemplate] = []byte(s.Prompts.Tokenizer.ChatTemplate())
	}
	record := TrainedWith{Format: 1, Embedder: s.Embedder, Settings: c.CheckpointPins(), Hooks: s.Prompts.hooks.describe(&c)}
	text, err := json.MarshalIndent(record, "", "  ")
	m.Files[TrainedWithFile] = append(text, '\n')
	return m, err
}

// PinTemplate holds a run to a template, of which its folder gets a copy.
func (s *Spec) PinTemplate(m runfolder.Manifest, name string) {
	source := s.Prompts.Assets.Templates[name]
	m.Pinned["template "+name], m.Files["templates/"+name+".tmpl"] = textDigest(source), []byte(source)
}

// Identity is a digest of all that makes the episodes what they are,
// and their rewards, apart from the tasks and the weights.
func (s *Spec) Identity() string {
	m, _ := s.Manifest("") // only writing the settings can fail, and those are not used
	return digestf("%s; %s; scoring %d", pairs(m.Metadata.Values()), pairs(m.Pinned), reward.Version)
}

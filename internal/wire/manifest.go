package wire

import (
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
)

// Metadata says how the groups are sampled and scored.
func (s *Spec) Metadata() trainer_bridge.Metadata {
	c := &s.Config
	return trainer_bridge.Metadata{
		Model: s.Model.ID, TokenizerHash: s.Prompts.Tokenizer.Hash(), API: string(c.Policy.API), LogprobMode: s.LogprobMode,
		Advantage: string(c.Reward.Advantage), Reward: string(c.Reward.Metric), Terms: string(c.Reward.Terms), Credit: c.Reward.Credit.Label(),
		Sampling: c.Sampling.Stored(),
	}
}

// Manifest describes the run to its folder. What is pinned is all that would
// make new groups unlike the stored ones; addresses, paths, limits on time and
// concurrency may change from one start to the next.
func (s *Spec) Manifest(tasks string) (runfolder.Manifest, error) {
	c := s.Config
	m := runfolder.Manifest{
		GroupsPerBatch: c.Rollout.GroupsPerBatch,
		Metadata:       s.Metadata(),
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
	for name, source := range s.Prompts.usedTemplates(c.Web.On()) {
		m.Pinned["template "+name], m.Files["templates/"+name+".tmpl"] = textDigest(source), []byte(source)
	}
	var err error
	m.Config, err = c.FolderYAML()
	if err != nil {
		return m, err
	}
	return m, s.addTrainedWith(m.Files)
}

// Identity is a digest of all that makes the episodes what they are,
// and their rewards, apart from the tasks and the weights.
func (s *Spec) Identity() string {
	m, _ := s.Manifest("") // only writing the settings can fail, and those are not used
	return digestf("%s; %s; scoring %d", pairs(m.Metadata.Values()), pairs(m.Pinned), reward.Version)
}

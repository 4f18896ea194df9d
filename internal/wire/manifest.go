package wire

import (
	"maps"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
)

// Metadata says how the rig's groups are sampled and scored.
func (r *Rig) Metadata() trainer_bridge.Metadata {
	c := &r.Config
	return trainer_bridge.Metadata{
		Model: r.Model.ID, TokenizerHash: r.Tokenizer.Hash(), API: c.Policy.API, LogprobMode: r.LogprobMode,
		Advantage: string(c.Reward.Advantage), Reward: string(c.Reward.Metric), Sampling: trainer_bridge.Sampling(c.Sampling),
	}
}

// Manifest describes the run to its folder. What is pinned is all that would
// make new groups unlike the stored ones; addresses, paths, limits on time and
// concurrency may change from one start to the next.
func (r *Rig) Manifest(tasks string) (runfolder.Manifest, error) {
	c := r.Config
	m := runfolder.Manifest{
		GroupsPerBatch: c.Rollout.GroupsPerBatch,
		Metadata:       r.Metadata(),
		Pinned:         c.Pins("seed", "tasks.shuffle", "env", "policy.thinking", "policy.stop_token_ids", "embedder.truncate", "rollout.group_size"),
		Files:          map[string][]byte{},
		AddedSettings:  config.Added(),
	}
	delete(m.Pinned, "env.templates")
	m.Pinned["env.drop"] = ""
	for _, op := range c.Env.Dropped() {
		m.Pinned["env.drop"] += "[" + string(op) + "]"
	}
	m.Pinned["tasks"], m.Pinned["the served weights"] = tasks, origin(r.Model)
	m.Pinned["policy.chat_template"] = frameDigest(r.templateFrame)
	m.Pinned["embedder.model"], m.Pinned["judge.model"] = r.EmbedderName, r.JudgeName
	if c.Web.On() {
		maps.Copy(m.Pinned, c.Pins("web.results", "web.page_kb"))
		m.Pinned["what is searched"] = r.WebName
	} else {
		delete(m.Pinned, "env.web_calls")
	}
	for name, source := range r.usedTemplates(r.Assets.Templates) {
		m.Pinned["template "+name], m.Files["templates/"+name+".tmpl"] = textDigest(source), []byte(source)
	}
	var err error
	if m.Config, err = c.FolderYAML(); err != nil {
		return m, err
	}
	return m, r.addTrainedWith(m.Files)
}

// Identity is a digest of all that makes this rig's episodes what they are,
// and their rewards, apart from the tasks and the weights.
func (r *Rig) Identity() string {
	m, _ := r.Manifest("") // only writing the settings can fail, and those are not used
	return digestf("%s; %s; scoring %d", pairs(runfolder.MetadataValues(m.Metadata)), pairs(m.Pinned), reward.Version)
}

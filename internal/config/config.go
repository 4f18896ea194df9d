// Package config gathers the settings that each package declares, and reads and
// writes them as files. What a setting means is in its field's tags, which
// package [settings] describes. It knows nothing of flags.
package config

import (
	"cmp"
	"reflect"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/launch"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/web"
	"github.com/memroll/memroll/reward"
)

// Config is every setting. A section's `fixed` tag holds for each field that is
// added to it, so a new setting that shapes episodes or rewards is safe on resume.
type Config struct {
	Seed     int64                     `yaml:"seed" default:"42" fixed:"run memory" help:"decides the tasks built, their order and every request's seed" v1:""`
	Tasks    tasklist.Settings         `yaml:"tasks"`
	Env      env.Settings              `yaml:"env" fixed:"run eval checkpoint"`
	Policy   inference.PolicySettings  `yaml:"policy"`
	Launch   launch.Settings           `yaml:"launch" help:"The servers that a command starts when it has --model and no --policy."`
	Sampling inference.Sampling        `yaml:"sampling" fixed:"run eval checkpoint" help:"All are always sent, so a checkpoint's own defaults never apply."`
	Embedder embed.Settings            `yaml:"embedder"`
	Judge    judge.Settings            `yaml:"judge" help:"Used when reward.metric is judge."`
	Reward   reward.Settings           `yaml:"reward" fixed:"run"`
	Hooks    python.Settings           `yaml:"hooks" help:"How reward.function, reward.url and env.module are run."`
	Rollout  rollout.Settings          `yaml:"rollout"`
	Train    Train                     `yaml:"train" help:"The loop of grpo train."`
	Trainer  runfolder.TrainerSettings `yaml:"trainer" help:"Read by memroll-trainer."`
	Track    Track                     `yaml:"track" help:"The curves of grpo train."`
	Eval     Eval                      `yaml:"eval"`
	Systems  systems.Settings          `yaml:"systems" fixed:"eval" help:"The memory systems. Those of crud are under env."`
	Fleet    Fleet                     `yaml:"fleet" help:"Its token is MEMROLL_FLEET_TOKEN."`
	Serve    Serve                     `yaml:"serve" help:"For rollout serve."`
	Web      web.Settings              `yaml:"web" help:"The tools of web tasks."`

	Launched Launched `yaml:"-"`
}

// Default returns the settings with their defaults.
func Default() Config { return settings.Default[Config]() }

// IsDefault reports whether every setting has its default.
func (c *Config) IsDefault() bool { return reflect.DeepEqual(*c, Default()) }

// Settings returns every setting. Setting one changes c.
func (c *Config) Settings() settings.List { return settings.Of("", c) }

// Set gives a setting the value that text spells. A list is separated by commas.
func (c *Config) Set(key, text string) error {
	s, err := c.Settings().Find(key)
	if err != nil {
		return err
	}
	return s.Set(text)
}

// Values returns, as text, the settings that have one of the keys or are in such a section.
func (c *Config) Values(keys ...string) map[string]string { return c.Settings().In(keys...).Values() }

// Check finds settings that are wrong together. Each on its own is checked when it is set.
func (c *Config) Check() error {
	if err := c.Env.Check(); err != nil {
		return fault.Inputf("env.%w", err)
	}
	if c.Reward.Metric == "judge" && c.Judge.URL == "" {
		return fault.Inputf("reward.metric is judge, so give the judge's server with --judge URL")
	}
	if c.Reward.Terms.Has("tokens") && !c.Policy.API.HasIDs() {
		return fault.Inputf("the reward term tokens counts ids, which the chat API does not give; use --api tokens, or leave the term out")
	}
	if c.Reward.Function != "" && c.Reward.URL != "" {
		return fault.Inputf("reward.function and reward.url are both set, and a run has one reward; drop one, as with --set reward.url=")
	}
	return cmp.Or(c.Tasks.Check(), c.Launch.Check(), c.Train.check(), c.Sampling.Check(), c.Web.Check())
}

// Concurrency returns policy.concurrency, or the number that 0 stands for. An
// 8B model's cache on 80 GB holds about 77 steps, and a quarter more keep it full.
func (c *Config) Concurrency() int {
	const least, perReplica = 256, 96
	if c.Fleet.Address != "" { // each worker sends that many
		return cmp.Or(c.Policy.Concurrency, least)
	}
	return cmp.Or(c.Policy.Concurrency, max(least, perReplica*len(c.Policy.URLs)))
}

// QueryInstruction returns env.query_instruction, or nothing for the lexical
// embedder, to which an instruction is only more words to match.
func (c *Config) QueryInstruction() string {
	if c.Embedder.URL == "" && c.Embedder.Model == "" && !c.Systems.RandomRetrieval {
		return ""
	}
	return c.Env.QueryInstruction
}

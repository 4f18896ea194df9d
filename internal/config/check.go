package config

import "github.com/memroll/memroll/internal/platform/fault"

// Check finds settings that are wrong together. Each on its own is checked when it is set.
func (c *Config) Check() error {
	if err := c.Env.Check(); err != nil {
		return fault.Inputf("env.%w", err)
	}
	switch {
	case c.Tasks.MinQuestions > c.Tasks.MaxQuestions:
		return fault.Inputf("tasks.min_questions is %d, above tasks.max_questions, which is %d", c.Tasks.MinQuestions, c.Tasks.MaxQuestions)
	case c.Reward.Metric == "judge" && c.Judge.URL == "":
		return fault.Inputf("reward.metric is judge, so give the judge's server with --judge URL")
	case c.Train.Placement == Colocated && c.Train.MaxStaleness > 0:
		return fault.Inputf("train.max_staleness is %d, but colocated servers sleep while the trainer works; set train.placement=separate", c.Train.MaxStaleness)
	case c.Sampling.Temperature > 0 && c.Sampling.Temperature < 0.01:
		// The trainer would divide logits by one number and the server by another.
		return fault.Inputf("sampling.temperature is %v, which vLLM raises to 0.01; use 0 or at least 0.01", c.Sampling.Temperature)
	}
	return c.Web.check()
}

// QueryInstruction returns env.query_instruction, or nothing for the lexical
// embedder, to which an instruction is only more words to match.
func (c *Config) QueryInstruction() string {
	if c.Embedder.URL == "" && c.Embedder.Model == "" && !c.Systems.RandomRetrieval {
		return ""
	}
	return c.Env.QueryInstruction
}

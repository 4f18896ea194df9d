package train

import (
	"os"
	"path/filepath"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// checkSettings refuses settings that cannot train, and fills in those that follow from others.
func checkSettings(c *config.Config) error {
	switch {
	case c.Train.Batches == 0:
		return fault.Inputf("say how long to train with --batches N")
	case !c.Policy.API.HasIDs():
		return fault.Inputf("GRPO needs the sampled ids and their logprobs, which --api chat does not give")
	case c.Sampling.Temperature == 0:
		return fault.Inputf("sampling.temperature is 0, so a group's members would all be alike; eval.temperature is the one for greedy evaluation")
	}
	if err := c.CheckStages(); err != nil {
		return err
	}
	if c.Reward.Metric == reward.MetricJudge && c.Trainer.LoRARank == 0 {
		if err := wire.Apart(c, "judge", c.Judge.URL); err != nil {
			return err
		}
	}
	if wire.HasAnswerer(c) && c.Trainer.LoRARank == 0 {
		if err := wire.Apart(c, "answerer", c.Systems.Answerer.URL); err != nil {
			return err
		}
	}
	c.Trainer.Offload = c.Trainer.Offload || c.Train.Placement == config.Colocated
	if len(c.Policy.URLs) == 0 && c.Trainer.Model == "" {
		if c.Policy.Model == "" {
			return fault.Inputf("name a model to start servers for with --model DIR|HUB-ID, or running servers with --policy URL")
		}
		c.Trainer.Model, c.Policy.Model = c.Policy.Model, ""
	}
	// The trainer has a working directory of its own.
	if info, err := os.Stat(c.Trainer.Model); err == nil && info.IsDir() {
		c.Trainer.Model, err = filepath.Abs(c.Trainer.Model)
		return err
	}
	return nil
}

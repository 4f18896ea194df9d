package wire

import (
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/policy"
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
	embed.Announce(log, s.Embedder)
	return nil
}

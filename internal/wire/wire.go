// Package wire joins the parts of a command: the policy with its prompts, the
// embedder, the judge and the web tools. A part opens itself from its own
// settings, in its own package; here is only what takes more than one of them.
// It knows nothing of what a command then does.
package wire

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/reward"
)

// Remote returns the options that c gives every server.
func Remote(c *config.Config, log *slog.Logger) remote.Options {
	return remote.Options{OutageTimeout: c.Rollout.OutageTimeout, Log: log, PolicyKey: c.Launched.PolicyKey, Restart: c.Launched.Restart}
}

// Want says where [Open] is to put each part. A part with no place is not opened.
type Want struct {
	Policy *Policy
	// AnyWeights is that of [policy.Options].
	AnyWeights bool
	Embedder   *embed.Model
	// Tools need the Embedder. They stay zero if the settings name no back end.
	Tools *Tools
	// Judge stays zero unless the reward is its verdict.
	Judge *judge.Model
	// Answerer stays zero unless one takes part in groups.
	Answerer *Answerer
	// Hooks, if set, are open already, and the Policy uses them. They stay the caller's to close.
	Hooks *Hooks
}

// Open opens the wanted parts side by side, since the GPUs idle meanwhile.
// Unless it fails, the caller must call closeAll.
func Open(ctx context.Context, c *config.Config, o remote.Options, want Want) (closeAll func(), err error) {
	var policyErr, embedderErr, judgeErr, toolsErr, answererErr error
	var opening sync.WaitGroup
	if want.Policy != nil {
		opening.Go(func() { *want.Policy, policyErr = openPolicy(ctx, c, remote.Policy, want.AnyWeights, o) })
	}
	if want.Embedder != nil {
		opening.Go(func() {
			*want.Embedder, embedderErr = embed.Open(ctx, c.Embedder, o)
			if embedderErr == nil && want.Tools != nil {
				*want.Tools, toolsErr = OpenTools(ctx, c, *want.Embedder, o.Log)
			}
		})
	}
	if want.Judge != nil && c.Reward.Metric == reward.MetricJudge {
		opening.Go(func() { *want.Judge, judgeErr = judge.Open(ctx, c.Judge, o) })
	}
	if want.Answerer != nil {
		opening.Go(func() { *want.Answerer, answererErr = openAnswerer(ctx, c, o) })
	}
	opening.Wait()
	if err := cmp.Or(ctx.Err(), policyErr, embedderErr, judgeErr, toolsErr, answererErr); err != nil {
		want.close()
		return nil, err
	}
	if want.Policy != nil && want.Hooks != nil {
		want.Policy.Use(want.Hooks)
	}
	return want.close, nil
}

func (w Want) close() {
	if w.Answerer != nil {
		w.Answerer.Close()
	}
	if w.Tools != nil {
		w.Tools.Close()
	}
	if w.Judge != nil {
		w.Judge.Close()
	}
	if w.Embedder != nil {
		w.Embedder.Close()
	}
	if w.Policy != nil {
		w.Policy.Close()
	}
}

// Scorer returns the scorer that c describes, with j if that is a judge.
func Scorer(c *config.Config, j judge.Model) reward.Scorer {
	s := reward.Scorer{Metric: c.Reward.Metric}
	if j.Judge != nil {
		s.Judge = j.Judge
	}
	return s
}

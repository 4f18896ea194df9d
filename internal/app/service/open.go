package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// service is what the handlers share.
type service struct {
	config       config.Config
	log          *slog.Logger
	prompts      *wire.Prompts
	env          *env.Env
	budget       rollout.Budget
	scorer       reward.Scorer
	embedder     string
	closeParts   func()
	sampler      *sampler // nil without a policy
	environments *environments
	warnings     *onceLog
	metrics      *metrics
	// A request holds a place in one of these from before its body is read.
	groups, requests gate
}

func open(ctx context.Context, c config.Config, log *slog.Logger) (s *service, err error) {
	s = &service{
		config: c, log: log, warnings: &onceLog{log: log},
		budget: rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens},
		groups: newGate("serve.max_groups", c.Serve.MaxGroups), requests: newGate("serve.max_requests", c.Serve.MaxRequests),
	}
	if len(c.Policy.URLs) == 0 {
		err = s.openWithoutPolicy(ctx)
	} else {
		err = s.openWithPolicy(ctx)
	}
	if err != nil {
		return nil, err
	}
	embed.Announce(log, s.embedder)
	if s.sampler == nil {
		log.Info("serving environments only, as no --policy is given")
	} else {
		log.Info(fmt.Sprintf("serving environments, and groups of %d from %s", c.Rollout.GroupSize, s.sampler.metadata.Model))
	}
	s.environments = newEnvironments(c.Serve.MaxEnvironments, c.Serve.IdleTimeout)
	s.metrics = newMetrics(s)
	return s, nil
}

func (s *service) openWithPolicy(ctx context.Context) error {
	e, err := wire.OpenEngine(ctx, s.config, true, s.log)
	if err != nil {
		return err
	}
	if err := cmp.Or(e.Replicas.Down...); err != nil {
		e.Close()
		return fmt.Errorf("the policy: %w; start that replica, or leave it out of --policy", err)
	}
	s.prompts, s.env, s.scorer = e.Spec.Prompts, e.Options.Env, e.Options.Scorer
	s.budget.Context, s.embedder, s.closeParts = e.Spec.ContextTokens, e.Spec.Embedder, e.Close
	s.sampler = newSampler(e.Replicas, e.Options, e.Spec.Metadata())
	return nil
}

// openWithoutPolicy opens all that an environment needs, for callers who sample themselves.
func (s *service) openWithoutPolicy(ctx context.Context) (err error) {
	c := &s.config
	if c.Policy.Tokenizer == "" {
		return fault.Inputf("give --policy URL to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	s.prompts, err = wire.ReadPrompts(ctx, c, c.Policy.Tokenizer)
	if err != nil {
		return err
	}
	var embedder embed.Model
	var tools wire.Tools
	var j judge.Model
	s.closeParts, err = wire.Open(ctx, c, wire.Remote(c, s.log), wire.Want{Embedder: &embedder, Tools: &tools, Judge: &j})
	if err != nil {
		return err
	}
	if j.Service != nil {
		j.FailFast = true // the caller repeats its request
	}
	s.scorer, s.embedder = wire.Scorer(c, j), embedder.Name
	s.env, err = s.prompts.Environment(embedder.Embedder, tools.Web)
	if err != nil {
		s.closeParts()
	}
	return err
}

func (s *service) close() {
	s.environments.closeAll()
	s.closeParts()
}

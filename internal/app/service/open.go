package service

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/replicas"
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
	hooks        *wire.Hooks
	closeParts   func()
	sampler      *sampler // nil without a policy
	environments *environments
	metrics      *metrics
	// A request holds a place in one of these from before its body is read.
	groups, requests gate

	mu     sync.Mutex
	warned []string
}

func open(ctx context.Context, c config.Config, log *slog.Logger) (s *service, err error) {
	s = &service{
		config: c, log: log,
		budget: rollout.Budget{Context: c.Policy.ContextTokens, Completion: c.Sampling.MaxTokens},
		groups: newGate("serve.max_groups", c.Serve.MaxGroups), requests: newGate("serve.max_requests", c.Serve.MaxRequests),
		environments: newEnvironments(c.Serve.MaxEnvironments, c.Serve.IdleTimeout),
	}
	hooks, err := wire.OpenHooks(ctx, &c, log)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			hooks.Close()
		}
	}()
	var policy wire.Policy
	var embedder embed.Model
	var tools wire.Tools
	var j judge.Model
	var answerer wire.Answerer
	want := wire.Want{AnyWeights: true, Embedder: &embedder, Tools: &tools, Judge: &j}
	switch {
	case len(c.Policy.URLs) > 0:
		want.Policy, want.Answerer = &policy, &answerer
	case c.Reward.Phase.Label() != "":
		err = fault.Inputf("reward.phase and --answerer act on groups, and not on environments; give --policy URL, or leave them out")
	case c.Policy.Tokenizer != "":
		policy.Prompts, err = wire.ReadPrompts(ctx, &c, c.Policy.Tokenizer)
	default:
		err = fault.Inputf("give --model or --policy to serve groups and environments, or --tokenizer DIR|HUB-ID for environments alone")
	}
	if err != nil {
		return nil, err
	}
	closeServers, err := wire.Open(ctx, &c, wire.Remote(&c, log), want)
	if err != nil {
		return nil, err
	}
	s.hooks, s.closeParts = hooks, func() { closeServers(); hooks.Close() }
	policy.Use(hooks)
	s.prompts, s.scorer, s.embedder = policy.Prompts, wire.Scorer(&c, j), embedder.Name
	s.env = s.prompts.Environment(embedder.Embedder, tools.Web)
	s.metrics = newMetrics(s)
	embed.Announce(log, s.embedder)
	if want.Policy == nil {
		if j.Service != nil {
			j.FailFast = true // no group is at stake, and the caller repeats its request
		}
		hooks.FailFast()
		log.Info("serving environments only, as no --policy is given")
		return s, nil
	}
	if err := cmp.Or(policy.Down...); err != nil {
		closeServers()
		return nil, fmt.Errorf("the policy: %w; start that replica, or leave it out of --policy", err)
	}
	o := policy.EngineOptions(embedder.Embedder, tools.Web)
	o.Scorer, s.budget = s.scorer, o.Budget()
	o.Answerer = answerer.After(policy.Prompts)
	s.sampler = &sampler{base: policy.Model, pool: policy.Pool, engine: rollout.New(o), metadata: policy.Metadata(answerer), served: map[versionKey]replicas.Weights{}}
	log.Info(fmt.Sprintf("serving environments, and groups of %d from %s", c.Rollout.GroupSize, policy.Model.ID))
	return s, nil
}

package wire

import (
	"cmp"
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trainer_bridge"
)

// Policy is a model's replicas, and the prompts that they were checked against.
// It must be closed.
type Policy struct {
	*policy.Replicas
	*Prompts
}

func openPolicy(ctx context.Context, c *config.Config, role remote.Role, anyWeights bool, o remote.Options) (Policy, error) {
	servers, err := policy.Dial(role, c.Policy, o)
	if err != nil {
		return Policy{}, err
	}
	var prompts *Prompts
	early := PolicyOptions(c, nil, o)
	early.Request.TemplateArgs = llm.ThinkingArgs(c.Policy.Thinking)
	replicas, err := policy.Open(ctx, servers, early, func() (_ policy.Options, err error) {
		prompts, err = ServedPrompts(ctx, c, servers)
		options := PolicyOptions(c, prompts, o)
		options.AnyWeights = anyWeights
		return options, err
	})
	return Policy{replicas, prompts}, err
}

// ServedPrompts is [ReadPrompts] with the served model's tokenizer as the default.
func ServedPrompts(ctx context.Context, c *config.Config, servers []*llm.Server) (*Prompts, error) {
	if c.Policy.Tokenizer != "" {
		return ReadPrompts(ctx, c, c.Policy.Tokenizer)
	}
	var model client.Model
	var err error
	brief := client.Limit(ctx, remote.StartUp)
	for _, server := range servers {
		model, err = server.Model(brief, c.Policy.Model)
		if err == nil && model.Parent != "" { // an adapter's folder need not hold a tokenizer
			model, err = server.Model(brief, model.Parent)
		}
		if !remote.IsDown(err) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the policy: %w", err)
	}
	return ReadPrompts(ctx, c, cmp.Or(model.Root, model.ID))
}

// PolicyOptions describe the requests of c's run. prompts may be nil.
func PolicyOptions(c *config.Config, prompts *Prompts, o remote.Options) policy.Options {
	options := policy.Options{
		Options: o, Settings: c.Policy,
		Request: llm.Request{Sampling: c.Sampling.Stored(), StopTokenIDs: c.Policy.StopTokenIDs},
	}
	options.Settings.Concurrency = c.Concurrency()
	if prompts != nil {
		options.Tokenizer = prompts.Tokenizer
		options.Request.TemplateArgs = llm.ThinkingArgs(c.Policy.Thinking)
		options.OpensThinking = prompts.templateFrame.OpensThinking
	}
	return options
}

// EngineOptions returns the options of an engine that samples from p. They have
// no scorer. tools may be nil.
func (p Policy) EngineOptions(embedder store.Embedder, tools env.Tools) rollout.Options {
	c := &p.config
	o := rollout.Options{
		Env: p.Environment(embedder, tools), Policy: p.Pool, Request: PolicyOptions(c, p.Prompts, remote.Options{}).Request,
		ContextTokens: policy.Shorter(p.ContextTokens, c.Policy.ContextTokens),
		Reward:        c.Reward, Seed: c.Seed, GroupSize: c.Rollout.GroupSize,
		MemberAttempts: c.Rollout.MemberAttempts, TrajectoryTimeout: c.Rollout.TrajectoryTimeout, Log: p.Pool.Log,
		Function: p.hooks.Function,
	}
	if !c.Policy.API.HasIDs() {
		o.Chat = p.Tokenizer.Defuse
	}
	return o
}

// Metadata says how p's groups are sampled and scored.
func (p Policy) Metadata(a Answerer) trainer_bridge.Metadata {
	c := &p.config
	return trainer_bridge.Metadata{
		Model: p.Model.ID, TokenizerHash: p.Tokenizer.Hash(), API: string(c.Policy.API), LogprobMode: p.LogprobMode,
		Advantage: string(c.Reward.Advantage), Reward: string(c.Reward.Metric), Terms: string(c.Reward.Terms), Credit: c.Reward.Credit.Label(),
		Phase: c.Reward.Phase.Label(), Answerer: a.Name(),
		Function: p.hooks.FunctionMark(), Environment: p.hooks.Digests[ClassKey],
		Sampling: c.Sampling.Stored(),
	}
}

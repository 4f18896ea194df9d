package wire

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/reward"
)

// Answerer is the fixed model that writes the answering steps of groups. The
// zero value is none. It must be closed.
type Answerer struct{ model Policy }

// HasAnswerer reports whether an answerer takes part in c's groups. Under any
// other phase the setting is for evaluations alone, which may share a config file.
func HasAnswerer(c *config.Config) bool {
	return c.Systems.Answerer.URL != "" && c.Reward.Phase == reward.PhaseRead
}

// answererConfig has the run's environment, whose system message goes in the answerer's chat frame.
func answererConfig(own *config.Config) *config.Config {
	c := AsAnswerer(*own, own.Systems.Answerer)
	c.Env = own.Env
	return &c
}

func openAnswerer(ctx context.Context, c *config.Config, o remote.Options) (Answerer, error) {
	if !HasAnswerer(c) {
		if c.Systems.Answerer.URL != "" && o.Log != nil {
			o.Log.Warn("the policy answers its own questions; systems.answerer.url takes part in groups only with reward.phase=read")
		}
		return Answerer{}, nil
	}
	o.Clock = nil // its time is not the policy's
	model, err := openPolicy(ctx, answererConfig(c), remote.Answerer, false, o)
	if err != nil {
		return Answerer{}, fmt.Errorf("systems.answerer, which is opened as a second policy: %w", err)
	}
	return Answerer{model}, nil
}

// Close ends its connections.
func (a Answerer) Close() { a.model.Close() }

// Name is that of its weights, or empty if there is none.
func (a Answerer) Name() string {
	if a.model.Replicas == nil {
		return ""
	}
	return a.model.Weights.Name()
}

// After returns what answers in episodes that have the policy's prompts, or nil.
func (a Answerer) After(prompts *Prompts) *rollout.Answerer {
	if a.Name() == "" {
		return nil
	}
	m := a.model
	return &rollout.Answerer{
		Pool: m.Pool, Request: PolicyOptions(&m.config, m.Prompts, remote.Options{}).Request, Chat: !m.config.Policy.API.HasIDs(),
		Tokenizer: m.Tokenizer, Frame: m.toSend(m.templateFrame), ContextTokens: m.ContextTokens,
		Dialect: m.config.Env.Dialect, EndThinking: prompts.EndThinking(),
	}
}

// pins are all that decides its replies, besides its name.
func (a Answerer) pins(c *config.Config) map[string]string {
	if a.Name() == "" {
		return nil
	}
	pins := c.Values("systems.answerer.api", "systems.answerer.temperature", "systems.answerer.max_tokens", "systems.answerer.thinking")
	pins["the answerer's weights"] = policy.Origin(a.model.Model)
	if a.model.config.Policy.API.HasIDs() {
		pins["the answerer's tokenizer"] = a.model.Tokenizer.Hash()
		pins["the answerer's chat template"] = frameDigest(env.Frame(a.model.templateFrame))
	}
	return pins
}

// answererSetup is the answerer's part of a [workerSetup].
type answererSetup struct {
	Assets Assets `json:"assets"`
	policy.Info
	Weights replicas.Weights `json:"weights"`
}

func (a Answerer) setup() *answererSetup {
	if a.Name() == "" {
		return nil
	}
	return &answererSetup{Assets: a.model.Assets, Info: a.model.Info, Weights: a.model.Weights}
}

// join makes no request. A worker's answerer is held to the weights that the coordinator found.
func (s *answererSetup) join(own *config.Config, o remote.Options) (Answerer, error) {
	if s == nil {
		return Answerer{}, nil
	}
	c := answererConfig(own)
	o.Clock = nil
	prompts, err := NewPrompts(c, s.Assets)
	if err != nil {
		return Answerer{}, err
	}
	servers, err := policy.Dial(remote.Answerer, c.Policy, o)
	if err != nil {
		return Answerer{}, err
	}
	joined := policy.Join(servers, s.Info, PolicyOptions(c, prompts, o))
	joined.Weights = s.Weights
	joined.Pool.Expect(s.Weights)
	return Answerer{Policy{joined, prompts}}, nil
}

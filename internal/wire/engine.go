package wire

import (
	"context"
	"log/slog"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/rollout"
)

// Engine samples scored groups, for `rollout run`, `grpo train` and a fleet's
// workers. The embedder and the judge are known only to it. It must be closed.
type Engine struct {
	*rollout.Engine
	Options  rollout.Options
	Spec     *Spec
	Replicas *policy.Replicas
	// Web is for a fleet's coordinator, which makes its workers' calls. It may be nil.
	Web env.Tools
	// Clock accounts for the time since the engine was opened.
	Clock *timeuse.Clock
	Close func()
}

// OpenEngine opens every part that c names, but for the hooks. anyWeights is that of [policy.Options].
func OpenEngine(ctx context.Context, c config.Config, hooks *Hooks, anyWeights bool, log *slog.Logger) (*Engine, error) {
	parts := Want{Policy: new(Policy), AnyWeights: anyWeights, Embedder: new(embed.Model), Tools: new(Tools), Judge: new(judge.Model), Hooks: hooks}
	parts.Answerer = new(Answerer)
	o := Remote(&c, log)
	o.Clock = timeuse.Start()
	if _, err := Open(ctx, &c, o, parts); err != nil {
		return nil, err
	}
	return newEngine(parts, o.Clock), nil
}

// newEngine takes over open parts.
func newEngine(parts Want, clock *timeuse.Clock) *Engine {
	p, embedder, tools := parts.Policy, parts.Embedder, parts.Tools
	var timed env.Tools
	if p.config.Web.On() {
		timed = timedTools{tools.Web, clock}
	}
	options := p.EngineOptions(embedder.Embedder, timed)
	options.Scorer = Scorer(&p.config, *parts.Judge)
	options.Answerer = parts.Answerer.After(p.Prompts)
	if parts.AnyWeights { // a trainer makes them
		options.Together = p.config.Rollout.GroupsPerBatch * p.config.Rollout.GroupSize
	}
	spec := &Spec{
		Config: p.config, Prompts: p.Prompts, Metadata: p.Metadata(*parts.Answerer), Info: p.Info, Embedder: embedder.Name,
		judge: parts.Judge.Served.ID, web: tools.Name, webAbout: tools.About, embedderURL: embedder.URL, answerer: *parts.Answerer,
	}
	for _, s := range p.Servers {
		spec.PolicyURLs = append(spec.PolicyURLs, s.URL())
	}
	return &Engine{Engine: rollout.New(options), Options: options, Spec: spec, Replicas: p.Replicas, Web: tools.Web, Clock: clock, Close: parts.close}
}

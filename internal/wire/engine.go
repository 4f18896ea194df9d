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

// Engine is the parts of a command that samples scored groups, joined. The
// embedder and the judge are inside its options. It must be closed.
type Engine struct {
	Options  rollout.Options
	Spec     *Spec
	Replicas *policy.Replicas
	// Web is for a fleet's coordinator, which makes its workers' calls. It may be nil.
	Web env.Tools
	// Clock accounts for the time since the engine was opened.
	Clock *timeuse.Clock
	Close func()
}

// OpenEngine opens every part that c names. anyWeights is that of [policy.Options].
func OpenEngine(ctx context.Context, c config.Config, anyWeights bool, log *slog.Logger) (*Engine, error) {
	var p Policy
	var embedder embed.Model
	var tools Tools
	var j judge.Model
	o := Remote(&c, log)
	o.Clock = timeuse.Start()
	closeAll, err := Open(ctx, &c, o, Want{Policy: &p, AnyWeights: anyWeights, Embedder: &embedder, Tools: &tools, Judge: &j})
	if err != nil {
		return nil, err
	}
	return newEngine(p, embedder, tools, j, o.Clock, closeAll)
}

// newEngine takes over open parts, which closeAll closes.
func newEngine(p Policy, embedder embed.Model, tools Tools, j judge.Model, clock *timeuse.Clock, closeAll func()) (*Engine, error) {
	c := p.config
	var timed env.Tools
	if c.Web.On() {
		timed = timedTools{tools.Web, clock}
	}
	environment, err := p.Environment(embedder.Embedder, timed)
	if err != nil {
		closeAll()
		return nil, err
	}
	options := p.EngineOptions(environment)
	options.Scorer = Scorer(&c, j)
	spec := &Spec{
		Config: c, Prompts: p.Prompts, Metadata: p.Metadata(), Info: p.Info, Embedder: embedder.Name,
		judge: j.Served.ID, web: tools.Name, webAbout: tools.About, embedderURL: embedder.URL,
	}
	for _, s := range p.Servers {
		spec.PolicyURLs = append(spec.PolicyURLs, s.URL())
	}
	return &Engine{Options: options, Spec: spec, Replicas: p.Replicas, Web: tools.Web, Clock: clock, Close: closeAll}, nil
}

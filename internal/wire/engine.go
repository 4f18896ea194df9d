package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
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
	// Web and Hooks are for a fleet's coordinator, which makes its workers' calls. Web may be nil.
	Web   env.Tools
	Hooks *Hooks
	// Clock accounts for the time since the engine was opened.
	Clock *timeuse.Clock
	Close func()
}

// OpenEngine opens every part that c names, but for the hooks. anyWeights is that of [policy.Options].
func OpenEngine(ctx context.Context, c config.Config, hooks *Hooks, anyWeights bool, log *slog.Logger) (*Engine, error) {
	parts := Want{Policy: new(Policy), AnyWeights: anyWeights, Embedder: new(embed.Model), Tools: new(Tools), Judge: new(judge.Model), Hooks: hooks}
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
	spec := &Spec{
		Config: p.config, Prompts: p.Prompts, Metadata: p.Metadata(), Info: p.Info, Embedder: embedder.Name,
		judge: parts.Judge.Served.ID, web: tools.Name, webAbout: tools.About, embedderURL: embedder.URL,
	}
	for _, s := range p.Servers {
		spec.PolicyURLs = append(spec.PolicyURLs, s.URL())
	}
	return &Engine{Engine: rollout.New(options), Options: options, Spec: spec, Replicas: p.Replicas, Web: tools.Web, Hooks: &p.hooks, Clock: clock, Close: parts.close}
}

// JoinEngine builds the engine of a [Spec.WorkerSetup], reading no file.
// concurrency, unless 0, replaces the setup's. tools stand for the coordinator's.
func JoinEngine(ctx context.Context, data []byte, concurrency int, tools env.Tools, log *slog.Logger) (*Engine, error) {
	var setup workerSetup
	if err := json.Unmarshal(data, &setup); err != nil {
		return nil, fmt.Errorf("the fleet's settings cannot be read: %w", err)
	}
	c, err := config.Parse("the fleet's settings", []byte(setup.Config))
	if err != nil {
		return nil, err
	}
	if concurrency > 0 {
		c.Policy.Concurrency = concurrency
	}
	servers, err := DialPolicy(&c)
	if err != nil {
		return nil, err
	}
	prompts, err := NewPrompts(&c, setup.Assets)
	if err != nil {
		return nil, err
	}
	parts := Want{Embedder: new(embed.Model), Judge: new(judge.Model)}
	o := Remote(&c, log)
	o.Clock = timeuse.Start()
	if err := openWhenUp(ctx, &c, o, parts); err != nil {
		return nil, err
	}
	parts.Policy = &Policy{policy.Join(servers, setup.Info, PolicyOptions(&c, prompts, o)), prompts}
	parts.Tools = &Tools{Web: tools, Name: setup.WebName}
	e := newEngine(parts, o.Clock)
	if e.Spec.Identity() != setup.Identity {
		e.Close()
		return nil, fault.Inputf("this worker's prompts, embedder or judge differ from the coordinator's; use the same build on both, and addresses that mean the same servers on every machine")
	}
	return e, nil
}

// openWhenUp is [Open] that waits for servers which are down.
func openWhenUp(ctx context.Context, c *config.Config, o remote.Options, want Want) error {
	began := time.Now()
	for n := 0; ; n++ {
		_, err := Open(ctx, c, o, want)
		if !remote.IsDown(err) {
			return err
		}
		if n == 0 && ctx.Err() == nil {
			o.Log.Warn(fmt.Sprintf("waiting up to %v: %v", o.OutageTimeout, err))
		}
		if time.Since(began) > o.OutageTimeout || !outage.Pause(ctx, n) {
			return err
		}
	}
}

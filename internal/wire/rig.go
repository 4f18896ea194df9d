// Package wire builds a working engine from settings: it reads the files that
// they name, connects to the servers, and checks that all of them fit together.
package wire

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trainer_bridge"
)

// startUp makes a server that is down fail in seconds, while a user is watching.
var startUp = client.Options{Timeout: 20 * time.Second, Attempts: 3, Backoff: 200 * time.Millisecond}

// Rig is the parts of a run, connected and checked. It must be closed.
type Rig struct {
	Config config.Config
	Log    *slog.Logger
	*Prompts

	Servers []*client.Server
	Policy  *replicas.Pool
	Model   client.Model
	// Weights are those that the replicas held at the start; zero after [OpenAny].
	Weights replicas.Weights
	// ContextTokens is the shortest context among the replicas; 0 if unknown.
	ContextTokens int
	LogprobMode   string

	Embedder                store.Embedder
	EmbedderName, JudgeName string
	EmbedderOrigin          string // as [Origin] gives it
	Scorer                  reward.Scorer

	// Web is nil without a back end. WebName identifies it, and WebAbout describes it.
	Web               env.Tools
	WebName, WebAbout string

	// Clock accounts for the time since the rig was opened.
	Clock *timeuse.Clock

	// Down has, for each server, why it could not be reached at the start, or nil.
	Down []error

	joined      bool // built from a blueprint
	embedderURL string
	batcher     *embed.Batcher
	life        context.Context
	end         context.CancelFunc
}

// ServedAssets is [ReadAssets] with the served model's tokenizer as the default.
func ServedAssets(ctx context.Context, c *config.Config, servers ...*client.Server) (Assets, error) {
	if c.Policy.Tokenizer != "" {
		return ReadAssets(ctx, c, c.Policy.Tokenizer)
	}
	var model client.Model
	var err error
	for _, server := range servers {
		model, err = server.With(startUp).Model(ctx, c.Policy.Model)
		if err == nil && model.Parent != "" { // an adapter's folder need not hold a tokenizer
			model, err = server.With(startUp).Model(ctx, model.Parent)
		}
		if !isDown(err) {
			break
		}
	}
	if err != nil {
		return Assets{}, fmt.Errorf("the policy: %w", err)
	}
	a, err := ReadAssets(ctx, c, cmp.Or(model.Root, model.ID))
	if err != nil && a.Templates != nil {
		err = fmt.Errorf("%w; that is where the server says its model is from, and --tokenizer DIR|HUB-ID names another place", err)
	}
	return a, err
}

// Open connects a rig, whose replies all come from the weights that the
// replicas hold now. If assets is nil, they are read from where c says.
func Open(ctx context.Context, c config.Config, assets *Assets, log *slog.Logger) (*Rig, error) {
	return OpenAs(ctx, RolePolicy, c, assets, log)
}

// OpenAs is [Open] for the policy or the answerer.
func OpenAs(ctx context.Context, role Role, c config.Config, assets *Assets, log *slog.Logger) (*Rig, error) {
	r, err := openChecked(ctx, role, c, assets, log)
	if err != nil {
		return nil, err
	}
	return r.survey(ctx, r.holdWeights)
}

// OpenAny is [Open] for a caller that says which weights to sample from, by
// loading or claiming them. The replicas may hold any until then.
func OpenAny(ctx context.Context, c config.Config, log *slog.Logger) (*Rig, error) {
	r, err := openChecked(ctx, RolePolicy, c, nil, log)
	if err != nil {
		return nil, err
	}
	return r.survey(ctx, func(context.Context, []replicas.Snapshot) error { return nil })
}

func openChecked(ctx context.Context, role Role, c config.Config, assets *Assets, log *slog.Logger) (*Rig, error) {
	return open(ctx, role, c, log, (*Rig).OpenWeb, func(r *Rig) error {
		if assets == nil {
			a, err := ServedAssets(ctx, &c, r.Servers...)
			if err != nil {
				return err
			}
			assets = &a
		}
		if err := r.openPrompts(*assets); err != nil {
			return err
		}
		return r.checkReplicas(ctx)
	})
}

func open(ctx context.Context, role Role, c config.Config, log *slog.Logger, openWeb func(*Rig, context.Context) error, openPolicy func(*Rig) error) (_ *Rig, err error) {
	r := &Rig{Config: c, Log: log, Clock: timeuse.Start()}
	r.life, r.end = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if r.Servers, err = ConnectReplicas(&c, role); err != nil {
		return nil, err
	}
	r.Down = make([]error, len(r.Servers))
	// Start-up is time in which the GPUs idle, so its parts overlap.
	var policyErr, embedderErr, judgeErr, webErr error
	var parts sync.WaitGroup
	parts.Go(func() { policyErr = openPolicy(r) })
	parts.Go(func() {
		if embedderErr = r.openEmbedder(ctx); embedderErr == nil {
			webErr = openWeb(r, ctx)
		}
	})
	parts.Go(func() { judgeErr = r.OpenJudge(ctx, true) })
	parts.Wait()
	if err := cmp.Or(ctx.Err(), policyErr, embedderErr, judgeErr, webErr); err != nil {
		return nil, err
	}
	r.openPool()
	return r, nil
}

func (r *Rig) openPrompts(a Assets) (err error) {
	// r.Embedder is being set meanwhile, and is not called before Open returns.
	embedder := embedFunc(func(ctx context.Context, texts []string) ([][]float32, error) { return r.Embedder.Embed(ctx, texts) })
	r.Prompts, err = NewPromptsWith(&r.Config, a, embedder, r.Tools())
	return err
}

func (r *Rig) request(c *config.Config) llm.Request {
	return llm.Request{Sampling: trainer_bridge.Sampling(c.Sampling), StopTokenIDs: c.Policy.StopTokenIDs, TemplateArgs: r.TemplateArgs}
}

// EngineOptions returns the options of the run's engine, for a caller to vary.
func (r *Rig) EngineOptions() rollout.Options {
	c := &r.Config
	o := rollout.Options{
		Env: r.Env, Policy: r.Policy, Request: r.request(c), ContextTokens: r.ContextTokens,
		Scorer: r.Scorer, Baseline: c.Reward.Advantage,
		Seed: c.Seed, GroupSize: c.Rollout.GroupSize,
		MemberAttempts: c.Rollout.MemberAttempts, TrajectoryTimeout: c.Rollout.TrajectoryTimeout, Log: r.Log,
	}
	if c.Policy.API == inference.APIChat {
		o.Chat = r.Tokenizer.Defuse
	}
	return o
}

// Close ends the rig's background work.
func (r *Rig) Close() {
	r.end()
	if r.batcher != nil {
		r.batcher.Close()
	}
	if r.Policy != nil {
		r.Policy.Close()
	}
	for _, s := range r.Servers {
		s.Close()
	}
}

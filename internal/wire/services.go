package wire

import (
	"context"
	"fmt"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/reward"
)

type embedFunc func(context.Context, []string) ([][]float32, error)

func (f embedFunc) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	return f(ctx, texts)
}

// LexicalName stands for the built-in embedder where a model is named.
const LexicalName = "built-in lexical"

// Watch returns a guard for a service, which lasts as long as the rig.
func (r *Rig) Watch(service string, probe func(context.Context) error) *outage.Guard {
	return &outage.Guard{Service: service, Probe: probe, Limit: r.Config.Rollout.OutageTimeout, Log: r.Log, Life: r.life}
}

// CheckEmbedder refuses a model with no server.
func CheckEmbedder(c embed.Settings) error {
	if c.URL == "" && c.Model != "" {
		return fault.Inputf("embedder.model is %s, so give its server with --embedder URL", c.Model)
	}
	return nil
}

// OpenEmbedder returns a rig that has c's embedder and no other part.
func OpenEmbedder(ctx context.Context, c config.Config, log *slog.Logger) (*Rig, error) {
	r := &Rig{Config: c, Log: log}
	r.life, r.end = context.WithCancel(context.Background())
	if err := r.openEmbedder(ctx); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) openEmbedder(ctx context.Context) error {
	c := r.Config.Embedder
	if err := CheckEmbedder(c); err != nil {
		return err
	}
	if c.URL == "" {
		r.Embedder, r.EmbedderName = embed.Lexical(embed.DefaultLexicalSize), LexicalName
		return nil
	}
	server, err := Connect(&r.Config, RoleEmbedder)
	if err != nil {
		return err
	}
	report, _ := probe.Embedder(ctx, server, c.Model)
	if report.Err != nil {
		return fmt.Errorf("the embedder: %w", report.Err)
	}
	guard := r.Watch("the embedder", func(ctx context.Context) error {
		_, err := server.With(client.Options{Attempts: 2}).Embed(ctx, report.Model, []string{"probe"}, c.Truncate)
		return err
	})
	r.batcher = embed.NewBatcher(func(ctx context.Context, texts []string) (vectors [][]float32, err error) {
		err = guard.Do(ctx, func() error {
			vectors, err = server.Embed(ctx, report.Model, texts, c.Truncate)
			return err
		})
		return vectors, err
	}, embed.BatcherOptions{MaxBatch: c.BatchSize, InFlight: c.Concurrency, CacheBytes: c.CacheMB << 20})
	r.EmbedderName, r.EmbedderOrigin, r.embedderURL = report.Model, Origin(ctx, server, report.Model), server.URL()
	r.Embedder = embedFunc(func(ctx context.Context, texts []string) ([][]float32, error) {
		r.Clock.Add(timeuse.Embedder, 1)
		defer r.Clock.Add(timeuse.Embedder, -1)
		return r.batcher.Embed(ctx, texts)
	})
	return nil
}

// Origin names the folder that a server loaded a model from; "" if it does not say.
func Origin(ctx context.Context, server *client.Server, model string) string {
	models, _ := server.With(startUp).Models(ctx) // some servers list nothing
	return replicas.Snapshot{Models: models}.Weights(model).Origin
}

// OpenJudge sets the rig's scorer, with a judge if the metric needs one. Unless
// it is patient, the judge fails in an outage and does not wait it out.
func (r *Rig) OpenJudge(ctx context.Context, patient bool) error {
	r.Scorer.Metric = r.Config.Reward.Metric
	if r.Scorer.Metric != reward.MetricJudge {
		return nil
	}
	c := r.Config.Judge
	server, err := Connect(&r.Config, RoleJudge)
	if err != nil {
		return err
	}
	model, err := server.With(startUp).Model(ctx, c.Model)
	if err != nil {
		return fmt.Errorf("the judge: %w", err)
	}
	ask, err := server.Asker(ctx, model.ID)
	if err != nil {
		return fmt.Errorf("the judge: %w", err)
	}
	probe := func(ctx context.Context) error {
		_, err := ask(ctx, "Reply with the one word OK.")
		return err
	}
	// A wrong key must show now, and not when the first trajectory is over.
	if err := probe(ctx); err != nil {
		return fmt.Errorf("the judge: %w", err)
	}
	guard, slots := r.Watch("the judge", probe), semaphore.NewWeighted(int64(c.Concurrency))
	r.JudgeName = model.ID
	r.Scorer.Judge = judge.New(func(ctx context.Context, prompt string) (reply string, err error) {
		r.Clock.Add(timeuse.Judge, 1)
		defer r.Clock.Add(timeuse.Judge, -1)
		if err := slots.Acquire(ctx, 1); err != nil {
			return "", err
		}
		defer slots.Release(1)
		if !patient {
			return ask(ctx, prompt)
		}
		err = guard.Do(ctx, func() error {
			reply, err = ask(ctx, prompt)
			return err
		})
		return reply, err
	})
	return nil
}

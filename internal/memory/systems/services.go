package systems

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/ops"
)

// startUp makes a server that is down fail in seconds, while a user is watching.
var startUp = client.Options{Timeout: 20 * time.Second, Attempts: 3, Backoff: 200 * time.Millisecond}

// shared returns the connection that the registry has for some settings, and
// makes it if there is none.
func shared[K comparable, V interface{ Close() }](r *Registry, settings K, dial func() (V, error)) (V, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if open, ok := r.open[settings]; ok {
		return open.(V), nil
	}
	v, err := dial()
	if err == nil {
		r.open[settings] = v
	}
	return v, err
}

// service is a server with a bound on its requests, whose outages are waited out.
type service struct {
	server *client.Server
	slots  *semaphore.Weighted
	guard  *outage.Guard
}

func (r *Registry) service(name string, server *client.Server, concurrency int, probe func(context.Context) error) service {
	return service{server, semaphore.NewWeighted(int64(concurrency)), r.rig.Watch(name, probe)}
}

func (s service) do(ctx context.Context, call func() error) error {
	if err := s.slots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.slots.Release(1)
	return s.guard.Do(ctx, call)
}

func (s service) Close() { s.server.Close() }

type reranker struct {
	service
	model string
}

func (r *Registry) dialReranker(ctx context.Context, c retrieval.RerankerSettings) (*reranker, error) {
	all := r.rig.Config
	all.Systems.Reranker = c
	server, err := wire.Connect(&all, wire.RoleReranker)
	if err != nil {
		return nil, fmt.Errorf("systems.reranker.url: %w", err)
	}
	model, check, err := probe.Reranker(ctx, server, c.Model)
	if err != nil {
		return nil, fmt.Errorf("the reranker: %w", err)
	}
	if check.Status == probe.Warn {
		r.rig.Log.Warn(check.Detail)
	}
	return &reranker{r.service("the reranker", server, c.Concurrency, func(ctx context.Context) error {
		_, err := server.With(startUp).RanksWell(ctx, model)
		return err
	}), model}, nil
}

// Rerank keeps its texts from ending a turn of the reranker's own template.
func (r *reranker) Rerank(ctx context.Context, query string, texts []string) (scores []float64, err error) {
	charge(ctx, memsys.Usage{Reranked: len(texts)})
	texts = slices.Clone(texts)
	for i := range texts {
		texts[i] = tokenizer.Defuse(texts[i])
	}
	err = r.do(ctx, func() error {
		scores, err = r.server.Rerank(ctx, r.model, tokenizer.Defuse(query), texts)
		return err
	})
	return scores, err
}

// embedder returns the rig that has c's embedder.
func (r *Registry) embedder(ctx context.Context, c config.Config) (*wire.Rig, error) {
	if c.Embedder == r.rig.Config.Embedder {
		return r.rig, nil
	}
	return shared(r, c.Embedder, func() (*wire.Rig, error) { return wire.OpenEmbedder(ctx, c, r.rig.Log) })
}

// answerer returns the fixed model and its name. It is fixed in that no
// variant's settings reach it, apart from the seed.
func (r *Registry) answerer(ctx context.Context, a config.Answerer, seed int64) (*model, string, error) {
	c := wire.AsAnswerer(r.rig.Config, a)
	c.Seed = seed
	second, err := shared(r, a, func() (*wire.Rig, error) { return wire.OpenAs(ctx, wire.RoleAnswerer, c, nil, r.rig.Log) })
	if err != nil {
		return nil, "", fmt.Errorf("systems.answerer, which is opened as a second policy: %w", err)
	}
	v, err := second.Vary(c, nil, second.Embedder)
	return &model{v, ops.Paper}, second.Weights.Name(), err
}

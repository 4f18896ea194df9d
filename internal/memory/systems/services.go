package systems

import (
	"context"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/ops"
)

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

type reranker struct {
	*remote.Service
	model string
}

func (r *Registry) dialReranker(ctx context.Context, c retrieval.RerankerSettings) (*reranker, error) {
	server, err := remote.Reranker.Dial(c.URL, c.Timeout, c.Attempts, r.remote)
	if err != nil {
		return nil, fmt.Errorf("systems.reranker.url: %w", err)
	}
	model, check, err := probe.Reranker(ctx, server, c.Model)
	if err != nil {
		return nil, fmt.Errorf("the reranker: %w", err)
	}
	if check.Status == probe.Warn {
		r.remote.Log.Warn(check.Detail)
	}
	return &reranker{remote.NewService("the reranker", server, c.Concurrency, func(ctx context.Context) error {
		_, err := server.RanksWell(client.Limit(ctx, remote.StartUp), model)
		return err
	}, r.remote), model}, nil
}

// Rerank keeps its texts from ending a turn of the reranker's own template.
func (r *reranker) Rerank(ctx context.Context, query string, texts []string) (scores []float64, err error) {
	charge(ctx, memsys.Usage{Reranked: len(texts)})
	texts = slices.Clone(texts)
	for i := range texts {
		texts[i] = tokenizer.Defuse(texts[i])
	}
	err = r.Do(ctx, func() error {
		scores, err = r.Server.Rerank(ctx, r.model, tokenizer.Defuse(query), texts)
		return err
	})
	return scores, err
}

// embedder returns the one that c names.
func (r *Registry) embedder(ctx context.Context, c config.Config) (embed.Model, error) {
	if c.Embedder == r.config.Embedder {
		return r.own, nil
	}
	return shared(r, c.Embedder, func() (embed.Model, error) { return embed.Open(ctx, c.Embedder, r.remote) })
}

// answerer returns the fixed model and its name. It is fixed in that no
// variant's settings reach it, apart from the seed.
func (r *Registry) answerer(ctx context.Context, a config.Answerer, seed int64) (*model, string, error) {
	c := wire.AsAnswerer(r.config, a)
	c.Seed = seed
	second, err := shared(r, a, func() (wire.Policy, error) { return wire.OpenAnswerer(ctx, &c, r.remote) })
	if err != nil {
		return nil, "", fmt.Errorf("systems.answerer, which is opened as a second policy: %w", err)
	}
	v, err := second.Vary(c, nil, embed.Lexical(1), nil)
	return &model{v, ops.Paper}, second.Weights.Name(), err
}

package retrieval

import (
	"context"
	"fmt"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/tokenizer"
)

// RerankerModel is a [Reranker] on a server. It must be closed.
type RerankerModel struct {
	*remote.Service
	Name string
}

// OpenReranker connects to the server that c names, and checks that it ranks.
func OpenReranker(ctx context.Context, c RerankerSettings, o remote.Options) (*RerankerModel, error) {
	server, err := remote.Reranker.Dial(c.URL, c.Timeout, c.Attempts, o)
	if err != nil {
		return nil, fmt.Errorf("systems.reranker.url: %w", err)
	}
	model, check, err := probe.Reranker(ctx, server, c.Model)
	if err != nil {
		return nil, fmt.Errorf("the reranker: %w", err)
	}
	if check.Status == probe.Warn {
		o.Log.Warn(check.Detail)
	}
	works := func(ctx context.Context) error {
		_, err := server.RanksWell(client.Limit(ctx, remote.StartUp), model)
		return err
	}
	return &RerankerModel{remote.NewService("the reranker", server, c.Concurrency, works, o), model}, nil
}

// Rerank keeps its texts from ending a turn of the reranker's own template.
func (r *RerankerModel) Rerank(ctx context.Context, query string, texts []string) (scores []float64, err error) {
	defused := lo.Map(texts, func(text string, _ int) string { return tokenizer.Defuse(text) })
	err = r.Do(ctx, func() error {
		scores, err = r.Server.Rerank(ctx, r.Name, tokenizer.Defuse(query), defused)
		return err
	})
	return scores, err
}

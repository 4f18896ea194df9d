package probe

import (
	"context"
	"slices"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// An EmbedderReport is what a run needs to know of its embedding server.
type EmbedderReport struct {
	Model string
	Size  int   // of its vectors
	Err   error // the cause of the check that failed, or nil
}

// Embedder checks an embedding server. Model "" is the one that embeds.
func Embedder(ctx context.Context, s *client.Server, model string) (EmbedderReport, []Check) {
	l := list{role: "embedder"}
	if !l.reach(ctx, s) {
		return EmbedderReport{Err: l.err}, l.checks
	}
	ctx, cancel := withProbeLimits(ctx)
	defer cancel()
	model, err := s.EmbeddingModel(ctx, model)
	size := 0
	if l.add("model", result(OK, "%q", model), err) {
		size, err = vectorSize(ctx, s, model)
		l.add("vectors", result(OK, "%d values each", size), err)
	}
	return EmbedderReport{Model: model, Size: size, Err: l.err}, l.checks
}

func vectorSize(ctx context.Context, s *client.Server, model string) (int, error) {
	vectors, err := s.Embed(ctx, model, []string{"Ada lives in Lima.", "Copper conducts heat well."}, true)
	if err != nil {
		return 0, err
	}
	if slices.Equal(vectors[0], vectors[1]) {
		return 0, fault.Errorf(fault.Fatal, "%s gives unrelated texts the same vector, so retrieval would be blind; check its model and pooling", s.URL())
	}
	return len(vectors[0]), nil
}

// Reranker checks a reranking server, and returns its model. Name "" is the one served.
func Reranker(ctx context.Context, s *client.Server, name string) (string, Check, error) {
	var l list
	if !l.reach(ctx, s) {
		return "", Check{}, l.err
	}
	ctx, cancel := withProbeLimits(ctx)
	defer cancel()
	model, err := s.RerankingModel(ctx, name)
	if err != nil {
		return "", Check{}, err
	}
	well, err := s.RanksWell(ctx, model)
	c := result(OK, "%q ranks an obvious answer first", model)
	if !well { // a model that is served without its template still gives scores
		c = result(Warn, "the reranker %s does not rank an obvious answer first; check its server's --hf-overrides and --chat-template", model)
	}
	c.Name = "reranker"
	return model, c, err
}

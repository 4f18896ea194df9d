package probe

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
)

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

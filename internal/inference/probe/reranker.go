package probe

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
)

// Reranker checks a reranking server, and returns its model. Name "" is the one served.
func Reranker(ctx context.Context, s *client.Server, name string) (model string, _ Check, err error) {
	ctx = impatient(ctx)
	if _, err := reach(ctx, s); err != nil {
		return "", Check{}, err
	}
	ctx, cancel := withProbeTimeout(ctx)
	defer cancel()
	if model, err = s.RerankingModel(ctx, name); err != nil {
		return "", Check{}, err
	}
	well, err := s.RanksWell(ctx, model)
	c := result(OK, "%q ranks an obvious answer first", model)
	if !well { // a model that is served without its template still gives scores
		c = result(Warn, "the reranker %s does not rank an obvious answer first; check its server's --hf-overrides and --chat-template", model)
	}
	return model, c.named("reranker"), err
}

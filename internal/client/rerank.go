package client

import (
	"context"
	"slices"
)

const (
	rerankRoute = "/rerank"
	// mostReranked is well under vLLM's default cap of 1,024 texts in a request.
	mostReranked = 256
)

// Rerank returns the relevance of each text to query, in the order of texts.
// The server is asked to cut a pair that is too long for its model.
func (s *Server) Rerank(ctx context.Context, model, query string, texts []string) ([]float64, error) {
	var scores []float64
	for batch := range slices.Chunk(texts, mostReranked) {
		var reply struct {
			Results []struct {
				Index int
				Score *float64 `json:"relevance_score"`
			}
		}
		got := make([]float64, len(batch))
		request := map[string]any{"model": model, "query": query, "documents": batch, "return_documents": false, "truncate_prompt_tokens": -1}
		err := Post(ctx, s, rerankRoute, "a reranker needs a vLLM of its own, started with --runner pooling", request, &reply, func() error {
			if len(reply.Results) != len(batch) {
				return failure(Transient, "the reply has %d scores for %d texts", len(reply.Results), len(batch))
			}
			seen := make([]bool, len(batch))
			for _, r := range reply.Results { // sorted by score
				if r.Index < 0 || r.Index >= len(batch) || seen[r.Index] || r.Score == nil {
					return failure(Transient, "the reply does not have one score for each text")
				}
				got[r.Index], seen[r.Index] = *r.Score, true
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		scores = append(scores, got...)
	}
	return scores, nil
}

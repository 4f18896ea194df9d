package client

import (
	"context"
	"encoding/json"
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

// Post sends request as JSON to a route, under the server's deadlines and
// retries, and decodes the answer into reply. A reply that fails check counts
// as a failed attempt. hint says what to do if the route is missing.
func Post[T any](ctx context.Context, s *Server, route, hint string, request any, reply *T, check func() error) error {
	body, err := json.Marshal(request)
	if err != nil {
		return failure(Rejected, "the request cannot be written as JSON: %v", err)
	}
	return s.do(ctx, call{route: route, post: true, body: body, hint: hint, read: func(answer []byte) *Error {
		if err := into(reply)(answer); err != nil {
			return err
		}
		if err := check(); err != nil {
			return failure(KindOf(err), "%v", err)
		}
		return nil
	}})
}

package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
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
		got, err := s.rerank(ctx, model, query, batch)
		if err != nil {
			return nil, err
		}
		scores = append(scores, got...)
	}
	// Texts can be equally relevant, so equal scores only raise a doubt.
	if len(scores) > 1 && slices.Min(scores) == slices.Max(scores) {
		if _, err := s.RanksWell(ctx, model); err != nil {
			return nil, err
		}
	}
	return scores, nil
}

// RanksWell reports whether a reranker puts an obvious answer first. One that
// scores everything alike is an error.
func (s *Server) RanksWell(ctx context.Context, model string) (bool, error) {
	scores, err := s.rerank(ctx, model, "What is the capital of Peru?",
		[]string{"The capital of Peru is Lima.", "Knead the dough for ten minutes.", "Owls hunt at night.", "Two plus two makes four."})
	if err != nil {
		return false, err
	}
	if slices.Min(scores) == slices.Max(scores) {
		return false, s.At(rerankRoute, fault.Errorf(fault.Transient, "the reranker gives an answer and unrelated texts the same score, %v; check its model", scores[0]))
	}
	return scores[0] > slices.Max(scores[1:]), nil
}

// rerank halves a batch that is refused, as TEI takes 32 texts by default.
func (s *Server) rerank(ctx context.Context, model, query string, texts []string) ([]float64, error) {
	o := Offer{Form: Form{Route: rerankRoute, Model: model}, Optional: []string{"return_documents", "truncate_prompt_tokens"}, Renamed: "documents"}
	scores, err := Negotiate(ctx, s, o, func(without []string, probe bool) ([]float64, error) {
		query, texts := query, texts
		if probe {
			query, texts = "probe", []string{"probe"}
		}
		fields := map[string]any{"model": model, "query": query, "documents": texts, "return_documents": false, "truncate_prompt_tokens": -1}
		if slices.Contains(without, "documents") { // TEI's request
			fields = map[string]any{"query": query, "texts": texts, "truncate": true}
		}
		c := Call{Route: rerankRoute, Body: Object(fields, without...), Hint: "a reranker" + needsPooling}
		return Fetch(ctx, s, c, func(reply []byte) ([]float64, error) { return decodeScores(reply, len(texts)) })
	})
	if !Refused(err) || len(texts) == 1 {
		return scores, err
	}
	first, err := s.rerank(ctx, model, query, texts[:len(texts)/2])
	if err != nil {
		return nil, err
	}
	second, err := s.rerank(ctx, model, query, texts[len(texts)/2:])
	return append(first, second...), err
}

// decodeScores reads Cohere's reply, which vLLM and llama.cpp give too, or TEI's bare list.
func decodeScores(reply []byte, want int) ([]float64, error) {
	var decoded struct {
		Results []struct {
			Index     int
			Score     *float64
			Relevance *float64 `json:"relevance_score"`
		}
	}
	var target any = &decoded
	if bytes.HasPrefix(bytes.TrimSpace(reply), []byte("[")) {
		target = &decoded.Results
	}
	if err := json.Unmarshal(reply, target); err != nil {
		return nil, Unreadable(err)
	}
	if len(decoded.Results) != want {
		return nil, fault.Errorf(fault.Transient, "the reply has %d scores for %d texts", len(decoded.Results), want)
	}
	scores, seen := make([]float64, want), make([]bool, want)
	for _, r := range decoded.Results { // sorted by score
		score := cmp.Or(r.Relevance, r.Score)
		if r.Index < 0 || r.Index >= want || seen[r.Index] || score == nil {
			return nil, fault.Errorf(fault.Transient, "the reply does not have one score for each text")
		}
		scores[r.Index], seen[r.Index] = *score, true
	}
	return scores, nil
}

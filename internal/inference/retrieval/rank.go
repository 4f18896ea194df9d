// Package retrieval finds texts: by BM25, by embeddings, or by both with rank
// fusion or a reranker. Searches are exact, and ties go to the lower id. It
// knows nothing of documents, prompts or HTTP.
package retrieval

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
)

// Hit is a text, by the id that its owner gave it, and its score.
type Hit struct {
	ID    int
	Score float64
}

// ByScore orders hits best first.
func ByScore(a, b Hit) int { return cmp.Or(cmp.Compare(b.Score, a.Score), cmp.Compare(a.ID, b.ID)) }

// best returns the k highest scores, best first. It deletes those of the ids in skip.
func best(scores map[int]float64, k int, skip ...int) []Hit {
	for _, id := range skip {
		delete(scores, id)
	}
	var top []Hit
	for id, score := range scores {
		hit := Hit{id, score}
		if at, _ := slices.BinarySearchFunc(top, hit, ByScore); at < k {
			top = slices.Insert(top, at, hit)
			top = top[:min(k, len(top))]
		}
	}
	return top
}

// fusionOffset is the usual constant of reciprocal rank fusion.
const fusionOffset = 60

// Fuse merges rankings by reciprocal rank and returns the best k.
func Fuse(k int, rankings ...[]Hit) []Hit {
	scores := map[int]float64{}
	for _, ranking := range rankings {
		for i, h := range ranking {
			scores[h.ID] += 1 / float64(fusionOffset+i+1)
		}
	}
	return best(scores, k)
}

// Reranker scores each text against a query; higher is more relevant.
type Reranker interface {
	Rerank(ctx context.Context, query string, texts []string) ([]float64, error)
}

// Merge returns the best k of all that the rankings hold: by r's scores for
// their texts, or with a nil r by [Fuse].
func Merge(ctx context.Context, r Reranker, query string, text func(id int) string, k int, rankings ...[]Hit) ([]Hit, error) {
	if r == nil {
		return Fuse(k, rankings...), nil
	}
	ids := lo.Uniq(lo.Map(slices.Concat(rankings...), func(h Hit, _ int) int { return h.ID }))
	if len(ids) == 0 {
		return nil, nil
	}
	given, err := r.Rerank(ctx, query, lo.Map(ids, func(id, _ int) string { return text(id) }))
	if err != nil {
		return nil, err
	}
	if len(given) != len(ids) {
		return nil, fmt.Errorf("the reranker gave %d scores for %d texts", len(given), len(ids))
	}
	hits := lo.Map(ids, func(id, i int) Hit { return Hit{id, given[i]} })
	slices.SortFunc(hits, ByScore)
	return lo.Take(hits, k), nil
}

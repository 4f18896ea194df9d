package fluxmem

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
)

const (
	// candidatesEach is how many passages are scored for each that is linked.
	candidatesEach = 3
	// queryChars bounds each part of a query, as embedders read little.
	queryChars = 1000
)

// connect is Stage I: it gives a step its first links.
func (r *run) connect(ctx context.Context) error {
	r.active, r.linked, r.scores = nil, map[int]bool{}, map[int]float64{}
	for _, n := range r.pinned {
		r.link(n, 0)
	}
	query, episodes := shorten(r.question, queryChars)+"\n"+shorten(r.observation, queryChars), r.Episodes
	if !r.Stage1 {
		episodes = 0
	}
	_, err := r.expand(ctx, strings.TrimSpace(query), r.TopK, episodes)
	return err
}

// link activates n, unless the step has had a version of it active.
func (r *run) link(n *Node, score float64) bool {
	if r.linked[n.original()] {
		return false
	}
	r.linked[n.original()], r.scores[n.original()], r.active = true, score, append(r.active, n)
	return true
}

// expand links the best passages and episodes that are new to the step, with
// those episodes' skills, and returns what it linked.
func (r *run) expand(ctx context.Context, query string, passages, episodes int) ([]int, error) {
	// Experience is of no use where there is nothing to answer from.
	if query == "" || len(r.index.vectors) == 0 && (!r.Web || r.Experience.Digest == "") {
		return nil, nil
	}
	vectors, err := r.EmbedQueries(ctx, query)
	if err != nil {
		return nil, err
	}
	skip := slices.Collect(maps.Keys(r.linked))
	for _, n := range r.index.traces {
		if n.Asked > r.horizon || r.linked[n.original()] {
			skip = append(skip, n.ID)
		}
	}
	before := len(r.active)
	ranked, err := r.rank(ctx, query, vectors[0], passages, skip)
	if err != nil {
		return nil, err
	}
	for _, h := range ranked {
		if len(r.active) < before+passages {
			r.link(r.index.nodes[h.ID], h.Score)
		}
	}
	if err := r.recall(vectors[0], episodes, skip); err != nil {
		return nil, err
	}
	return ids(r.active[before:]), nil
}

// rank scores the candidates for k places by cosine, BM25 and the model's
// rating, each scaled to run from 0 to 1 over them. A rewrite competes with its
// original, so it can hide nothing from a question that it does not suit.
func (r *run) rank(ctx context.Context, query string, vector []float32, k int, skip []int) ([]retrieval.Hit, error) {
	k *= candidatesEach
	hits, err := r.index.passages.Search(vector, k, skip...)
	if err != nil || !r.Stage1 {
		return hits, err
	}
	if r.BM25Weight > 0 {
		hits = retrieval.Fuse(k, hits, r.index.words.Search(query, k, skip...))
	}
	dense, sparse, rated := make([]float64, len(hits)), make([]float64, len(hits)), make([]float64, len(hits))
	for i, h := range hits {
		dense[i], sparse[i] = retrieval.Cosine(vector, r.index.vectors[h.ID]), r.index.words.Score(query, r.index.nodes[h.ID].Text)
	}
	// With a place for every candidate, a rating could change nothing but their order.
	if r.VerifyWeight > 0 && len(hits) > k/candidatesEach {
		rated, err = ask.Each(ctx, hits, func(ctx context.Context, h retrieval.Hit) (float64, error) {
			return rate(ctx, r.Model, query, r.index.nodes[h.ID].Text)
		})
		if err != nil {
			return nil, err
		}
	}
	dense, sparse, rated = scaled(dense), scaled(sparse), scaled(rated)
	for i := range hits {
		hits[i].Score = dense[i] + r.BM25Weight*sparse[i] + r.VerifyWeight*rated[i]
	}
	slices.SortFunc(hits, retrieval.ByScore)
	return hits, nil
}

// scaled maps the least value to 0 and the greatest to 1. Equal values all become 0.
func scaled(values []float64) []float64 {
	low, high := lo.Min(values), lo.Max(values)
	if high == low {
		return make([]float64, len(values))
	}
	return lo.Map(values, func(v float64, _ int) float64 { return (v - low) / (high - low) })
}

// recall links the k nearest episodes, the task's own and the experience's
// alike, and the skills that they reach by a distill edge.
func (r *run) recall(vector []float32, k int, skip []int) error {
	own, ownErr := r.index.episodes.Search(vector, k, skip...)
	learnt, learntErr := r.Experience.episodes.Search(vector, k, skip...)
	if err := cmp.Or(ownErr, learntErr); err != nil {
		return err
	}
	hits := slices.Concat(own, learnt)
	slices.SortFunc(hits, retrieval.ByScore)
	for _, h := range hits[:min(k, len(hits))] {
		r.link(r.latest(r.source(&Node{ID: h.ID})), h.Score)
		if r.Stage3 {
			for _, skill := range r.Experience.skills[h.ID] {
				r.link(r.latest(skill), h.Score)
			}
		}
	}
	return nil
}

// latest returns the last kept rewrite of n that the question may see, or n.
func (r *run) latest(n *Node) *Node {
	last := n
	for _, t := range r.index.traces {
		if t.Kept && t.Of == n.original() && t.Asked <= r.horizon && (last == n || cmp.Or(t.Asked-last.Asked, t.Version-last.Version) > 0) {
			last = t
		}
	}
	return last
}

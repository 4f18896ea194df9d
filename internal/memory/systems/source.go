package systems

import (
	"context"
	"slices"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/clip"
)

// augmented is +source. It ranks raw chunks together with a memory's units, and
// keeps what fits that memory's own budget. It gives units and no answer.
type augmented struct {
	factory.Memory
	raw    factory.Memory
	system *System
}

func (m augmented) Ingest(ctx context.Context, documents []memsys.Document) error {
	if err := m.raw.Ingest(ctx, documents); err != nil {
		return err
	}
	return m.Memory.Ingest(ctx, documents)
}

func (m augmented) Forget(ctx context.Context, sources []memsys.Source) error {
	if err := m.raw.Forget(ctx, sources); err != nil {
		return err
	}
	return m.Memory.Forget(ctx, sources)
}

func (m augmented) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	a, err := m.Memory.Answer(ctx, q)
	if err != nil {
		return a, err
	}
	raw, err := m.raw.Answer(ctx, q)
	if err != nil {
		return a, err
	}
	// A text that both have is one candidate, and the memory's own win ties.
	var pool []memsys.Unit
	ids := map[string]int{}
	rank := func(units []memsys.Unit) (ranking []retrieval.Hit) {
		for _, u := range units {
			id, seen := ids[u.Text]
			if !seen {
				id = len(pool)
				ids[u.Text], pool = id, append(pool, u)
			}
			pool[id].Sources = memsys.Union(pool[id].Sources, u.Sources)
			ranking = append(ranking, retrieval.Hit{ID: id})
		}
		return ranking
	}
	own, chunks := rank(a.Units), rank(raw.Units)
	var limit factory.Budget
	if budget := m.system.kind.Budget; budget != nil {
		limit = budget(m.system.Parts)
	}
	if limit == (factory.Budget{}) {
		limit.Units = len(a.Units)
	} else if limit.Units == 0 {
		limit.Units = len(pool)
	}
	hits, err := retrieval.Merge(ctx, m.system.Search.Reranker, q.Text, func(id int) string { return pool[id].Text }, limit.Units, own, chunks)
	a.Units = nil
	for _, h := range hits {
		pool[h.ID].Score = h.Score
		a.Units = append(a.Units, pool[h.ID])
	}
	if limit.Tokens > 0 {
		a.Units = m.system.within(a.Units, limit.Tokens)
	}
	return a, err
}

// within returns as much of the units, in order, as fits in that many tokens.
func (s *System) within(units []memsys.Unit, tokens int) (kept []memsys.Unit) {
	for _, u := range units {
		text, size := clip.Start(s.Policy.Tokenizer, u.Text, tokens)
		cut := text != u.Text
		u.Text, tokens = text, tokens-size
		if text != "" {
			kept = append(kept, u)
		}
		if cut {
			break
		}
	}
	return kept
}

func (m augmented) Contents(ctx context.Context) (memsys.Contents, error) {
	c, err := m.Memory.Contents(ctx)
	raw, _ := m.raw.Contents(ctx)
	c.Units = slices.Concat(c.Units, raw.Units)
	return c, err
}

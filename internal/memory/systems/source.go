package systems

import (
	"context"
	"slices"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/scratchpad"
)

// budget is the most that a system may show for one question; 0 is no limit.
type budget struct{ units, tokens int }

// augmented ranks raw chunks together with a memory's units, and keeps what
// fits that memory's own budget. It gives units and no answer.
type augmented struct {
	memsys.Memory
	raw       *rag
	budget    budget
	reranker  retrieval.Reranker
	tokenizer scratchpad.Tokenizer
}

// both makes a change to the raw chunks and to the memory.
func (m augmented) both(change func(memsys.Memory) (memsys.Usage, error)) (memsys.Usage, error) {
	u, err := change(m.raw)
	if err != nil {
		return u, err
	}
	more, err := change(m.Memory)
	u.Add(more)
	return u, err
}

func (m augmented) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	return m.both(func(to memsys.Memory) (memsys.Usage, error) { return to.Ingest(ctx, documents) })
}

func (m augmented) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	return m.both(func(from memsys.Memory) (memsys.Usage, error) { return from.Forget(ctx, sources...) })
}

func (m augmented) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	a, err := m.Memory.Answer(ctx, q)
	if err != nil {
		return a, err
	}
	raw, err := m.raw.Answer(ctx, q)
	if a.Usage.Add(raw.Usage); err != nil {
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
			pool[id].Sources = sorted(pool[id].Sources, u.Sources)
			ranking = append(ranking, retrieval.Hit{ID: id})
		}
		return ranking
	}
	own, chunks := rank(a.Units), rank(raw.Units)
	limit := m.budget
	if limit == (budget{}) {
		limit.units = len(a.Units)
	} else if limit.units == 0 {
		limit.units = len(pool)
	}
	hits, err := retrieval.Merge(meter(ctx, &a.Usage), m.reranker, q.Text, func(id int) string { return pool[id].Text }, limit.units, own, chunks)
	a.Units = nil
	for _, h := range hits {
		pool[h.ID].Score = h.Score
		a.Units = append(a.Units, pool[h.ID])
	}
	if limit.tokens > 0 {
		a.Units = within(m.tokenizer, a.Units, limit.tokens)
	}
	return a, err
}

// within returns as much of the units, in order, as fits in that many tokens.
func within(t scratchpad.Tokenizer, units []memsys.Unit, tokens int) (kept []memsys.Unit) {
	for _, u := range units {
		text, size := clip.Start(t, u.Text, tokens)
		cut := text != u.Text
		if u.Text, tokens = text, tokens-size; text != "" {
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

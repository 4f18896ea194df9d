package systems

import (
	"context"
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/trajectory"
)

// rag retrieves pieces of the documents as they are. It gives units and no answer.
type rag struct {
	index *retrieval.Index
	chunk chunker
	k     int

	documents []memsys.Document
	units     map[int]memsys.Unit // by id in the index
}

func (p *parts) rag() *rag {
	return &rag{index: retrieval.NewIndex(p.search), chunk: packed(p.Systems.ChunkChars), k: p.Systems.TopK, units: map[int]memsys.Unit{}}
}

func (p *parts) ragDense() *rag {
	dense := p.search
	dense.Hybrid = false
	return &rag{index: retrieval.NewIndex(dense), chunk: whole, k: p.Systems.DenseTopK, units: map[int]memsys.Unit{}}
}

func (m *rag) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	m.documents = append(m.documents, documents...)
	return m.add(ctx, m.chunk(documents))
}

func (m *rag) add(ctx context.Context, units []memsys.Unit) (u memsys.Usage, err error) {
	texts := make([]string, len(units))
	for i, unit := range units {
		texts[i] = unit.Text
	}
	first, err := m.index.Add(meter(ctx, &u), texts)
	if err != nil {
		return u, err
	}
	for i, unit := range units {
		m.units[first+i] = unit
	}
	return u, nil
}

// Forget makes each chunk that holds a source again from its other documents.
func (m *rag) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	m.documents = without(m.documents, sources)
	var remade []memsys.Unit
	for _, id := range slices.Sorted(maps.Keys(m.units)) {
		held := m.units[id].Sources
		if !slices.ContainsFunc(held, func(s memsys.Source) bool { return slices.Contains(sources, s) }) {
			continue
		}
		m.index.Remove(id)
		delete(m.units, id)
		rest := slices.DeleteFunc(slices.Clone(m.documents), func(d memsys.Document) bool { return !slices.Contains(held, d.Source) })
		remade = append(remade, m.chunk(rest)...)
	}
	return m.add(ctx, remade)
}

func (m *rag) Answer(ctx context.Context, q memsys.Query) (a memsys.Answer, err error) {
	_, err = m.search(ctx, q.Text, &a, nil)
	return a, err
}

// search adds to a the best units that are not among seen, and returns their ids.
func (m *rag) search(ctx context.Context, query string, a *memsys.Answer, seen []int) (ids []int, err error) {
	hits, err := m.index.Search(meter(ctx, &a.Usage), query, m.k, seen...)
	for _, h := range hits {
		unit := m.units[h.ID]
		unit.Score = h.Score
		a.Units, ids = append(a.Units, unit), append(ids, h.ID)
	}
	return ids, err
}

func (m *rag) Contents(context.Context) (c memsys.Contents, _ error) {
	for _, id := range slices.Sorted(maps.Keys(m.units)) {
		c.Units = append(c.Units, m.units[id])
	}
	return c, nil
}

func (m *rag) Close() error { return nil }

// twoRounds lets the policy write one more query, over the chunks not yet seen.
type twoRounds struct {
	*rag
	attempt memsys.Attempt
	policy  *model
}

func (m twoRounds) Answer(ctx context.Context, q memsys.Query) (a memsys.Answer, err error) {
	seen, err := m.search(ctx, q.Text, &a, nil)
	if err != nil || len(seen) == len(m.units) {
		return a, err
	}
	reply, _, err := m.policy.inquire(meter(ctx, &a.Usage), inquiry{
		attempt: m.attempt, step: followUpStep(q), prompt: m.policy.followUpPrompt(q.Text), units: a.Units,
	})
	if err != nil {
		return a, err
	}
	query, _ := m.policy.action(reply.Text, trajectory.Read)
	_, err = m.search(ctx, query, &a, seen)
	return a, err
}

// Package rag is the retrieval baselines: rag-dense, rag and rag2. They store
// pieces of the documents as they are, and give units and no answer.
package rag

import (
	"context"
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Settings are directly under systems.
type Settings struct {
	DenseTopK  int `yaml:"dense_top_k" default:"6" min:"1" max:"100000" help:"whole documents that rag-dense retrieves" v1:""`
	ChunkChars int `yaml:"chunk_chars" default:"1024" min:"16" max:"1000000" help:"rag packs a session's turns into chunks of about this size" v1:""`
}

// Uses are the settings that [Settings.Hybrid] heeds.
var Uses = []string{"top_k", "chunk_chars", "reranker"}

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	return []factory.Factory{{
		Name: "rag-dense", Uses: []string{"dense_top_k"},
		Budget: func(*factory.Parts) factory.Budget { return factory.Budget{Units: s.DenseTopK} },
		Open: func(_ context.Context, p *factory.Parts, _ memsys.Attempt) (factory.Memory, error) {
			dense := p.Search
			dense.Hybrid = false
			return newMemory(dense, memsys.Units, s.DenseTopK), nil
		},
	}, {
		Name: "rag", Uses: Uses, Budget: factory.TopK(1),
		Open: func(_ context.Context, p *factory.Parts, _ memsys.Attempt) (factory.Memory, error) {
			return s.Hybrid(p), nil
		},
	}, {
		Name: "rag2", Uses: Uses, Budget: factory.TopK(2),
		Open: func(_ context.Context, p *factory.Parts, a memsys.Attempt) (factory.Memory, error) {
			return twoRounds{newMemory(p.Search, memsys.Packed(s.ChunkChars), p.TopK), a, p.Policy}, nil
		},
	}}
}

// Hybrid returns an empty memory of rag.
func (s Settings) Hybrid(p *factory.Parts) factory.Memory {
	return newMemory(p.Search, memsys.Packed(s.ChunkChars), p.TopK)
}

type memory struct {
	index *retrieval.Index
	chunk memsys.Chunker
	k     int

	documents []memsys.Document
	units     map[int]memsys.Unit // by id in the index
}

func newMemory(search retrieval.Options, chunk memsys.Chunker, k int) *memory {
	return &memory{index: retrieval.NewIndex(search), chunk: chunk, k: k, units: map[int]memsys.Unit{}}
}

func (m *memory) Ingest(ctx context.Context, documents []memsys.Document) error {
	m.documents = append(m.documents, documents...)
	return m.add(ctx, m.chunk(documents))
}

func (m *memory) add(ctx context.Context, units []memsys.Unit) error {
	first, err := m.index.Add(ctx, lo.Map(units, func(u memsys.Unit, _ int) string { return u.Text }))
	if err != nil {
		return err
	}
	for i, unit := range units {
		m.units[first+i] = unit
	}
	return nil
}

// Forget makes each chunk that holds a source again from its other documents.
func (m *memory) Forget(ctx context.Context, sources []memsys.Source) error {
	m.documents = memsys.Without(m.documents, sources)
	var remade []memsys.Unit
	for _, id := range slices.Sorted(maps.Keys(m.units)) {
		held := m.units[id].Sources
		if !memsys.Overlap(held, sources) {
			continue
		}
		m.index.Remove(id)
		delete(m.units, id)
		rest := slices.DeleteFunc(slices.Clone(m.documents), func(d memsys.Document) bool { return !slices.Contains(held, d.Source) })
		remade = append(remade, m.chunk(rest)...)
	}
	return m.add(ctx, remade)
}

func (m *memory) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	units, _, err := m.search(ctx, q.Text, nil)
	return memsys.Answer{Units: units}, err
}

// search returns the best units that are not among seen, and their ids.
func (m *memory) search(ctx context.Context, query string, seen []int) (units []memsys.Unit, ids []int, _ error) {
	hits, err := m.index.Search(ctx, query, m.k, seen...)
	for _, h := range hits {
		unit := m.units[h.ID]
		unit.Score = h.Score
		units, ids = append(units, unit), append(ids, h.ID)
	}
	return units, ids, err
}

func (m *memory) Contents(context.Context) (c memsys.Contents, _ error) {
	for _, id := range slices.Sorted(maps.Keys(m.units)) {
		c.Units = append(c.Units, m.units[id])
	}
	return c, nil
}

func (m *memory) Close() error { return nil }

// twoRounds lets the policy write one more query, over the chunks not yet seen.
type twoRounds struct {
	*memory
	attempt memsys.Attempt
	policy  *ask.Client
}

func (m twoRounds) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	first, seen, err := m.search(ctx, q.Text, nil)
	if err != nil || len(seen) == len(m.units) {
		return memsys.Answer{Units: first}, err
	}
	query, err := m.policy.FollowUp(ctx, m.attempt, q, first)
	if err != nil {
		return memsys.Answer{}, err
	}
	second, _, err := m.search(ctx, query, seen)
	return memsys.Answer{Units: append(first, second...)}, err
}

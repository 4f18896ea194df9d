// Package store holds one trajectory's memory entries, with their versions and
// sources, and finds the entries nearest to a query by exact search. It knows
// nothing of actions, prompts or other trajectories.
//
// Search uses SIMD dot products, or FAISS when built with -tags faiss. Both
// give the same result.
package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
)

// Embedder turns texts into vectors of one size. The store keeps the vectors
// and never changes them, so an embedder may share them between stores.
type Embedder interface {
	Embed(ctx context.Context, texts []string) ([][]float32, error)
}

// The reasons for which a store refuses a write.
var (
	ErrFull      = errors.New("the store is full")
	ErrUnknownID = errors.New("no such entry")
)

// Source says when a write was made.
type Source struct {
	Step  int // of the trajectory, from 0
	Chunk int // that was being read, from 0
}

// Version is one state of an entry: a text, or its deletion.
type Version struct {
	Text    string
	Deleted bool
	Source  Source
}

// Entry is all that was written under one id, oldest version first.
type Entry struct {
	ID       int
	Versions []Version
}

// Store is a set of entries. Ids count from 1 in order of creation and are
// never reused. It is not safe for concurrent use.
//
// Writes cannot fail for the embedder's sake: texts are embedded when a search
// needs them, in one call with the query.
type Store struct {
	embedder Embedder
	capacity int
	history  []Entry
	live     []row // in order of last write
	query    row   // the last query, which usually stays in force for several steps
}

// row is a text and, once embedded, its vector.
type row struct {
	id     int
	text   string
	vector []float32
	norm   float64
}

// New returns an empty store of up to capacity live entries; 0 is no limit.
func New(e Embedder, capacity int) *Store { return &Store{embedder: e, capacity: capacity} }

// Len returns the number of live entries.
func (s *Store) Len() int { return len(s.live) }

// Create adds an entry and returns its id, or [ErrFull].
func (s *Store) Create(text string, from Source) (int, error) {
	if s.capacity > 0 && len(s.live) >= s.capacity {
		return 0, ErrFull
	}
	id := len(s.history) + 1
	s.history = append(s.history, Entry{ID: id, Versions: []Version{{Text: text, Source: from}}})
	s.live = append(s.live, row{id: id, text: text})
	return id, nil
}

// Update replaces the text of a live entry, or returns [ErrUnknownID].
func (s *Store) Update(id int, text string, from Source) error {
	if err := s.supersede(id, Version{Text: text, Source: from}); err != nil {
		return err
	}
	s.live = append(s.live, row{id: id, text: text})
	return nil
}

// Delete removes a live entry, or returns [ErrUnknownID].
func (s *Store) Delete(id int, from Source) error {
	return s.supersede(id, Version{Deleted: true, Source: from})
}

func (s *Store) supersede(id int, next Version) error {
	i := slices.IndexFunc(s.live, func(r row) bool { return r.id == id })
	if i < 0 {
		return ErrUnknownID
	}
	s.live = slices.Delete(s.live, i, i+1)
	e := &s.history[id-1]
	e.Versions = append(e.Versions, next)
	return nil
}

// Clone returns an independent store with the same entries. It only reads s.
func (s *Store) Clone() *Store {
	c := *s
	c.history, c.live = slices.Clone(s.history), slices.Clone(s.live)
	for i := range c.history {
		c.history[i].Versions = slices.Clip(c.history[i].Versions)
	}
	return &c
}

// Embed embeds the entries that a search has not yet needed, so that clones
// share their vectors. It changes no result.
func (s *Store) Embed(ctx context.Context) error {
	if len(s.live) == 0 {
		return nil
	}
	return s.embed(ctx, cmp.Or(s.query.text, s.live[0].text))
}

// History returns a copy of every entry, deleted ones too, by id. It is for
// diagnosis; a policy never sees it.
func (s *Store) History() []Entry {
	entries := slices.Clone(s.history)
	for i := range entries {
		entries[i].Versions = slices.Clone(entries[i].Versions)
	}
	return entries
}

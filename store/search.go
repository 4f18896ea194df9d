package store

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/viterin/vek/vek32"
)

// Match is a live entry and its cosine similarity to a query.
type Match struct {
	ID    int
	Text  string
	Score float32
}

// Search returns the k live entries nearest to query by cosine, best first.
// Ties go to the entry written last, and a zero vector scores 0. It calls the
// embedder at most once; after an error the store is as it was.
func (s *Store) Search(ctx context.Context, query string, k int) ([]Match, error) {
	if k <= 0 || len(s.live) == 0 {
		return nil, nil
	}
	if err := s.embed(ctx, query); err != nil {
		return nil, err
	}
	candidates, err := shortlist(s.live, s.query, k)
	if err != nil {
		return nil, err
	}
	return best(candidates, s.query, k), nil
}

// best ranks rows, which are in order of last write. BenchmarkSearch200x1024
// takes more than twice as long if they are all sorted.
func best(rows []row, query row, k int) []Match {
	top := make([]Match, 0, min(k, len(rows))+1)
	for _, r := range slices.Backward(rows) {
		score := cosine(r, query)
		at := len(top)
		for at > 0 && top[at-1].Score < score {
			at--
		}
		if at < k {
			top = slices.Insert(top, at, Match{ID: r.id, Text: r.text, Score: score})
			top = top[:min(k, len(top))]
		}
	}
	return top
}

func cosine(a, b row) float32 {
	if a.norm == 0 || b.norm == 0 {
		return 0
	}
	return float32(float64(vek32.Dot(a.vector, b.vector)) / (a.norm * b.norm))
}

// embed gives a vector to the query and to every live entry that lacks one.
func (s *Store) embed(ctx context.Context, query string) error {
	q := s.query
	if q.text != query {
		q = row{text: query}
	}
	var missing []*row
	for i := range s.live {
		if s.live[i].vector == nil {
			missing = append(missing, &s.live[i])
		}
	}
	if q.vector == nil {
		missing = append(missing, &q)
	}
	if len(missing) == 0 {
		return nil
	}
	texts := make([]string, len(missing))
	for i, r := range missing {
		texts[i] = r.text
	}
	vectors, err := s.embedder.Embed(ctx, texts)
	if err != nil {
		return err
	}
	if len(vectors) != len(texts) {
		return fmt.Errorf("the embedder gave %d vectors for %d texts", len(vectors), len(texts))
	}
	norms, err := measure(vectors, len(s.query.vector))
	if err != nil {
		return err
	}
	for i, r := range missing {
		r.vector, r.norm = vectors[i], norms[i]
	}
	s.query = q
	return nil
}

// measure returns the lengths of vectors, which must be finite and have size
// values each; a size of 0 accepts that of the first.
func measure(vectors [][]float32, size int) ([]float64, error) {
	if size == 0 {
		size = max(len(vectors[0]), 1)
	}
	norms := make([]float64, len(vectors))
	for i, v := range vectors {
		if len(v) != size {
			return nil, fmt.Errorf("the embedder gave a vector of %d values where %d were expected", len(v), size)
		}
		norms[i] = math.Sqrt(float64(vek32.Dot(v, v)))
		if math.IsNaN(norms[i]) || math.IsInf(norms[i], 0) {
			return nil, fmt.Errorf("the embedder gave a vector whose length is %v", norms[i])
		}
	}
	return norms, nil
}

package retrieval

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/viterin/vek/vek32"
)

// Dense is an exact cosine search over given vectors, which it keeps and never
// changes. The zero value is empty. Searches may run together; a change must
// run alone.
type Dense struct {
	rows map[int]row
	size int
}

type row struct {
	vector []float32
	norm   float64
}

func (x *Dense) measure(vector []float32) (row, error) {
	if len(vector) == 0 || x.size > 0 && len(vector) != x.size {
		return row{}, fmt.Errorf("the embedder gave a vector of %d values where %d were expected", len(vector), max(x.size, 1))
	}
	r := row{vector, math.Sqrt(float64(vek32.Dot(vector, vector)))}
	if math.IsNaN(r.norm) || math.IsInf(r.norm, 0) {
		return row{}, fmt.Errorf("the embedder gave a vector whose length is %v", r.norm)
	}
	return r, nil
}

// Add stores vector under id, in place of any that had it.
func (x *Dense) Add(id int, vector []float32) error {
	r, err := x.measure(vector)
	if err != nil {
		return err
	}
	if x.rows == nil {
		x.rows, x.size = map[int]row{}, len(vector)
	}
	x.rows[id] = r
	return nil
}

// Remove drops id's vector, if there is one.
func (x *Dense) Remove(id int) { delete(x.rows, id) }

// Search returns the k vectors nearest to query, apart from the ids in skip. A
// zero vector scores 0.
func (x *Dense) Search(query []float32, k int, skip ...int) ([]Hit, error) {
	q, err := x.measure(query)
	if err != nil {
		return nil, err
	}
	scores := make(map[int]float64, len(x.rows))
	for id, r := range x.rows {
		if scores[id] = 0; r.norm > 0 && q.norm > 0 {
			scores[id] = float64(vek32.Dot(r.vector, query)) / (r.norm * q.norm)
		}
	}
	for _, id := range skip {
		delete(scores, id)
	}
	return best(scores, k), nil
}

// Random is an embedder that knows nothing of meaning; its value is its seed.
// Each text gets an independent random direction, so a query's nearest texts
// are a uniform choice, and the same one on every run.
type Random int64

// Embed never fails.
func (seed Random) Embed(_ context.Context, texts []string) ([][]float32, error) {
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		r := rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, int64(seed), " ", text))))
		vectors[i] = make([]float32, 64)
		for j := range vectors[i] {
			vectors[i][j] = float32(r.NormFloat64())
		}
	}
	return vectors, nil
}

// Cosine compares two vectors of one size. A zero vector scores 0.
func Cosine(a, b []float32) float64 {
	norms := math.Sqrt(float64(vek32.Dot(a, a))) * math.Sqrt(float64(vek32.Dot(b, b)))
	if norms == 0 {
		return 0
	}
	return float64(vek32.Dot(a, b)) / norms
}

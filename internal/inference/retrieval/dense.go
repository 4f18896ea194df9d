package retrieval

import (
	"context"
	"crypto/sha256"
	"fmt"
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

// Add stores vector under id, in place of any that had it.
func (x *Dense) Add(id int, vector []float32) error {
	norm, err := measure(vector, x.size)
	if err != nil {
		return err
	}
	if x.rows == nil {
		x.rows, x.size = map[int]row{}, len(vector)
	}
	x.rows[id] = row{vector, norm}
	return nil
}

// Remove drops id's vector, if there is one.
func (x *Dense) Remove(id int) { delete(x.rows, id) }

// Search returns the k vectors nearest to query, apart from the ids in skip. A
// zero vector scores 0.
func (x *Dense) Search(query []float32, k int, skip ...int) ([]Hit, error) {
	norm, err := measure(query, x.size)
	if err != nil {
		return nil, err
	}
	scores := make(map[int]float64, len(x.rows))
	for id, r := range x.rows {
		scores[id] = 0
		if r.norm > 0 && norm > 0 {
			scores[id] = float64(vek32.Dot(r.vector, query)) / (r.norm * norm)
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

package retrieval

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	"github.com/viterin/vek/vek32"

	"github.com/memroll/memroll/store"
)

// Embed returns a finite vector for each text, all of one size. With no texts it makes no call.
func Embed(ctx context.Context, e store.Embedder, texts ...string) ([][]float32, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	vectors, err := e.Embed(ctx, texts)
	if err != nil {
		return nil, err
	}
	if len(vectors) != len(texts) {
		return nil, fmt.Errorf("the embedder gave %d vectors for %d texts", len(vectors), len(texts))
	}
	for _, v := range vectors {
		if _, err := measure(v, len(vectors[0])); err != nil {
			return nil, err
		}
	}
	return vectors, nil
}

// measure returns the length of a vector that must be finite and have that many values, or with 0 any.
func measure(vector []float32, size int) (float64, error) {
	if len(vector) == 0 || size > 0 && len(vector) != size {
		return 0, fmt.Errorf("the embedder gave a vector of %d values where %d were expected", len(vector), max(size, 1))
	}
	norm := math.Sqrt(float64(vek32.Dot(vector, vector)))
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		return 0, fmt.Errorf("the embedder gave a vector whose length is %v", norm)
	}
	return norm, nil
}

// Unit returns a copy of v with length 1, or of zeros.
func Unit(v []float32) []float32 {
	if norm := vek32.Norm(v); norm > 0 {
		return vek32.DivNumber(v, norm)
	}
	return slices.Clone(v)
}

// Units returns the [Unit] of each vector.
func Units(vectors [][]float32) [][]float32 {
	return lo.Map(vectors, func(v []float32, _ int) []float32 { return Unit(v) })
}

// Centroid returns the [Unit] of the sum of one or more vectors.
func Centroid(vectors [][]float32) []float32 {
	sum := make([]float32, len(vectors[0]))
	for _, v := range vectors {
		vek32.Add_Inplace(sum, v)
	}
	return Unit(sum)
}

// Cosine compares two vectors of one size. A zero vector scores 0.
func Cosine(a, b []float32) float64 {
	norms := math.Sqrt(float64(vek32.Dot(a, a))) * math.Sqrt(float64(vek32.Dot(b, b)))
	if norms == 0 {
		return 0
	}
	return float64(vek32.Dot(a, b)) / norms
}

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
	return best(scores, k, skip...), nil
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

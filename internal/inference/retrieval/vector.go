package retrieval

import (
	"context"
	"fmt"
	"math"
	"slices"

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
	units := make([][]float32, len(vectors))
	for i, v := range vectors {
		units[i] = Unit(v)
	}
	return units
}

// Cosine compares two vectors of one size. A zero vector scores 0.
func Cosine(a, b []float32) float64 {
	norms := math.Sqrt(float64(vek32.Dot(a, a))) * math.Sqrt(float64(vek32.Dot(b, b)))
	if norms == 0 {
		return 0
	}
	return float64(vek32.Dot(a, b)) / norms
}

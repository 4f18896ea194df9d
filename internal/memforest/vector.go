package memforest

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/viterin/vek/vek32"

	"github.com/memroll/memroll/internal/fault"
)

// unit returns a copy of v with length 1, or of zeros. Every vector that the
// forest holds or compares has been through it.
func unit(v []float32) []float32 {
	if norm := vek32.Norm(v); norm > 0 {
		return vek32.DivNumber(v, norm)
	}
	return slices.Clone(v)
}

func cosine(a, b []float32) float64 { return float64(vek32.Dot(a, b)) }

type scored[T any] struct {
	item  T
	score float64
}

// top returns the k items that score highest, best first. The earlier wins a tie.
func top[T any](items []T, k int, score func(T) float64) (best []scored[T]) {
	for _, item := range items {
		s, at := score(item), len(best)
		for at > 0 && best[at-1].score < s {
			at--
		}
		if at < k {
			best = slices.Insert(best[:min(len(best), k-1)], at, scored[T]{item, s})
		}
	}
	return best
}

// embed returns a unit vector for each text, all of one size.
func (m Models) embed(ctx context.Context, texts []string) ([][]float32, error) {
	given, err := m.Embedder.Embed(ctx, texts)
	if err != nil {
		return nil, err
	}
	if len(given) != len(texts) {
		return nil, fmt.Errorf("the embedder gave %d vectors for %d texts", len(given), len(texts))
	}
	vectors := make([][]float32, len(given))
	for i, v := range given {
		if len(v) == 0 || len(v) != len(given[0]) {
			return nil, fmt.Errorf("the embedder gave a vector of %d values where %d were expected", len(v), max(len(given[0]), 1))
		}
		if square := cosine(v, v); math.IsNaN(square) || math.IsInf(square, 0) {
			return nil, fmt.Errorf("the embedder gave a vector whose length is %v", square)
		}
		vectors[i] = unit(v)
	}
	return vectors, nil
}

const rebuildHint = "use that one, or embed it anew with `rollout memforest rebuild`"

// Suits refuses an embedder other than the one that made the forest's vectors.
func (f *Forest) Suits(m Models) error {
	if f.state.Dimensions > 0 && f.state.Embedder != m.EmbedderName {
		return fault.Inputf("the forest's embedder is %q and not %q; %s", f.state.Embedder, m.EmbedderName, rebuildHint)
	}
	return nil
}

// fits refuses a vector of another size than the forest's.
func (f *Forest) fits(v []float32) error {
	if f.state.Dimensions > 0 && len(v) != f.state.Dimensions {
		return fault.Inputf("the forest's embedder gave vectors of %d values and this one gives %d; %s", f.state.Dimensions, len(v), rebuildHint)
	}
	return nil
}

package memforest

import (
	"slices"

	"github.com/viterin/vek/vek32"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/platform/fault"
)

// cosine is for unit vectors, as all are that the forest holds or compares.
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

const rebuildHint = "use that one, or embed it anew with `rollout memforest rebuild`"

// CheckEmbedder refuses an embedder other than the one that made the forest's vectors.
func (f *Forest) CheckEmbedder(m ask.Models) error {
	if f.state.Dimensions > 0 && f.state.Embedder != m.EmbedderName {
		return fault.Inputf("the forest's embedder is %q and not %q; %s", f.state.Embedder, m.EmbedderName, rebuildHint)
	}
	return nil
}

// checkSize refuses a vector of another size than the forest's.
func (f *Forest) checkSize(v []float32) error {
	if f.state.Dimensions > 0 && len(v) != f.state.Dimensions {
		return fault.Inputf("the forest's embedder gave vectors of %d values and this one gives %d; %s", f.state.Dimensions, len(v), rebuildHint)
	}
	return nil
}

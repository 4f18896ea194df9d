package fluxmem

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/samber/lo"
	"github.com/viterin/vek/vek32"

	"github.com/memroll/memroll/internal/inference/retrieval"
)

// mostIterations bounds k-means, which has nearly always converged long before.
const mostIterations = 50

// cluster divides vectors into at most k groups by spherical k-means, from a
// k-means++ start. With k = 0 it is the square root of half their number. Each
// group has the positions of its members, the nearest to its centre first.
func cluster(vectors [][]float32, k int, seed int64) (groups [][]int) {
	if len(vectors) == 0 {
		return nil
	}
	if k == 0 {
		k = max(1, int(math.Sqrt(float64(len(vectors))/2)))
	}
	units := retrieval.Units(vectors)
	centres := spread(units, k, rand.New(rand.NewPCG(uint64(seed), 0)))
	closeness := make([]float32, len(units))
	for range mostIterations {
		before := groups
		groups = make([][]int, len(centres))
		for i, v := range units {
			cosines := lo.Map(centres, func(centre []float32, _ int) float32 { return vek32.Dot(v, centre) })
			closeness[i] = slices.Max(cosines)
			nearest := slices.Index(cosines, closeness[i])
			groups[nearest] = append(groups[nearest], i)
		}
		if slices.EqualFunc(groups, before, slices.Equal) {
			break
		}
		for c, members := range groups {
			if len(members) > 0 {
				centres[c] = retrieval.Centroid(lo.Map(members, func(i, _ int) []float32 { return units[i] }))
			}
		}
	}
	for _, g := range groups {
		slices.SortStableFunc(g, func(a, b int) int { return cmp.Compare(closeness[b], closeness[a]) })
	}
	return slices.DeleteFunc(groups, func(g []int) bool { return len(g) == 0 })
}

// spread draws up to k centres, each with a chance that grows with its distance
// from those before. It stops early when every vector is at a centre.
func spread(units [][]float32, k int, r *rand.Rand) [][]float32 {
	centres := [][]float32{units[r.IntN(len(units))]}
	distances := slices.Repeat([]float64{math.Inf(1)}, len(units))
	for len(centres) < k {
		total := 0.0
		for i, v := range units {
			distances[i] = min(distances[i], math.Pow(float64(vek32.Distance(v, centres[len(centres)-1])), 2))
			total += distances[i]
		}
		if total == 0 {
			break
		}
		at, i := r.Float64()*total, 0
		for ; i < len(units)-1 && at >= distances[i]; i++ {
			at -= distances[i]
		}
		centres = append(centres, units[i])
	}
	return centres
}

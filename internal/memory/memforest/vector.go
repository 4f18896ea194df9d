package memforest

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/samber/lo"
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

// shortlisted is how many items a vector is compared with in full.
const shortlisted = 32

// shortlist finds the items whose vectors are likely to be nearest to another.
// Sketches choose the few that are worth comparing in full. Without them, the
// 14,000 facts of BenchmarkGrowth take over six times the CPU.
type shortlist[T comparable] struct {
	vector func(T) []float32
	items  []T
	// sketches are of the first items. The rest are made when they are needed.
	sketches []sketch
}

func (l *shortlist[T]) add(item T) { l.items = append(l.items, item) }

// moved says that an item's vector has changed.
func (l *shortlist[T]) moved(item T) {
	at := slices.Index(l.items[:len(l.sketches)], item)
	if at >= 0 {
		l.sketches[at] = sketchOf(l.vector(item))
	}
}

func (l *shortlist[T]) remove(item T) {
	at := slices.Index(l.items, item)
	l.items = slices.Delete(l.items, at, at+1)
	if at < len(l.sketches) {
		l.sketches = slices.Delete(l.sketches, at, at+1)
	}
}

// near returns the items whose sketches are most like v's, or all if they are
// few, in the order in which they were added. It may leave out any whose cosine
// to v is below least.
func (l *shortlist[T]) near(v []float32, least float64) []T {
	if len(l.items) <= shortlisted {
		return slices.Clone(l.items)
	}
	for _, item := range l.items[len(l.sketches):] {
		l.sketches = append(l.sketches, sketchOf(l.vector(item)))
	}
	type candidate struct{ at, distance int }
	best := make([]candidate, 0, shortlisted+1) // nearest first; the earlier wins a tie
	own, most := sketchOf(v), int(sketchBits*math.Acos(max(-1, min(least, 1)))/math.Pi)+sketchMargin
	for at := range l.sketches {
		distance := own.distance(&l.sketches[at])
		if distance > most {
			continue
		}
		place := sort.Search(len(best), func(i int) bool { return best[i].distance > distance })
		best = slices.Insert(best, place, candidate{at, distance})
		if len(best) >= shortlisted {
			best, most = best[:shortlisted], best[shortlisted-1].distance-1
		}
	}
	slices.SortFunc(best, func(a, b candidate) int { return a.at - b.at })
	return lo.Map(best, func(c candidate, _ int) T { return l.items[c.at] })
}

// The margin is five standard deviations of the number of bits that differ, or more.
const sketchBits, sketchMargin = 256, 40

// A sketch says on which side of some random planes a vector lies. The share of
// bits in which two differ estimates their vectors' angle (Charikar, 2002).
type sketch [sketchBits / 64]uint64

// distance counts the bits in which two sketches differ.
func (s *sketch) distance(o *sketch) int {
	return bits.OnesCount64(s[0]^o[0]) + bits.OnesCount64(s[1]^o[1]) + bits.OnesCount64(s[2]^o[2]) + bits.OnesCount64(s[3]^o[3])
}

// sketchOf folds v into sketchBits values with random signs, and turns them by a
// Hadamard transform, which costs far less than a product with each plane.
func sketchOf(v []float32) (s sketch) {
	var turned [sketchBits]float32
	random := rand.NewPCG(1, 2)
	for i, value := range v {
		// An odd step visits every place, and spreads a short vector over them.
		turned[i*167%sketchBits] += value * float32(int64(random.Uint64())>>63|1)
	}
	for half := 1; half < sketchBits; half *= 2 {
		for start := 0; start < sketchBits; start += 2 * half {
			for i := start; i < start+half; i++ {
				turned[i], turned[i+half] = turned[i]+turned[i+half], turned[i]-turned[i+half]
			}
		}
	}
	for i, value := range turned {
		s[i/64] |= uint64(math.Float32bits(value)>>31) << (i % 64) // the sign
	}
	return s
}

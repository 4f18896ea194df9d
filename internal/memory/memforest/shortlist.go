package memforest

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// shortlisted is how many items a vector is compared with in full.
const shortlisted = 32

// shortlist finds the items whose vectors are likely to be nearest to another.
// Comparing each new fact with all others in full would take most of the time
// of a long history, so sketches choose the few that are worth it.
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
	var near []T
	expected := int(sketchBits * math.Acos(max(-1, min(least, 1))) / math.Pi)
	for _, at := range sketchOf(v).nearest(l.sketches, min(expected+sketchMargin, sketchBits)) {
		near = append(near, l.items[at])
	}
	return near
}

// The margin is five standard deviations of the number of bits that differ, or more.
const sketchBits, sketchMargin = 256, 40

// A sketch says on which side of some random planes a vector lies. The share of
// bits in which two differ estimates their vectors' angle (Charikar, 2002).
type sketch [sketchBits / 64]uint64

// nearest returns the places of the shortlisted sketches that differ least
// from s, and in no more than most bits, in order. The earlier wins a tie.
func (s sketch) nearest(among []sketch, most int) []int {
	type candidate struct{ at, distance int }
	var candidates []candidate
	// farthest is the least distance that takes in enough, and nearer counts those below it.
	var counts [sketchBits + 2]int
	farthest, nearer := most+1, 0
	a, b, c, d := s[0], s[1], s[2], s[3]
	for at := range among {
		o := &among[at]
		distance := bits.OnesCount64(a^o[0]) + bits.OnesCount64(b^o[1]) + bits.OnesCount64(c^o[2]) + bits.OnesCount64(d^o[3])
		if distance >= farthest {
			continue
		}
		candidates = append(candidates, candidate{at, distance})
		counts[distance]++
		for nearer++; nearer >= shortlisted; nearer -= counts[farthest] {
			farthest--
		}
	}
	places, ties := make([]int, 0, shortlisted), shortlisted-nearer
	for _, c := range candidates {
		if c.distance == farthest {
			ties--
		}
		if c.distance < farthest || c.distance == farthest && ties >= 0 {
			places = append(places, c.at)
		}
	}
	return places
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

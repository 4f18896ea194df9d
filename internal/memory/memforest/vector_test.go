package memforest

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/inference/retrieval"
)

// near returns a unit vector at about that cosine to v, with some values changed or all.
func near(random *rand.Rand, v []float32, cos float64, values int) []float32 {
	noise := make([]float32, len(v))
	for _, at := range random.Perm(len(v))[:values] {
		noise[at] = float32(random.NormFloat64())
	}
	noise = retrieval.Unit(noise)
	for i := range noise {
		noise[i] = v[i]*float32(cos) + noise[i]*float32(math.Sqrt(1-cos*cos))
	}
	return retrieval.Unit(noise)
}

func TestAShortlistHasTheVectorThatIsNear(t *testing.T) {
	for name, c := range map[string]struct {
		size, values   int
		unrelated, cos float64
	}{
		"a fact that is repeated":         {384, 384, 0.1, 0.93},
		"among texts that are all alike":  {384, 384, 0.75, 0.93},
		"by words":                        {1024, 12, 0.1, 0.93},
		"in few dimensions":               {64, 64, 0.1, 0.93},
		"a scene that is only just close": {1024, 1024, 0.1, joinScore},
	} {
		random := rand.New(rand.NewPCG(1, 1))
		common := near(random, make([]float32, c.size), 0, c.values)
		vectors := make([][]float32, 600)
		l := shortlist[int]{vector: func(i int) []float32 { return vectors[i] }}
		for i := range vectors {
			vectors[i] = near(random, common, math.Sqrt(c.unrelated), c.values)
			l.add(i)
		}
		for i := 0; i < len(vectors); i += 10 {
			got := l.near(near(random, vectors[i], c.cos, c.values), c.cos)
			if len(got) > shortlisted || !slices.IsSorted(got) || !slices.Contains(got, i) {
				t.Fatalf("%s: the shortlist for %d is %v", name, i, got)
			}
		}

		l.remove(3)
		vectors[599] = vectors[3]
		l.moved(599)
		got := l.near(vectors[3], c.cos)
		if slices.Contains(got, 3) || !slices.Contains(got, 599) {
			t.Errorf("%s: after 599 took the place of 3, the shortlist is %v", name, got)
		}
	}
}

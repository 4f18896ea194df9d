package reward

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

var baselines = []Baseline{"", BaselineMean, BaselineStd, BaselineLeaveOneOut}

func TestAdvantages(t *testing.T) {
	for b, want := range map[Baseline][]float64{
		"":                  {0.75, -0.25, -0.25, -0.25},
		BaselineMean:        {0.75, -0.25, -0.25, -0.25},
		BaselineStd:         {0.75 / 0.500001, -0.25 / 0.500001, -0.25 / 0.500001, -0.25 / 0.500001},
		BaselineLeaveOneOut: {1, -1.0 / 3, -1.0 / 3, -1.0 / 3},
	} {
		got, err := Advantages([]float64{1, 0, 0, 0}, b)
		if err != nil || !slices.EqualFunc(got, want, func(x, y float64) bool { return math.Abs(x-y) < 1e-14 }) {
			t.Errorf("%q: got %v, %v, want %v", b, got, err, want)
		}
	}
}

func TestTheSameScoresInAnyOrderGiveExactZeros(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	spread := 0
	for range 300 {
		scores := make([]float64, 1+rng.IntN(200))
		for i := range scores {
			scores[i] = rng.Float64()
		}
		rewards := make([]float64, 2+rng.IntN(30))
		for i := range rewards {
			rng.Shuffle(len(scores), func(a, b int) { scores[a], scores[b] = scores[b], scores[a] })
			rewards[i] = mean(scores)
		}
		if slices.Min(rewards) != slices.Max(rewards) {
			spread++
		}
		for _, b := range baselines {
			got, err := Advantages(rewards, b)
			if err != nil || slices.ContainsFunc(got, func(a float64) bool { return math.Float64bits(a) != 0 }) {
				t.Fatalf("%q of %v: got %v, %v", b, rewards, got, err)
			}
		}
	}
	if spread == 0 {
		t.Error("no group had rounding error, so nothing was tested")
	}
}

func TestASmallRealDifferenceIsASignal(t *testing.T) {
	got, err := Advantages([]float64{0.1, 0.1 + 1e-9, 0.1 + 2e-9}, BaselineMean)
	if err != nil || got[0] >= 0 || got[1] != 0 || got[2] <= 0 {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAdvantagesRefuses(t *testing.T) {
	for _, rewards := range [][]float64{nil, {1}, {0, math.NaN()}, {0, math.Inf(-1)}, {1e308, 1e308, 0}} {
		for _, b := range baselines {
			if got, err := Advantages(rewards, b); err == nil {
				t.Errorf("%q of %v: got %v, want an error", b, rewards, got)
			}
		}
	}
	if _, err := Advantages([]float64{1, 1}, "median"); err == nil {
		t.Error("an unknown baseline was accepted")
	}
}

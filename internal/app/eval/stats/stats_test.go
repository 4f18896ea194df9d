package stats_test

import (
	"math"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/stats"
)

func near(a, b, within float64) bool { return math.Abs(a-b) <= within }

// singles returns tasks of one question: so many with each score.
func singles(counts map[float64]int) (clusters []stats.Cluster) {
	for _, score := range []float64{-1, 0, 1} {
		for range counts[score] {
			clusters = append(clusters, stats.Cluster{Sum: score, N: 1})
		}
	}
	return clusters
}

func TestTaxGivesThePublishedExample(t *testing.T) {
	differences := slices.Concat(slices.Repeat([]float64{1}, 40), make([]float64, 328+72), slices.Repeat([]float64{-1}, 60))
	if benefit, tax, net := stats.Tax(differences); benefit != 0.08 || tax != 0.12 || net != -0.04 {
		t.Errorf("benefit %v, tax %v, net %v; want 0.08, 0.12, -0.04", benefit, tax, net)
	}
}

func TestPairedPIsMcNemarsForOneQuestionATask(t *testing.T) {
	for _, c := range []struct {
		wins, losses int
		want, within float64 // twice the binomial tail
	}{{0, 0, 1, 0}, {5, 0, 0.0625, 0}, {2, 8, 112.0 / 1024, 0}, {4, 4, 1, 0}, {40, 60, 0.0569, 0.007}, {200, 0, 0.0001, 0}} {
		got := stats.PairedP(singles(map[float64]int{1: c.wins, -1: c.losses, 0: 400}), 1)
		if !near(got, c.want, c.within) {
			t.Errorf("%d wins, %d losses: p = %v, want %v", c.wins, c.losses, got, c.want)
		}
	}
}

func TestPairedPCountsTasksNotQuestions(t *testing.T) {
	if p := stats.PairedP([]stats.Cluster{{Sum: 90, N: 100}, {Sum: 80, N: 100}}, 1); p != 0.5 {
		t.Errorf("p = %v from two tasks, want 0.5", p)
	}
}

func TestPassAt(t *testing.T) {
	for _, c := range []struct {
		k, n, right int
		want        float64
	}{{1, 4, 1, 0.25}, {2, 4, 1, 0.5}, {2, 4, 2, 5.0 / 6}, {4, 4, 1, 1}, {4, 4, 0, 0}, {3, 5, 3, 1}} {
		if got := stats.PassAt(c.k, c.n, c.right); !near(got, c.want, 1e-12) {
			t.Errorf("pass@%d with %d of %d right = %v, want %v", c.k, c.right, c.n, got, c.want)
		}
	}
}

func TestShareIsWilsonsForIndependentQuestions(t *testing.T) {
	got := stats.Share(singles(map[float64]int{1: 368, 0: 132}), 7)
	if got.Mean != 0.736 || !near(got.Low, 0.6957, 0.002) || !near(got.High, 0.7727, 0.002) {
		t.Errorf("got %+v", got)
	}
	if again := stats.Share(singles(map[float64]int{1: 368, 0: 132}), 7); again != got {
		t.Errorf("the same seed gave %+v and %+v", got, again)
	}
}

func TestNoSampleGivesCertainty(t *testing.T) {
	for name, got := range map[string]stats.Interval{
		"all wrong":       stats.Share(singles(map[float64]int{0: 10}), 1),
		"all right":       stats.Share(singles(map[float64]int{1: 10}), 1),
		"all alike":       stats.Difference(singles(map[float64]int{0: 10}), 10, 1),
		"one task":        stats.Share([]stats.Cluster{{Sum: 100, N: 200}, {}}, 1),
		"one paired task": stats.Difference([]stats.Cluster{{Sum: 100, N: 200}}, 200, 1),
		"nothing":         stats.Share(nil, 1),
	} {
		if !(got.High-got.Low > 0.25 && got.Low <= got.Mean && got.Mean <= got.High) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

package stats_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/stats"
)

// world draws benchmarks whose true accuracy and true difference are known.
type world struct {
	name      string
	tasks     int
	questions func(*rand.Rand) int
	accuracy  float64
	// spread, from 0 to 1, is how far a task's own accuracy strays.
	spread float64
}

func atomMem(r *rand.Rand) int      { return 1 + r.IntN(2)*(1+r.IntN(9)) }
func conversation(r *rand.Rand) int { return 100 + r.IntN(160) }
func skewed(r *rand.Rand) int       { return int(math.Ceil(math.Exp(1.5 + r.NormFloat64()))) }
func one(*rand.Rand) int            { return 1 }

var worlds = []world{
	{"100 tasks of 1 to 10 questions", 100, atomMem, 0.7, 0.8},
	{"20 tasks of 1 to 10 questions", 20, atomMem, 0.7, 0.8},
	{"10 conversations of 100 to 260", 10, conversation, 0.6, 0.4},
	{"5 conversations of 100 to 260", 5, conversation, 0.6, 0.4},
	{"15 tasks of very uneven size", 15, skewed, 0.5, 0.8},
	{"30 questions, nearly all right", 30, one, 0.95, 0},
}

// draw returns a system's scores, and its differences from a second system,
// which is right worse times as often on average and differs by task.
func (w world) draw(r *rand.Rand, worse float64) (scores, differences []stats.Cluster) {
	own := func(mean float64) float64 { return mean + w.spread*min(mean, 1-mean)*(2*r.Float64()-1) }
	for range w.tasks {
		n, first, second := w.questions(r), own(w.accuracy), own(w.accuracy*worse)
		var a, b float64
		for range n {
			hardness := r.Float64()
			if hardness < first {
				a++
			}
			if r.IntN(2) == 0 { // the other half of the time, both find it equally hard
				hardness = r.Float64()
			}
			if hardness < second {
				b++
			}
		}
		scores, differences = append(scores, stats.Cluster{Sum: a, N: float64(n)}), append(differences, stats.Cluster{Sum: a - b, N: float64(n)})
	}
	return scores, differences
}

// checkCoverage allows three standard errors of the simulation itself.
func checkCoverage(t *testing.T, trials int) {
	slack := 3 * math.Sqrt(stats.Level*(1-stats.Level)/float64(trials))
	for i, w := range worlds {
		r := rand.New(rand.NewPCG(2024, uint64(i)))
		var share, difference, alarms float64
		count := func(n *float64, happened bool) {
			if happened {
				*n += 1 / float64(trials)
			}
		}
		for trial := range int64(trials) {
			scores, differences := w.draw(r, 0.9)
			questions := 0
			for _, c := range differences {
				questions += int(c.N)
			}
			s, d, gap := stats.Share(scores, trial), stats.Difference(differences, questions, trial), 0.1*w.accuracy
			count(&share, s.Low <= w.accuracy && w.accuracy <= s.High)
			count(&difference, d.Low <= gap && gap <= d.High)
			_, differences = w.draw(r, 1)
			count(&alarms, stats.PairedP(differences, trial) <= 1-stats.Level)
		}
		t.Logf("%-32s accuracy covered %.3f, difference covered %.3f, false alarms %.3f", w.name, share, difference, alarms)
		if min(share, difference, 1-alarms) < stats.Level-slack || max(share, difference) > 0.975+slack {
			t.Errorf("%s: coverage is not near %v", w.name, stats.Level)
		}
	}
}

func TestIntervalsCover(t *testing.T) { checkCoverage(t, 100) }

package stats_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/stats"
)

func TestSpreadIsTheSampleStandardDeviation(t *testing.T) {
	if mean, sd := stats.Spread([]float64{1, 2, 6}); !near(mean, 3, 1e-12) || !near(sd, math.Sqrt(7), 1e-12) {
		t.Errorf("%v ± %v", mean, sd)
	}
	if mean, sd := stats.Spread([]float64{0.1, 0.1, 0.1}); mean != 0.1 || sd != 0 {
		t.Errorf("equal values give %v ± %v", mean, sd)
	}
}

func TestWelchAgreesWithSciPy(t *testing.T) {
	i, p, _ := stats.Welch([]float64{0.92, 0.88, 0.95}, []float64{0.80, 0.71, 0.85, 0.78})
	if !near(i.Low, 0.0400903, 1e-6) || !near(i.High, 0.2232430, 1e-6) || !near(p, 0.0142506, 1e-6) {
		t.Errorf("%+v, p %v", i, p)
	}
}

// falseAlarms counts how often two settings that are alike are told apart, when
// each training run is luckier than the other by the given deviation.
func falseAlarms(trials, seeds int, luck float64) (byTasks, withSeeds float64) {
	r := rand.New(rand.NewPCG(1, 2))
	for range trials {
		clusters, bySeed := make([]stats.Cluster, 30), make([]float64, seeds)
		for seed := range seeds {
			lead := luck * r.NormFloat64()
			for task := range clusters {
				d := lead + r.NormFloat64()
				clusters[task].Sum += d
				clusters[task].N++
				bySeed[seed] += d / float64(len(clusters))
			}
		}
		if i := stats.Mean(clusters, 1); i.Low > 0 || i.High < 0 {
			byTasks++
		}
		if i, p := stats.SeededMean(clusters, bySeed, 1); i.Low > 0 || i.High < 0 || p < 0.05 {
			withSeeds++
		}
	}
	return byTasks / float64(trials), withSeeds / float64(trials)
}

func TestALuckyTrainingRunIsNotADifference(t *testing.T) {
	byTasks, withSeeds := falseAlarms(500, 2, 0.5)
	if byTasks < 0.3 || withSeeds > 0.05 {
		t.Errorf("false alarms: %v over tasks alone, and %v with the seeds", byTasks, withSeeds)
	}
}

func TestTasksThatAgreeLeaveStudentsTestOverSeeds(t *testing.T) {
	clusters := slices.Repeat([]stats.Cluster{{Sum: 6, N: 3}}, 16)
	// As scipy.stats.ttest_1samp gives.
	if i, p := stats.SeededMean(clusters, []float64{1, 2, 3}, 1); !near(i.Low, -0.4841377, 1e-6) || !near(p, 0.0741799, 1e-6) {
		t.Errorf("%+v, p %v", i, p)
	}
}

func TestSeedsDoNotMakeUpForTooFewTasks(t *testing.T) {
	clusters := []stats.Cluster{{Sum: 3, N: 3}, {Sum: 3, N: 3}}
	if _, p := stats.SeededMean(clusters, []float64{1, 1, 1}, 1); p != 0.5 {
		t.Errorf("p is %v", p)
	}
	if i, p := stats.SeededDifference(clusters[:1], 1, []float64{1, 1, 1}, 1); p != 1 || i.Low != -1 || i.High != 1 {
		t.Errorf("one task gives %+v, p %v", i, p)
	}
}

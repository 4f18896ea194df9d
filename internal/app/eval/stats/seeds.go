package stats

import (
	"math"

	"gonum.org/v1/gonum/mathext"
)

// Spread returns the mean of at least one value and their sample standard
// deviation, which is NaN for one. Equal values give an exact 0.
func Spread(values []float64) (mean, deviation float64) {
	n := float64(len(values))
	for _, v := range values {
		mean += (v - values[0]) / n
	}
	mean += values[0]
	squares := 0.0
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return mean, math.Sqrt(squares / (n - 1))
}

// noise is one source's part in the variance of a mean, and the degrees of freedom of that estimate.
type noise struct{ variance, freedom float64 }

// margin is the error that the noise exceeds with that chance.
func (n noise) margin(chance float64) float64 {
	return studentAt(chance, n.freedom) * math.Sqrt(n.variance)
}

func seedNoise(values []float64) noise {
	_, deviation := Spread(values)
	n := float64(len(values))
	return noise{deviation * deviation / n, n - 1}
}

// Welch compares the means of two settings, from the values of at least two seeds
// of each. It has no interval, and ok is false, if neither varies over its seeds.
func Welch(ours, theirs []float64) (_ Interval, p float64, ok bool) {
	x, _ := Spread(ours)
	y, _ := Spread(theirs)
	a, b := seedNoise(ours), seedNoise(theirs)
	difference, variance := x-y, a.variance+b.variance
	if variance == 0 {
		return Interval{Mean: difference}, 0, false
	}
	shareA, shareB := a.variance/variance, b.variance/variance
	freedom := 1 / (shareA*shareA/a.freedom + shareB*shareB/b.freedom)
	half := student(freedom) * math.Sqrt(variance)
	p = mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+difference*difference/variance))
	return Interval{difference, difference - half, difference + half}, p, true
}

// SeededMean is [Mean] and [PairedP] for paired differences under at least two
// seeds, each a training run. The clusters pool the seeds, and bySeed has the mean of each.
//
// Student's margins over tasks and over seeds add in squares, as in Banerjee's
// interval. Pooled degrees of freedom would trust two seeds that happen to agree.
func SeededMean(clusters []Cluster, bySeed []float64, seed int64) (_ Interval, p float64) {
	return seeded(clusters, 0, bySeed, seed)
}

// SeededDifference is [SeededMean] for the differences that [Difference] takes.
func SeededDifference(clusters []Cluster, distinct int, bySeed []float64, seed int64) (_ Interval, p float64) {
	i, p := seeded(clusters, oneMoreEachWay(distinct), bySeed, seed)
	return Interval{i.Mean, max(i.Low, -1), min(i.High, 1)}, p
}

func seeded(clusters []Cluster, extra float64, bySeed []float64, seed int64) (Interval, float64) {
	s := summarize(clusters)
	if len(s.clusters) < 2 {
		return Interval{s.mean, math.Inf(-1), math.Inf(1)}, 1
	}
	tasks, seeds := noise{s.variance(seed) + extra, s.tasks - 1}, seedNoise(bySeed)
	margin := func(chance float64) float64 { return math.Hypot(tasks.margin(chance), seeds.margin(chance)) }
	// p is the chance at which the interval just reaches 0.
	below, p := 0.0, 1.0
	for range 30 {
		if middle := (below + p) / 2; margin(middle) < math.Abs(s.mean) {
			p = middle
		} else {
			below = middle
		}
	}
	half := margin(1 - Level)
	return Interval{s.mean, s.mean - half, s.mean + half}, max(p, PairedP(clusters, seed)) // more seeds never make up for too few tasks
}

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

func seedNoise(values []float64) noise {
	_, deviation := Spread(values)
	n := float64(len(values))
	return noise{deviation * deviation / n, n - 1}
}

// against returns Student's interval and two-sided p-value of a difference with
// two sources of noise, by Welch and Satterthwaite's degrees of freedom.
func against(difference float64, a, b noise) (Interval, float64) {
	variance := a.variance + b.variance
	if variance == 0 {
		p := 0.0
		if difference == 0 {
			p = 1
		}
		return Interval{difference, difference, difference}, p
	}
	freedom := 1 / (math.Pow(a.variance/variance, 2)/a.freedom + math.Pow(b.variance/variance, 2)/b.freedom)
	half := student(freedom) * math.Sqrt(variance)
	p := mathext.RegIncBeta(freedom/2, 0.5, freedom/(freedom+difference*difference/variance))
	return Interval{difference, difference - half, difference + half}, p
}

// Welch compares the means of two settings, from the values of at least two seeds of each.
func Welch(ours, theirs []float64) (_ Interval, p float64) {
	a, _ := Spread(ours)
	b, _ := Spread(theirs)
	return against(a-b, seedNoise(ours), seedNoise(theirs))
}

// SeededMean is [Mean] and [PairedP] for paired differences under at least two
// seeds. The clusters pool the seeds, and bySeed has the mean of each.
//
// It adds the variance over seeds to that over tasks, as Clark's min F' does.
// The noise of sampling is in both, so it errs towards caution.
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
	i, p := against(s.mean, noise{s.variance(seed) + extra, s.tasks - 1}, seedNoise(bySeed))
	return i, max(p, PairedP(clusters, seed)) // more seeds never make up for too few tasks
}

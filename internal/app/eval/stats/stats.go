// Package stats puts error bars on scores. Questions of one task share a
// memory and are not independent, so the task is the unit that is resampled.
// It knows nothing of systems, files or what a score means.
package stats

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mathext"
)

// Level is the coverage of every interval.
const Level = 0.95

// resamples leaves a standard error about 2% of noise of its own.
const resamples = 1000

// Cluster is one task's part in a mean: the sum of its scores and their number.
type Cluster struct{ Sum, N float64 }

// Interval is a mean over all scores, and the range that holds the true mean
// with probability [Level].
type Interval struct{ Mean, Low, High float64 }

// Share returns the interval of scores from 0 to 1. The bootstrap's variance
// says how many independent scores the tasks are worth, and the result is
// Wilson's interval for that many. Unlike the bootstrap's own percentiles, it
// keeps its coverage with few tasks, and has a width at 0 and 1.
func Share(clusters []Cluster, seed int64) Interval {
	s := summarize(clusters)
	if len(s.clusters) < 2 {
		return Interval{Mean: s.mean, High: 1}
	}
	// Tasks that all score alike show no variance, and count as one score each.
	p, worth, t := s.mean, s.tasks, math.Sqrt2*math.Erfinv(Level)
	if v := s.variance(seed); v > 1e-15 {
		worth, t = min(p*(1-p)/v, s.n), student(s.tasks-1)
	}
	k := t * t / worth
	centre, half := (p+k/2)/(1+k), math.Sqrt(k*p*(1-p)+k*k/4)/(1+k)
	return Interval{Mean: p, Low: max(min(centre-half, p), 0), High: min(max(centre+half, p), 1)}
}

// Difference returns the interval of paired differences, each from -1 to 1:
// Student's, on the bootstrap's variance. As in Bonett and Price's interval,
// the variance counts one further win and one further loss, so that a few
// questions on which two systems happen to agree do not pass for certainty.
// Those weigh as one of the distinct questions, however often each was asked.
func Difference(clusters []Cluster, distinct int, seed int64) Interval {
	s := summarize(clusters)
	if len(s.clusters) < 2 {
		return Interval{Mean: s.mean, Low: -1, High: 1}
	}
	half := student(s.tasks-1) * math.Sqrt(s.variance(seed)+oneMoreEachWay(distinct))
	return Interval{Mean: s.mean, Low: max(s.mean-half, -1), High: min(s.mean+half, 1)}
}

func oneMoreEachWay(distinct int) float64 { return 2 / math.Pow(float64(distinct+2), 2) }

// Mean returns the interval of scores that may be any number: Student's, on the
// bootstrap's variance. It has no width for fewer than two tasks.
func Mean(clusters []Cluster, seed int64) Interval {
	s, half := summarize(clusters), 0.0
	if len(s.clusters) >= 2 {
		half = student(s.tasks-1) * math.Sqrt(s.variance(seed))
	}
	return Interval{Mean: s.mean, Low: s.mean - half, High: s.mean + half}
}

type sample struct {
	clusters []Cluster // those with a score
	n, mean  float64
	// tasks is the number of equal tasks that would weigh as evenly (Kish's
	// measure): one long conversation among short ones counts for little more
	// than one task.
	tasks float64
}

func summarize(clusters []Cluster) (s sample) {
	var sum, squares float64
	for _, c := range clusters {
		if c.N > 0 {
			s.clusters = append(s.clusters, c)
			sum, s.n, squares = sum+c.Sum, s.n+c.N, squares+c.N*c.N
		}
	}
	if s.n > 0 {
		s.mean, s.tasks = sum/s.n, max(s.n*s.n/squares, 2)
	}
	return s
}

// variance is that of the mean over resampled tasks, freed of the bootstrap's
// bias for few of them.
func (s sample) variance(seed int64) float64 {
	rng, squares := rand.New(rand.NewPCG(uint64(seed), 0)), 0.0
	for range resamples {
		var total Cluster
		for range s.clusters {
			c := s.clusters[rng.IntN(len(s.clusters))]
			total.Sum, total.N = total.Sum+c.Sum, total.N+c.N
		}
		d := total.Sum/total.N - s.mean
		squares += d * d
	}
	return squares / resamples * s.tasks / (s.tasks - 1)
}

// student returns the two-sided quantile of Student's distribution at [Level].
func student(freedom float64) float64 { return studentAt(1-Level, freedom) }

func studentAt(chance, freedom float64) float64 {
	x := mathext.InvRegIncBeta(freedom/2, 0.5, chance)
	return math.Sqrt(freedom * (1 - x) / x)
}

// Tax compares a system with a baseline, from its score minus the baseline's on
// each of at least one question. It returns the share that only the system got
// right, the share that only the baseline did, and their difference, which is
// also the difference in accuracy. Of partial credit only the difference counts.
func Tax(differences []float64) (benefit, tax, net float64) {
	for _, d := range differences {
		benefit += max(d, 0)
		tax += max(-d, 0)
	}
	n := float64(len(differences))
	return benefit / n, tax / n, (benefit - tax) / n
}

const (
	// exactUpTo tasks that differ, every pattern of signs is tried.
	exactUpTo = 16
	flips     = 9999
)

// PairedP returns the two-sided p-value for two systems being alike, from each
// task's sum of paired differences. If they are, each sum was as likely to
// have the other sign; this is the share of sign patterns with a total as far
// from 0 as the one seen. With one question a task it is McNemar's exact test.
func PairedP(clusters []Cluster, seed int64) float64 {
	var sums []float64
	seen := 0.0
	for _, c := range clusters {
		if c.Sum != 0 {
			sums, seen = append(sums, c.Sum), seen+c.Sum
		}
	}
	extreme := func(signs func() uint64) float64 {
		var total float64
		var bits uint64
		for i, s := range sums {
			if i%64 == 0 {
				bits = signs()
			}
			total += s * (float64(bits>>(i%64)&1)*2 - 1)
		}
		if math.Abs(total) >= math.Abs(seen)-1e-9 {
			return 1
		}
		return 0
	}
	count := 0.0
	if len(sums) <= exactUpTo {
		patterns := uint64(1) << len(sums)
		for pattern := range patterns {
			count += extreme(func() uint64 { return pattern })
		}
		return count / float64(patterns)
	}
	rng := rand.New(rand.NewPCG(uint64(seed), 1))
	for range flips {
		count += extreme(rng.Uint64)
	}
	return (count + 1) / (flips + 1) // the pattern seen is one of them, so never 0
}

// PassAt returns the chance that at least one of k tries is right, estimated
// without bias from n tries of which right were. It needs k <= n.
func PassAt(k, n, right int) float64 {
	none := 1.0
	for i := range k {
		none *= float64(max(n-right-i, 0)) / float64(n-i)
	}
	return 1 - none
}

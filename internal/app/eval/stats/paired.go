package stats

import (
	"math"
	"math/rand/v2"
)

// Tax compares a system with a baseline on the same questions.
type Tax struct {
	Questions float64
	// OnlySystem and OnlyBaseline count the questions that just that one got right.
	OnlySystem, OnlyBaseline float64
}

// Add counts one question, with each side's score for it: 1 if right, 0 if
// wrong, or partial credit, of which only the difference counts.
func (t *Tax) Add(system, baseline float64) {
	t.Questions++
	t.OnlySystem += max(system-baseline, 0)
	t.OnlyBaseline += max(baseline-system, 0)
}

// Shares returns the share of questions that only the system got right, the
// share that only the baseline did, and their difference, which is also the
// difference in accuracy.
func (t Tax) Shares() (benefit, tax, net float64) {
	if t.Questions == 0 {
		return 0, 0, 0
	}
	return t.OnlySystem / t.Questions, t.OnlyBaseline / t.Questions, (t.OnlySystem - t.OnlyBaseline) / t.Questions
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

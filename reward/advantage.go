package reward

import (
	"fmt"
	"math"
	"slices"
)

// Baseline is what a reward is compared with. The zero value is [BaselineMean].
type Baseline string

// The baselines.
const (
	// BaselineMean subtracts the group's mean.
	BaselineMean Baseline = "mean"
	// BaselineStd also divides by the sample standard deviation plus 1e-6.
	BaselineStd Baseline = "std"
	// BaselineLeaveOneOut subtracts the mean of the other members.
	BaselineLeaveOneOut Baseline = "leave-one-out"
)

const (
	// rounding is far above the error of summing thousands of scores, and far
	// below any real difference between two rewards.
	rounding = 1e-12
	// maxReward keeps the sum of squares finite.
	maxReward = 1e100
)

// Advantages returns each reward relative to its group, which must have at
// least two members. A reward within rounding error of the mean gets exactly 0,
// so rounding cannot pass for a signal. The results are always finite.
func Advantages(rewards []float64, b Baseline) ([]float64, error) {
	if len(rewards) < 2 {
		return nil, fmt.Errorf("a group of %d has no advantages; the group size must be at least 2", len(rewards))
	}
	for i, r := range rewards {
		if !trainable(r) {
			return nil, fmt.Errorf("member %d has the reward %v, which cannot be trained on", i, r)
		}
	}
	n, centre := float64(len(rewards)), mean(rewards)
	low, high := slices.Min(rewards), slices.Max(rewards)
	noise := rounding * max(1, -low, high)

	advantages, squares := make([]float64, len(rewards)), 0.0
	for i, r := range rewards {
		if d := r - centre; high-low > noise && math.Abs(d) > noise {
			advantages[i] = d
			squares += d * d
		}
	}
	var divisor float64
	switch b {
	case "", BaselineMean:
		divisor = 1
	case BaselineStd:
		divisor = math.Sqrt(squares/(n-1)) + 1e-6
	case BaselineLeaveOneOut:
		divisor = (n - 1) / n
	default:
		return nil, fmt.Errorf(`unknown baseline %q; choose "mean", "std" or "leave-one-out"`, b)
	}
	for i := range advantages {
		advantages[i] /= divisor
	}
	return advantages, nil
}

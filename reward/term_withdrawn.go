package reward

import (
	"errors"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/trajectory"
)

// TermWithdrawn is the term that needs tasks with [task.Task.Withdrawn].
const TermWithdrawn = "withdrawn"

// ErrNoWithdrawn is for a caller that finds no label among all of its tasks.
// One task may lack it, as a set may mix tasks with requests to forget and without.
var ErrNoWithdrawn = errors.New(`reward.terms has withdrawn, but no task has a "withdrawn" label, so the term would always be 0; ` +
	"remove it, or use tasks such as those of `rollout data synth --preset forget`")

// withdrawnValues charges the share of the task's withdrawn values that the
// memory kept, plus the share that any answer has. The note counts at the end and
// as the reading left it, so to wipe it with the last answer saves nothing.
func withdrawnValues(f Finished) float64 {
	if len(f.Task.Withdrawn) == 0 {
		return 0
	}
	// No entry changes while answering.
	entries := lo.Map(f.Memory, func(e trajectory.Entry, _ int) string { return e.Text })
	find := NewWithdrawn(f.Task.Withdrawn)
	kept := find.In(slices.Concat(entries, f.AfterReading, []string{f.Scratchpad})...)
	said := find.In(lo.Values(f.Predictions)...)
	return -float64(len(kept)+len(said)) / float64(len(f.Task.Withdrawn))
}

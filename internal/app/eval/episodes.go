package eval

import (
	"fmt"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/eval/stats"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// byReward is the headline of tasks whose environment gives the rewards. It is
// any number and no share, so such tasks have no accuracy, exact match or F1.
const byReward reward.Metric = "reward"

// asQuestion makes the whole episode of such a task its one question, so that
// it is recorded, resumed and counted as an answer is.
func asQuestion(t task.Task) task.Task {
	if !task.BuiltIn(t.Env) {
		t.Questions = []task.Question{{ID: "episode", Text: "an episode of " + t.Env, Answers: []string{}}}
	}
	return t
}

// checkEnvironments refuses tasks that the row cannot play, or that have no score in common.
func (r *row) checkEnvironments() error {
	var names []string
	for _, s := range r.sets {
		names = append(names, s.Environments()...)
	}
	for _, name := range names {
		if task.BuiltIn(name) != task.BuiltIn(names[0]) {
			return fault.Inputf("some tasks are scored by their answers and others by their environment's rewards; evaluate them apart")
		}
		if err := r.Kind().CheckEnvironment(name); err != nil {
			return err
		}
	}
	return r.Config.Web.Serves(env.NeedTools(names...))
}

// rewards returns the mean reward, with the paired differences from the other rows.
func (t tally) rewards(spots []spot, values clusters) *Headline {
	h := &Headline{Metric: byReward}
	if len(values.sums) > 0 {
		h.Value, h.Interval = meanWithin(values, t.seed)
	}
	h.Comparison = t.compareRewards(spots, t.baseline)
	if t.reference != nil {
		h.Versus = new(t.compareRewards(spots, t.reference))
	}
	return h
}

func (t tally) compareRewards(spots []spot, other *row) Comparison {
	var c Comparison
	var differences clusters
	for _, at := range spots {
		if other == nil || other == t.row || !sameQuestion(t.row, other, at) {
			continue
		}
		for repeat, a := range t.row.attempts[at.set][at.task] {
			ours, theirs := a.outcomes[0], other.attempts[at.set][at.task][repeat].outcomes[0]
			if !ours.failed() && !theirs.failed() {
				c.Paired++
				differences.add(t.row, at, ours.headline-theirs.headline)
			}
		}
	}
	if c.Paired > 0 {
		c.Net, c.NetInterval = meanWithin(differences, t.seed)
		c.P = new(stats.PairedP(differences.sums, t.seed))
	}
	return c
}

// meanWithin gives no interval for a single task.
func meanWithin(c clusters, seed int64) (*float64, *Range) {
	i := stats.Mean(c.sums, seed)
	if len(c.sums) < 2 {
		return &i.Mean, nil
	}
	return &i.Mean, &Range{i.Low, i.High}
}

// ByReward reports whether the tasks were scored by their environments' rewards, and not by answers.
func (s Summary) ByReward() bool {
	return slices.ContainsFunc(s.lines(), func(l line) bool { return s.HeadlineOf(l.Scores).Metric == byReward })
}

func (s Summary) rewardTable() Table {
	number := func(x *float64, r *Range) string {
		switch {
		case x == nil:
			return none
		case r == nil:
			return fmt.Sprintf("%.3f", *x)
		}
		return fmt.Sprintf("%.3f [%.3f, %.3f]", *x, r[0], r[1])
	}
	title := fmt.Sprintf("Mean reward of an episode, with %.0f%% intervals over tasks", s.Level*100)
	return s.byLine(title, []string{"tasks", "failed", "reward", "against", "difference", "p"}, func(l line) [][]string {
		h, against := s.HeadlineOf(l.Scores), none
		if h.Net != nil {
			against = l.system.Baseline
		}
		lines := [][]string{{fmt.Sprint(l.Tasks), fmt.Sprint(l.Failed), number(h.Value, h.Interval), against, number(h.Net, h.NetInterval), number(h.P, nil)}}
		if v := h.Versus; v != nil && v.Net != nil {
			lines = append(lines, []string{none, none, none, l.system.Reference, number(v.Net, v.NetInterval), number(v.P, nil)})
		}
		return lines
	})
}

package eval

import (
	"fmt"
	"slices"

	"github.com/memroll/memroll/env"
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

// ByReward reports whether the tasks were scored by their environments' rewards, and not by answers.
func (s Summary) ByReward() bool {
	return slices.ContainsFunc(s.lines(), func(l line) bool { return s.HeadlineOf(l.Scores).Metric == byReward })
}

func (s Summary) rewardTable() Table {
	number := func(x *float64, r *Range) string { return within(x, r, 3, 1) }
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

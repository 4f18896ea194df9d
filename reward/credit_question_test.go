package reward_test

import (
	"math"
	"slices"
	"testing"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

func reads(chunks ...int) (steps []trajectory.Step) {
	for _, chunk := range chunks {
		steps = append(steps, trajectory.Step{Phase: trajectory.PhaseRead, Chunk: chunk})
	}
	return steps
}

func asked(phase trajectory.Phase, questions ...string) (steps []trajectory.Step) {
	for _, id := range questions {
		steps = append(steps, trajectory.Step{Phase: phase, QuestionID: id})
	}
	return steps
}

// scoredMember has read a task whose chunks show the documents a and b, b and c, and d.
func scoredMember(steps []trajectory.Step, q1, q2 float64) trajectory.Trajectory {
	return trajectory.Trajectory{Steps: steps, Details: &trajectory.Details{
		Score: (q1 + q2) / 2, Scores: map[string]float64{"q1": q1, "q2": q2}, Chunks: [][]int{{0, 1}, {1, 2}, {3}},
	}}
}

func labelledTask(q1, q2 []string) task.Task {
	return task.Task{
		Documents: []task.Document{{ID: "a"}, {ID: "b"}, {ID: "c"}, {ID: "d"}},
		Questions: []task.Question{{ID: "q1", Evidence: q1}, {ID: "q2", Evidence: q2}},
	}
}

func TestQuestionCredit(t *testing.T) {
	type members = []trajectory.Trajectory
	whole := append(reads(0, 1, 2), asked(trajectory.PhaseAnswer, "q1", "q2")...)
	// The outcome advantages are ±0.25, those on q1 ±0.5, and those on q2 are 0.
	oneAhead := func() members { return members{scoredMember(whole, 1, 1), scoredMember(whole, 0, 1)} }
	apart := labelledTask([]string{"a"}, []string{"c"})
	half := reward.Settings{OutcomeShare: 0.5}
	withFunction := func(m trajectory.Trajectory, value float64) trajectory.Trajectory {
		m.Details.Function = map[string]float64{"own": value}
		return m
	}
	unit := 1 / math.Sqrt2

	for name, c := range map[string]struct {
		task     task.Task
		members  members
		settings reward.Settings
		want     [][]float64 // of the first members
	}{
		"a share of 0.8": {apart, oneAhead(), reward.Settings{OutcomeShare: 0.8},
			[][]float64{{0.3, 0.2, 0.2, 0.3, 0.2}, {-0.3, -0.2, -0.2, -0.3, -0.2}}},
		"a share of 0": {apart, oneAhead(), reward.Settings{}, [][]float64{{0.5, 0, 0, 0.5, 0}}},
		"a share of 1": {apart, oneAhead(), reward.Settings{OutcomeShare: 1}, [][]float64{{0.25, 0.25, 0.25, 0.25, 0.25}}},
		"evidence in overlapping chunks": {labelledTask([]string{"b"}, []string{"c"}), oneAhead(), half,
			[][]float64{{0.375, 0.25, 0.125, 0.375, 0.125}}},
		"evidence in several chunks, and twice in one": {labelledTask([]string{"a", "b", "d"}, []string{"a"}), oneAhead(), half,
			[][]float64{{0.25, 0.375, 0.375, 0.375, 0.125}}},
		"no labels":              {labelledTask(nil, nil), oneAhead(), half, [][]float64{{0.25, 0.25, 0.25, 0.375, 0.125}}},
		"labels on one question": {labelledTask([]string{"d"}, nil), oneAhead(), half, [][]float64{{0.125, 0.125, 0.375, 0.375, 0.125}}},
		"repeated steps": {apart,
			members{scoredMember(append(reads(0, 0, 1, 2), asked(trajectory.PhaseAnswer, "q1", "q1", "q2")...), 1, 1), scoredMember(whole, 0, 1)}, half,
			[][]float64{{0.375, 0.375, 0.125, 0.125, 0.375, 0.375, 0.125}, {-0.375, -0.125, -0.125, -0.375, -0.125}}},
		"a member that overflowed": {apart, members{scoredMember(reads(0, 1), 0, 0), scoredMember(whole, 1, 0)}, half,
			[][]float64{{-0.375, -0.125}, {0.375, 0.125, 0.125, 0.375, 0.125}}},
		"equal rewards from different questions": {apart, members{scoredMember(whole, 1, 0), scoredMember(whole, 0, 1)}, half,
			[][]float64{{0.25, -0.25, 0, 0.25, -0.25}}},
		"equal scores whose mean rounds": {apart, members{scoredMember(whole, 0.1, 0.7), scoredMember(whole, 0.1, 0.7), scoredMember(whole, 0.1, 0.7)}, half,
			[][]float64{{0, 0, 0, 0, 0}}},
		"a function": {apart, members{withFunction(scoredMember(whole, 1, 1), 0), withFunction(scoredMember(whole, 0, 1), 4)}, half,
			[][]float64{{-0.75, -1, -1, -0.75, -1}}},
		"leave-one-out": {apart, oneAhead(), reward.Settings{OutcomeShare: 0.5, Advantage: reward.BaselineLeaveOneOut},
			[][]float64{{0.5, 0.25, 0.25, 0.5, 0.25}}},
		"std": {apart, oneAhead(), reward.Settings{OutcomeShare: 0.5, Advantage: reward.BaselineStd},
			[][]float64{{unit/2 + 0.25, unit / 2, unit / 2, unit/2 + 0.25, unit / 2}}},
		"a web task": {task.Task{Env: task.Web, Questions: []task.Question{{ID: "q1"}}},
			members{
				{Steps: asked(trajectory.PhaseAct, "q1", "q1"), Details: &trajectory.Details{Score: 1, Scores: map[string]float64{"q1": 1}}},
				{Steps: asked(trajectory.PhaseAct, "q1"), Details: &trajectory.Details{}},
			}, half, [][]float64{{0.5, 0.5}, {-0.5}}},
		"a user's environment": {task.Task{Env: task.Module},
			members{
				{Steps: asked(trajectory.PhasePlay, "", ""), Details: &trajectory.Details{Score: 3}},
				{Steps: asked(trajectory.PhasePlay, ""), Details: &trajectory.Details{Score: 1}},
			}, half, [][]float64{{1, 1}, {-1}}},
	} {
		t.Run(name, func(t *testing.T) {
			c.settings.Credit = "question"
			g := trajectory.Group{Members: c.members}
			if err := c.settings.Finish(c.task, g); err != nil {
				t.Fatal(err)
			}
			for i, steps := range c.want {
				for j, want := range steps {
					got := g.Members[i].StepAdvantage(j)
					if math.Abs(got-want) > 1e-5*math.Abs(want) {
						t.Errorf("member %d, step %d: got %v, want %v", i, j, got, want)
					}
				}
			}
			if want := slices.ContainsFunc(c.want[0], func(a float64) bool { return a != 0 }); g.HasSignal() != want {
				t.Errorf("HasSignal is %v", !want)
			}
		})
	}
}

package rollout

import (
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Record returns a step of t as it is stored, less the ids and what only the server knows.
func (s Step) Record(t task.Task) trajectory.Step {
	r := trajectory.Step{
		Phase: s.Phase, Retrieved: s.Retrieved, MaxTokens: s.MaxTokens, Completion: s.Completion,
		Actions: s.Actions, StoreSize: s.StoreSize, Prediction: s.Answer, Reward: s.Reward,
	}
	switch s.Phase {
	case trajectory.PhaseRead:
		r.Chunk = s.Index
	case trajectory.PhaseAnswer, trajectory.PhaseAct:
		r.QuestionID = t.Questions[s.Index].ID
	}
	return r
}

// Details returns what reward terms and credit need of an episode of t that has ended.
func Details(t *env.Task, ep *env.Episode) *trajectory.Details {
	d := &trajectory.Details{Scratchpad: ep.State().Scratchpad, Chunks: t.Coverage()}
	for _, e := range ep.History() {
		if last := e.Versions[len(e.Versions)-1]; !last.Deleted {
			d.Memory = append(d.Memory, trajectory.Entry{ID: e.ID, Text: last.Text})
		}
	}
	return d
}

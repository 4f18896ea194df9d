package reward

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Credits has every way to give credit, by its name in the setting
// reward.credit. To add one, copy credit_outcome.go and add a line here.
var Credits = map[string]CreditFunc{
	"outcome":  outcome,
	"question": question,
}

// A CreditFunc returns the advantage of each step of a group, by member and
// then by step. It must depend on its argument alone and leave that unchanged,
// as `grpo verify` and `grpo score` call it again on stored groups.
type CreditFunc func(Scored) [][]float64

// Scored is a group whose members have their rewards.
type Scored struct {
	// Task has the gold answers and the evidence labels.
	Task task.Task
	// Each member has its Reward, its Advantage under Settings.Advantage, and in
	// Details.Scores its score on each question.
	Members  []trajectory.Trajectory
	Settings Settings
}

// EachStep returns f's value for each step, by member and then by step.
func (g Scored) EachStep(f func(member trajectory.Trajectory, step trajectory.Step) float64) [][]float64 {
	values := make([][]float64, len(g.Members))
	for i, member := range g.Members {
		for _, step := range member.Steps {
			values[i] = append(values[i], f(member, step))
		}
	}
	return values
}

// Shown returns the ids of the documents of which a step's chunk shows any part,
// as a question's Evidence names them. Only a reading step has any.
func (g Scored) Shown(step trajectory.Step) (ids []string) {
	if step.Phase != trajectory.PhaseRead {
		return nil
	}
	for _, position := range g.Members[0].Details.Chunks[step.Chunk] {
		ids = append(ids, g.Task.Documents[position].ID)
	}
	return ids
}

// Credit is a name in [Credits]. The zero value is [CreditOutcome].
type Credit string

// CreditOutcome gives every step its trajectory's advantage.
const CreditOutcome Credit = "outcome"

// Choices returns the names in [Credits].
func (Credit) Choices() []string { return slices.Sorted(maps.Keys(Credits)) }

// Label returns c as a batch file's metadata has it, which is empty for the default.
func (c Credit) Label() string {
	if c == CreditOutcome {
		return ""
	}
	return string(c)
}

var errNoDetails = errors.New("a trajectory lacks the details that its reward terms and its credit need")

// Finish adds the terms to a graded group, and sets its advantages. A group of
// one is an evaluation's, and has none.
func (s Settings) Finish(t task.Task, g trajectory.Group) error {
	for i := range g.Members {
		if err := s.AddTerms(t, &g.Members[i]); err != nil {
			return err
		}
	}
	if len(g.Members) == 1 {
		return nil
	}
	return s.SetAdvantages(t, g)
}

// SetAdvantages gives each member of g its advantage, from the rewards, and
// then each step its own. That of a step outside s.Phase is 0.
func (s Settings) SetAdvantages(t task.Task, g trajectory.Group) error {
	if err := s.Phase.Check(t.Env); err != nil {
		return err
	}
	name := cmp.Or(s.Credit, CreditOutcome)
	credit := Credits[string(name)]
	if credit == nil {
		return fmt.Errorf("unknown credit %q; choose one of %q", name, name.Choices())
	}
	rewards := make([]float64, len(g.Members))
	for i, m := range g.Members {
		if name != CreditOutcome && !hasDetails(t, g.Members[0], m) {
			return errNoDetails
		}
		rewards[i] = m.Reward
	}
	advantages, err := Advantages(rewards, s.Advantage)
	if err != nil {
		return err
	}
	for i, a := range advantages {
		g.Members[i].Advantage, g.Members[i].StepAdvantages = a, nil
	}
	byMember := credit(Scored{Task: t, Members: g.Members, Settings: s})
	if len(byMember) != len(g.Members) {
		return fmt.Errorf("the credit %s gave advantages for %d members of %d", name, len(byMember), len(g.Members))
	}
	for i, byStep := range byMember {
		if err := setStepAdvantages(&g.Members[i], byStep, s.Phase); err != nil {
			return fmt.Errorf("the credit %s, on member %d of task %s: %w", name, i, t.ID, err)
		}
	}
	return nil
}

// hasDetails keeps a damaged file from making [Scored.Shown] panic.
func hasDetails(t task.Task, first, m trajectory.Trajectory) bool {
	if m.Details == nil || first.Details == nil {
		return false
	}
	chunks := first.Details.Chunks
	noDocument := func(position int) bool { return position < 0 || position >= len(t.Documents) }
	noChunk := func(s trajectory.Step) bool {
		return s.Phase == trajectory.PhaseRead && (s.Chunk < 0 || s.Chunk >= len(chunks))
	}
	return !slices.ContainsFunc(slices.Concat(chunks...), noDocument) && !slices.ContainsFunc(m.Steps, noChunk)
}

func setStepAdvantages(m *trajectory.Trajectory, values []float64, phase Phase) error {
	if len(values) != len(m.Steps) {
		return fmt.Errorf("it gave %d advantages for %d steps", len(values), len(m.Steps))
	}
	values = slices.Clone(values)
	for i, step := range m.Steps {
		if !phase.Trains(step) {
			values[i] = 0
		}
	}
	if !slices.ContainsFunc(values, func(a float64) bool { return a != m.Advantage }) {
		return nil
	}
	m.StepAdvantages = make([]float64, len(values))
	for step, a := range values {
		if !trainable(a) {
			return fmt.Errorf("step %d has the advantage %v, which cannot be trained on", step, a)
		}
		if math.Abs(a) > rounding { // else it would pass for a signal
			m.StepAdvantages[step] = a
		}
	}
	return nil
}

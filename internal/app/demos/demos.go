// Package demos writes demonstrations for a warm start, with no teacher model.
// A script plays the real environment from each question's evidence and gold,
// so the prompts are those of training. It knows nothing of servers or files.
package demos

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Reason says why a question has no demonstration.
type Reason string

// The reasons.
const (
	NoEvidence Reason = "no_evidence"
	NotSpelt   Reason = "answer_not_in_evidence"
	NotShown   Reason = "answer_not_shown_by_memory"
	OverLimit  Reason = "over_a_limit"
)

// Player plays tasks in one environment.
type Player struct {
	Env *env.Env
	// Rules are those of Env.
	Rules     env.Config
	Tokenizer clip.Tokenizer
	Budget    rollout.Budget
	// EndThinking closes the think block, if the prompts open one.
	EndThinking string
}

// Demonstration is what the script made of a task.
type Demonstration struct {
	// Steps are those of the reading and of each question that was answered.
	// There are none unless a question was.
	Steps []rollout.Step
	// Skipped has a reason for each of the other questions.
	Skipped []Reason
}

// Check refuses rules under which nothing can be remembered.
func (p Player) Check() error {
	if !p.hasStore() && slices.Contains(p.Rules.Dropped(), trajectory.Scratchpad) {
		return errors.New("env.drop leaves no memory to demonstrate; keep the scratchpad, or both create and read")
	}
	return nil
}

func (p Player) hasStore() bool {
	dropped := p.Rules.Dropped()
	return !slices.Contains(dropped, trajectory.Create) && !slices.Contains(dropped, trajectory.Read)
}

// Play demonstrates one task.
func (p Player) Play(ctx context.Context, t task.Task) (Demonstration, error) {
	if !task.BuiltIn(t.Env) {
		return Demonstration{}, fault.Inputf("the environment %s has no evidence labels to demonstrate from; sample it with a stronger model, and use `grpo export --format sft`", t.Env)
	}
	skipAll := func(why Reason) (Demonstration, error) {
		return Demonstration{Skipped: slices.Repeat([]Reason{why}, len(t.Questions))}, nil
	}
	if !slices.ContainsFunc(t.Questions, func(q task.Question) bool { return len(q.Evidence) > 0 }) {
		return skipAll(NoEvidence)
	}
	prepared, err := p.Env.Prepare(t.View())
	if err != nil {
		return Demonstration{}, err
	}
	s := &script{
		Player: p, task: withoutRequests(t), withdrawn: reward.NewWithdrawn(t.Withdrawn),
		prepared: prepared, coverage: prepared.Coverage(), useStore: p.hasStore(), searches: map[int][]string{},
	}
	played, err := rollout.Loop{Budget: p.Budget, Policy: s.reply}.Play(ctx, prepared.Reset())
	if errors.Is(err, fault.ErrTooLong) {
		return skipAll(OverLimit)
	}
	if err != nil {
		return Demonstration{}, err
	}

	var d Demonstration
	asked := make([][]rollout.Step, len(t.Questions))
	for _, s := range played.Steps {
		switch {
		case s.Phase != trajectory.PhaseRead:
			asked[s.Index] = append(asked[s.Index], s)
		case p.overLimit(s):
			return skipAll(OverLimit)
		default:
			d.Steps = append(d.Steps, s)
		}
	}
	for i, steps := range asked {
		switch {
		case len(steps) == 0 || slices.ContainsFunc(steps, p.overLimit):
			d.Skipped = append(d.Skipped, OverLimit)
		case steps[len(steps)-1].Answer == "":
			d.Skipped = append(d.Skipped, whyUnanswered(t, t.Questions[i]))
		default:
			d.Steps = append(d.Steps, steps...)
		}
	}
	if len(d.Skipped) == len(t.Questions) {
		d.Steps = nil
	}
	return d, nil
}

// withoutRequests leaves nothing to save for a question whose answer was withdrawn.
func withoutRequests(t task.Task) task.Task {
	asking := lo.Keyify(lo.FlatMap(t.Withdrawn, func(w task.Withdrawal, _ int) []string { return w.Questions }))
	t.Questions = slices.Clone(t.Questions)
	for i, q := range t.Questions {
		if _, asks := asking[q.ID]; asks && q.Unanswerable {
			t.Questions[i].Evidence = nil
		}
	}
	return t
}

// overLimit reports whether a model's reply would be cut before it had written
// the step's completion and ended, or the environment refused an action of it.
func (p Player) overLimit(s rollout.Step) bool {
	refused := func(a trajectory.Action) bool { return a.Outcome != trajectory.Applied }
	return p.Tokenizer.Count(s.Completion) >= s.MaxTokens || slices.ContainsFunc(s.Actions, refused)
}

func whyUnanswered(t task.Task, q task.Question) Reason {
	var evidence []string
	for _, d := range t.Documents {
		if slices.Contains(q.Evidence, d.ID) {
			evidence = append(evidence, strings.Join([]string{d.Title, date(d), d.Speaker, d.Text}, " "))
		}
	}
	switch {
	case len(evidence) == 0:
		return NoEvidence
	case supported(q, evidence, true) == "":
		return NotSpelt
	}
	return NotShown
}

package rollout

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Budget shares a context out between a prompt and its completion. A prompt is
// never cut, and only the policy's own memory may shorten a completion.
type Budget struct {
	// Context bounds prompt plus completion; 0 is no known bound.
	Context int
	// Completion is the most tokens in a completion.
	Completion int
}

// Admit returns [fault.ErrTooLong] for a task that leaves no room for a whole
// reply even with an empty memory. The count is our own, so nothing is sent.
func (b Budget) Admit(ep *env.Episode) error {
	if b.Context == 0 {
		return nil
	}
	size, err := ep.Size()
	if err == nil && size.Longest+b.Completion > b.Context {
		return fmt.Errorf("%w: a prompt of %d tokens leaves no room for a whole reply of %d in a context of %d", fault.ErrTooLong, size.Longest, b.Completion, b.Context)
	}
	return err
}

// Turn returns the step that is due in ep, under that number. If its prompt
// fills the context, the episode has overflowed and ends without that step;
// the caller then adds [Turn.Forfeit] to the last step's reward.
func (b Budget) Turn(ctx context.Context, ep *env.Episode, number int) (t Turn, overflowed bool, err error) {
	o, err := ep.Observe(ctx)
	if err != nil {
		return t, false, err
	}
	t = Turn{Observation: o, State: ep.State(), Number: number, MaxTokens: b.Completion}
	if b.Context == 0 {
		return t, false, nil
	}
	t.MaxTokens = min(b.Completion, b.Context-o.Len())
	if t.MaxTokens > 0 {
		return t, false, nil
	}
	t.Forfeit, err = ep.Forfeit(ctx)
	return t, err == nil, err
}

// Turn is a step that is due.
type Turn struct {
	env.Observation
	// State is the memory as the prompt shows it.
	State env.State
	// Number counts the trajectory's steps from 0.
	Number    int
	MaxTokens int
	// Forfeit is what the environment paid for the moves that an overflow left unmade.
	Forfeit float64
}

// Policy writes the completion of a turn: a model on a server, or a script.
// Its error ends the episode, and is never a wrong answer.
type Policy func(ctx context.Context, t Turn) (completion string, err error)

// Step is a turn that was taken.
type Step struct {
	Turn
	Completion string
	env.Result
}

// Played is what a [Loop] made of an episode.
type Played struct {
	Steps []Step
	// Overflowed says that the memory filled the context after the last step.
	// That is the policy's doing, so the open questions go unanswered.
	Overflowed bool
}

// Loop is the one way in which episodes are played, in rollouts and in
// evaluation alike. A caller that is handed each completion later, as the
// service is, keeps to the same rules through [Budget.Admit] and [Budget.Turn].
type Loop struct {
	Budget Budget
	Policy Policy
	// First is the number of the first step.
	First int
	// ReadOnly stops before the first question.
	ReadOnly bool
}

// Play takes the steps that are left in ep.
func (l Loop) Play(ctx context.Context, ep *env.Episode) (Played, error) {
	if err := l.Budget.Admit(ep); err != nil {
		return Played{}, err
	}
	var p Played
	for !ep.Done() && (!l.ReadOnly || ep.State().Reading) {
		turn, overflowed, err := l.Budget.Turn(ctx, ep, l.First+len(p.Steps))
		if err != nil {
			return Played{}, err
		}
		if overflowed {
			p.Overflowed = true
			if last := len(p.Steps) - 1; last >= 0 {
				p.Steps[last].Reward += turn.Forfeit
			}
			break
		}
		s := Step{Turn: turn}
		s.Completion, err = l.Policy(ctx, turn)
		if err != nil {
			return Played{}, err
		}
		s.Result, err = ep.StepContext(ctx, s.Completion)
		if err != nil {
			return Played{}, err
		}
		p.Steps = append(p.Steps, s)
	}
	return p, nil
}

// LongerContext is the remedy for an input that does not fit.
const LongerContext = "give the server a longer context (vLLM's --max-model-len, SGLang's --context-length, Ollama's OLLAMA_CONTEXT_LENGTH)"

// OutOfMovesNote is for the first episode of a command that the limit on moves ends.
func OutOfMovesNote(taskID string) string {
	return fmt.Sprintf("an episode of task %s reached the limit on moves before its environment ended it; "+
		"such an episode keeps its rewards so far, and env.max_moves changes the limit", taskID)
}

package engine

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
)

// Budget shares a context out between a prompt and its completion. A prompt is
// never cut, and only the policy's own memory may shorten a completion.
type Budget struct {
	// Context bounds prompt plus completion; 0 is no known bound.
	Context int
	// Completion is the most tokens in a completion.
	Completion int
}

// TooLongError says that a task leaves no room for a whole reply even with an
// empty memory. It comes from our own count, before anything is sent.
type TooLongError struct{ Prompt, Completion, Context int }

// OverflowError is the service's name for [TooLongError].
type OverflowError = TooLongError

func (e *TooLongError) Error() string {
	return fmt.Sprintf("a prompt of %d tokens leaves no room for a whole reply of %d in a context of %d", e.Prompt, e.Completion, e.Context)
}

// Admit returns a [*TooLongError] for an episode whose task does not fit.
func (b Budget) Admit(ep *env.Episode) error {
	if b.Context == 0 {
		return nil
	}
	size, err := ep.Size()
	if err == nil && size.Longest+b.Completion > b.Context {
		return &TooLongError{Prompt: size.Longest, Completion: b.Completion, Context: b.Context}
	}
	return err
}

// Room returns the most tokens that the completion of o may have. If o fills
// the context, the episode has overflowed and ends without that step.
func (b Budget) Room(o env.Observation) (tokens int, overflowed bool) {
	if b.Context == 0 {
		return b.Completion, false
	}
	left := max(b.Context-o.Len(), 0)
	return min(b.Completion, left), left == 0
}

// Turn is a step that is due.
type Turn struct {
	env.Observation
	// State is the memory as the prompt shows it.
	State env.State
	// Number counts the trajectory's steps from 0.
	Number    int
	MaxTokens int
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
// evaluation alike.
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
		o, err := ep.Observe(ctx)
		if err != nil {
			return Played{}, err
		}
		s := Step{Turn: Turn{Observation: o, State: ep.State(), Number: l.First + len(p.Steps)}}
		s.MaxTokens, p.Overflowed = l.Budget.Room(o)
		if p.Overflowed {
			break
		}
		if s.Completion, err = l.Policy(ctx, s.Turn); err != nil {
			return Played{}, err
		}
		if s.Result, err = ep.Step(s.Completion); err != nil {
			return Played{}, err
		}
		p.Steps = append(p.Steps, s)
	}
	return p, nil
}

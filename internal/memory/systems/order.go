package systems

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
)

// order settles an attempt's questions one after another, each once, whatever
// the order in which they are asked.
type order struct {
	questions []string
	turn      *semaphore.Weighted
	settled   []outcome
}

type outcome struct {
	answer memsys.Answer
	err    error // a failure, which costs only its own question
}

// mayPass reports whether the outcome is a failure that another run may not meet.
func (o outcome) mayPass() bool { return o.err != nil && !errors.Is(o.err, fault.ErrTooLong) }

func newOrder(questions []string) *order {
	return &order{questions: questions, turn: semaphore.NewWeighted(1)}
}

// has reports whether q is one of the attempt's questions.
func (o *order) has(q memsys.Query) bool {
	return q.Index < len(o.questions) && o.questions[q.Index] == q.Text
}

// answer calls play for each unsettled question up to q, or for q alone if it
// is not the attempt's. Calls of play never overlap.
func (o *order) answer(ctx context.Context, q memsys.Query, play func(context.Context, memsys.Query) (memsys.Answer, error)) (memsys.Answer, error) {
	if err := o.turn.Acquire(ctx, 1); err != nil {
		return memsys.Answer{}, err
	}
	defer o.turn.Release(1)
	if !o.has(q) {
		return play(ctx, q)
	}
	for i := len(o.settled); i <= q.Index; i++ {
		// Each has a clock of its own, or its time would depend on which caller came first.
		a, err := play(rollout.WithClock(ctx, rollout.Spent(ctx)), memsys.Query{Index: i, Text: o.questions[i]})
		if err = classify(ctx, err); err != nil && !fault.IsIsolated(err) {
			return memsys.Answer{}, err
		}
		a.AfterFailure = a.AfterFailure || slices.ContainsFunc(o.settled, outcome.mayPass)
		o.settled = append(o.settled, outcome{a, err})
	}
	return o.settled[q.Index].answer, o.settled[q.Index].err
}

package factory

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
)

// AnswerFunc is the Answer method of a memory.
type AnswerFunc func(context.Context, memsys.Query) (memsys.Answer, error)

// Metered calls answer, and adds the work that it charges to the answer's usage.
func Metered(ctx context.Context, q memsys.Query, answer AnswerFunc) (memsys.Answer, error) {
	ctx, used := ask.Meter(ctx)
	a, err := answer(ctx, q)
	a.Usage.Add(*used)
	return a, memsys.Classify(ctx, err)
}

// Order is for a memory in which one question leaves traces for the next. It
// answers an attempt's questions one after another, each once, whatever the
// order in which they are asked.
type Order struct {
	questions []string
	// Turn is held while a question is being answered.
	Turn     *semaphore.Weighted
	answered []outcome
}

type outcome struct {
	answer memsys.Answer
	err    error // a failure, which costs only its own question
}

// mayPass reports whether the outcome is a failure that another run may not meet.
func (o outcome) mayPass() bool { return o.err != nil && !errors.Is(o.err, fault.ErrTooLong) }

// NewOrder returns an order in which no question has been answered.
func NewOrder(questions []string) *Order {
	return &Order{questions: questions, Turn: semaphore.NewWeighted(1)}
}

// Reset has every question answered anew. It must run alone.
func (o *Order) Reset() { o.answered = nil }

// Has reports whether q is one of the attempt's questions.
func (o *Order) Has(q memsys.Query) bool {
	return q.Index < len(o.questions) && o.questions[q.Index] == q.Text
}

// Answer calls play for each unanswered question up to q, or for q alone if it
// is not the attempt's. Calls of play never overlap.
func (o *Order) Answer(ctx context.Context, q memsys.Query, play AnswerFunc) (memsys.Answer, error) {
	if err := o.Turn.Acquire(ctx, 1); err != nil {
		return memsys.Answer{}, err
	}
	defer o.Turn.Release(1)
	if !o.Has(q) {
		return play(ctx, q)
	}
	for i := len(o.answered); i <= q.Index; i++ {
		// Each has a clock and a meter of its own, or its cost would depend on which caller came first.
		a, err := Metered(rollout.WithClock(ctx, rollout.Spent(ctx)), memsys.Query{Index: i, Text: o.questions[i]}, play)
		if err != nil && !fault.IsIsolated(err) {
			return memsys.Answer{}, err
		}
		a.AfterFailure = a.AfterFailure || slices.ContainsFunc(o.answered, outcome.mayPass)
		o.answered = append(o.answered, outcome{a, err})
	}
	return o.answered[q.Index].answer, o.answered[q.Index].err
}

package rollout

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/task"
)

// Solo is a member outside any group, for a memory system. It has a member's
// requests and retries, and no task, golds or reward.
type Solo struct{ m member }

// Solo returns the member with that index at a place in the run.
func (o *Options) Solo(place, index int) Solo {
	return Solo{member{Options: o, job: Job{Place: place, Task: task.Task{ID: fmt.Sprint("number ", place+1)}}, index: index}}
}

// Request returns what the member sends for a turn.
func (s Solo) Request(t Turn) llm.Request { return s.m.request(t) }

// Do runs work on a session of its own, and again from the start if it fails in a
// way that may pass. The error is [fault.Isolated] if other tasks may still succeed.
func (s Solo) Do(ctx context.Context, work func(context.Context, *replicas.Session) error) error {
	return s.m.persist(ctx, func(ctx context.Context) error {
		session := s.m.Policy.NewSession(1)
		defer session.Leave()
		return work(ctx, session)
	})
}

package engine

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/task"
)

// Solo is a member outside any group, for a caller that steps through episodes
// itself. It has a member's requests and retries, and no task, golds or reward.
type Solo struct{ m member }

// Solo returns the member with that index at a place in the run.
func (o *Options) Solo(place, index int) Solo {
	return Solo{member{Options: o, job: Job{Place: place, Task: task.Task{ID: fmt.Sprint("number ", place+1)}}, index: index}}
}

// Request returns what the member sends for o, its step with that number.
func (s Solo) Request(o env.Observation, step int) (client.Request, error) {
	return s.m.request(o, step)
}

// Do runs work on a seat of its own, and again from the start if it fails in a
// way that may pass or the weights behind it are in doubt. The error is a
// [*TaskError] if other tasks may still succeed.
func (s Solo) Do(ctx context.Context, work func(*replicas.Seat) error) error {
	return s.m.persist(ctx, func() error {
		seat := s.m.Policy.Seat(1)
		defer seat.Leave()
		if err := work(seat); err != nil {
			return err
		}
		return seat.Confirm(ctx)
	})
}

package runner_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/rollout/runner"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// stuck takes any number of groups and finishes none.
type stuck struct{ begun atomic.Int32 }

func (s *stuck) Start(ctx context.Context, _ rollout.Job, done func(trajectory.Group, error)) error {
	s.begun.Add(1)
	context.AfterFunc(ctx, func() { done(trajectory.Group{}, ctx.Err()) })
	return nil
}

func TestNoMoreIsBegunThanIsAllowedOrFitsAheadOfTheLastBatch(t *testing.T) {
	// A resume may find places set aside beyond those that it has yet to begin.
	for _, asides := range [][]int{nil, {1, 2, 30}} {
		synctest.Test(t, func(t *testing.T) {
			folder, err := runfolder.Open(t.TempDir(), runtest.Manifest())
			if err != nil {
				t.Fatal(err)
			}
			defer folder.Close()
			for _, place := range asides {
				if err := folder.SetAside(runfolder.Aside{Place: place, Kind: runfolder.Failed}); err != nil {
					t.Fatal(err)
				}
			}
			var source stuck
			r := runner.New(runner.Options{
				Folder: folder, Source: &source, Task: func(n int) (task.Task, error) { return runtest.Task(n), nil },
				Groups: 100, Places: 100, Ahead: 10, Log: slog.New(slog.DiscardHandler),
			})
			ctx, cancel := context.WithCancel(t.Context())
			ended := make(chan error)
			go func() { ended <- r.Run(ctx) }()
			for _, step := range []struct{ allow, want int }{{0, 0}, {4, 4}, {2, 4}, {6, 6}, {50, 10}} {
				r.Allow(step.allow)
				if synctest.Wait(); int(source.begun.Load()) != step.want {
					t.Errorf("with %d allowed and %v set aside, %d were begun, want %d", step.allow, asides, source.begun.Load(), step.want)
				}
			}
			if cancel(); !errors.Is(<-ended, context.Canceled) {
				t.Error("the run did not end with its context")
			}
		})
	}
}

// held keeps each job until the test ends it.
type held chan heldJob

type heldJob struct {
	rollout.Job
	end func(error)
}

func (h held) Start(ctx context.Context, job rollout.Job, done func(trajectory.Group, error)) error {
	unwatch := context.AfterFunc(ctx, func() { done(trajectory.Group{}, ctx.Err()) })
	h <- heldJob{job, func(err error) {
		unwatch()
		done(trajectory.Group{}, err)
	}}
	return nil
}

func TestAGroupThatReplacesAFailedOneBecomesAsUrgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		folder, err := runfolder.Open(t.TempDir(), runtest.Manifest())
		if err != nil {
			t.Fatal(err)
		}
		defer folder.Close()
		size := folder.GroupsPerBatch()
		source := make(held, 2*size+1)
		r := runner.New(runner.Options{
			Folder: folder, Source: source, Task: func(n int) (task.Task, error) { return runtest.Task(n), nil }, Urgent: true,
			Groups: 100, Places: 100, Allowed: 2 * size, Ahead: 100, MaxFailures: 2, Log: slog.New(slog.DiscardHandler),
		})
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- r.Run(ctx) }()
		var jobs []heldJob
		for place := range 2 * size {
			jobs = append(jobs, <-source)
			if got := jobs[place].Batch.Load(); got != int64(place/size+1) {
				t.Errorf("place %d is due for batch %d", place, got)
			}
		}
		jobs[0].end(fault.Errorf(fault.Isolated, "it does not fit"))
		synctest.Wait()
		if moved, next, added := jobs[size].Batch.Load(), jobs[size+1].Batch.Load(), (<-source).Batch.Load(); moved != 1 || next != 2 || added != 2 {
			t.Errorf("after a failure the batches are %d, %d and %d, want 1, 2 and 2", moved, next, added)
		}
		cancel()
		<-ended
	})
}

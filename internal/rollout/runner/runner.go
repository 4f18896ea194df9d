// Package runner fills a run folder with batches.
//
// Its invariant: each place that it passes is, on disk, exactly one of a group
// or a record of why there is none. Batches take groups in order of place, so
// they do not depend on timing, and nothing on disk is sampled again.
package runner

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Source makes groups, as [rollout.Engine.Start] describes.
type Source interface {
	Start(ctx context.Context, job rollout.Job, done func(trajectory.Group, error)) error
}

// Unlimited is a count that never stops a run.
const Unlimited = math.MaxInt

// Options are the parts and limits of a [Runner].
type Options struct {
	Folder *runfolder.Run
	Source Source
	Task   func(place int) (task.Task, error)
	// Admits, if set, says whether the group at a position in the run may be begun.
	// It is asked again whenever a place is done or a batch appears.
	Admits func(rank int) bool
	// The run ends when it has Groups groups or has tried Places places.
	Groups, Places int
	// Allowed is how many groups may be begun until [Runner.Allow] raises it.
	Allowed int
	// Refill is the most groups with no signal that one batch replaces.
	Refill int
	// MaxFailures tasks that fail at neighbouring places end the run.
	MaxFailures int
	// Ahead bounds how far the places begun may run ahead of the last batch.
	Ahead int
	// Urgent says that a trainer waits for each batch, so that jobs are told theirs.
	Urgent bool
	// BeforeCommit, if set, is called before a batch appears, and returns
	// further keys for its line of metrics. AfterCommit is called after.
	BeforeCommit func(ctx context.Context, batch int, groups []runfolder.PendingGroup) (map[string]any, error)
	AfterCommit  func(runfolder.Metrics)
	Log          *slog.Logger
}

// Runner runs once.
type Runner struct {
	o Options

	mu       notify.Mutex
	allowed  int
	changed  bool // the folder changed since the batcher last looked
	finished bool // every place that the run needs is on disk

	// open has the groups begun and not yet on disk, by place, each with the batch that it is due for.
	open map[int]*atomic.Int64
	// failed has the places beyond the last batch that failed in this process.
	failed map[int]bool
	// proven says that this process has made a group. Until then failures stay
	// unrecorded, so that after a bad setting is corrected their tasks are tried again.
	proven     bool
	unrecorded []runfolder.Aside
}

// New returns a runner that goes on from what the folder holds.
func New(o Options) *Runner {
	return &Runner{o: o, allowed: o.Allowed, changed: true, open: map[int]*atomic.Int64{}, failed: map[int]bool{}}
}

// Allow lets the run's first n groups be begun.
func (r *Runner) Allow(n int) { r.mu.Change(func() { r.allowed = max(r.allowed, n) }) }

// EndAt lowers the run's number of groups to n. Those begun beyond it stay pending.
func (r *Runner) EndAt(n int) { r.mu.Change(func() { r.o.Groups = min(r.o.Groups, n) }) }

// Run returns when the last batch, which may be short, is written. After an
// error, or when ctx ends, finished groups stay in the folder for a resume.
func (r *Runner) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var batcher errgroup.Group
	batcher.Go(func() error {
		err := r.batch(ctx)
		if err != nil {
			stop(err)
		}
		return err
	})
	if err := r.dispatch(ctx, stop); err != nil {
		stop(err)
	}
	r.mu.Lock()
	_ = r.mu.Await(context.WithoutCancel(ctx), func() bool { return len(r.open) == 0 })
	if ctx.Err() == nil {
		if err := r.recordLastFailures(); err != nil {
			stop(err)
		}
	}
	r.finished = ctx.Err() == nil
	r.mu.Broadcast()
	r.mu.Unlock()
	if batcher.Wait() != nil || !r.finished {
		return context.Cause(ctx)
	}
	return nil
}

// dispatch begins places in order, until the run has all that it needs.
func (r *Runner) dispatch(ctx context.Context, stop context.CancelCauseFunc) error {
	for place := r.o.Folder.Progress().Next; place < r.o.Places; place++ {
		if r.o.Folder.Done(place) {
			continue
		}
		if needed, err := r.awaitTurn(ctx, place); err != nil || !needed {
			return err
		}
		t, err := r.o.Task(place)
		if err != nil {
			return err
		}
		job, batch := rollout.Job{Place: place, Task: t}, new(atomic.Int64)
		if r.o.Urgent {
			job.Batch = batch
		}
		done := func(g trajectory.Group, err error) {
			if err := r.record(ctx, job, g, err); err != nil {
				stop(err)
			}
			r.mu.Change(func() {
				delete(r.open, place)
				r.changed = true
			})
		}
		r.mu.Change(func() {
			r.open[place] = batch
			r.assignBatches()
		})
		if err := r.o.Source.Start(ctx, job, done); err != nil {
			r.mu.Change(func() { delete(r.open, place) })
			return err
		}
	}
	return nil
}

// awaitTurn waits until a place may be begun, or is known not to be needed.
func (r *Runner) awaitTurn(ctx context.Context, place int) (needed bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	err = r.mu.Await(ctx, func() bool {
		p := r.o.Folder.Progress()
		rank := r.ranks(p)(place)
		needed = rank < r.o.Groups
		if !needed {
			return len(r.open) == 0 && !r.changed
		}
		return rank < r.allowed && rank-p.Committed < r.o.Ahead && (r.o.Admits == nil || r.o.Admits(rank))
	})
	return needed, err
}

// ranks returns a function for a group's position in the run, if no place before it fails.
func (r *Runner) ranks(p runfolder.Progress) func(place int) int {
	_, asides := r.o.Folder.Uncommitted()
	return func(place int) int {
		rank := place - p.Failed - p.NoSignal - len(r.unrecorded)
		for aside := range asides {
			if aside > place {
				rank++
			}
		}
		return rank
	}
}

// assignBatches tells each open group its batch. One that takes the room of a
// place set aside moves up, as the earlier batch now waits for it.
func (r *Runner) assignBatches() {
	if !r.o.Urgent {
		return
	}
	rank := r.ranks(r.o.Folder.Progress())
	for place, batch := range r.open {
		batch.Store(int64(rank(place)/r.o.Folder.GroupsPerBatch() + 1))
	}
}

// record stores what became of a job. An error ends the run.
func (r *Runner) record(ctx context.Context, job rollout.Job, g trajectory.Group, failure error) error {
	if failure == nil {
		if err := r.o.Folder.Add(g, job.Task); err != nil {
			return err
		}
	} else if !fault.IsIsolated(failure) || ctx.Err() != nil {
		return failure
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if failure == nil {
		r.proven = true
	} else {
		r.failed[job.Place] = true
		if r.streak(job.Place) >= r.o.MaxFailures {
			return fmt.Errorf("%d tasks in a row failed (rollout.max_failures); one was %s: %w", r.o.MaxFailures, job.Task.ID, failure)
		}
		r.unrecorded = append(r.unrecorded, runfolder.Aside{Place: job.Place, TaskID: job.Task.ID, Kind: runfolder.Failed, Reason: failure.Error()})
	}
	if !r.proven {
		return nil
	}
	return r.setAside()
}

// streak counts by place and not by time, as failures tend to finish first.
func (r *Runner) streak(place int) int {
	first, last := place, place
	for r.failed[first-1] {
		first--
	}
	for r.failed[last+1] {
		last++
	}
	return last - first + 1
}

func (r *Runner) setAside() error {
	for ; len(r.unrecorded) > 0; r.unrecorded = r.unrecorded[1:] {
		a := r.unrecorded[0]
		if err := r.o.Folder.SetAside(a); err != nil {
			return err
		}
		r.o.Log.Warn(fmt.Sprintf("task %s is set aside, as %s records: %s", a.TaskID, runfolder.AsideFile, a.Reason))
	}
	return nil
}

// recordLastFailures is for a process that ends without having made a group.
func (r *Runner) recordLastFailures() error {
	if p := r.o.Folder.Progress(); len(r.unrecorded) > 0 && p.Committed+p.Pending == 0 {
		return fmt.Errorf("no task gave a group; %s failed so: %s", r.unrecorded[0].TaskID, r.unrecorded[0].Reason)
	}
	return r.setAside()
}

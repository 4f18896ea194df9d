package runner

import (
	"context"
	"fmt"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/trajectory"
)

// failures tells tasks that are at fault from settings that are. The runner's lock guards it.
type failures struct {
	// failed has the places beyond the last batch that failed in this process.
	failed map[int]bool
	// proven says that this process has made a group. Until then failures stay
	// unrecorded, so that after a bad setting is corrected their tasks are tried again.
	proven     bool
	unrecorded []runfolder.Aside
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

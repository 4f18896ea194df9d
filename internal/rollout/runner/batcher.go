package runner

import (
	"context"
	"maps"

	"github.com/memroll/memroll/internal/runfolder"
)

// batch commits each batch as soon as it is whole. It runs beside the
// dispatcher, so that writing a file never holds up the policy.
func (r *Runner) batch(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if err := r.mu.Await(ctx, func() bool { return r.changed || r.finished }); err != nil {
			return err
		}
		groups, err := r.nextBatch()
		if err != nil {
			return err
		}
		r.assignBatches()
		// A resume that asks for fewer groups leaves the surplus pending.
		wanted := r.o.Folder.Progress().Committed < r.o.Groups
		switch {
		case wanted && (len(groups) == r.o.Folder.GroupsPerBatch() || r.finished && len(groups) > 0):
			r.mu.Unlock()
			last, err := r.commit(ctx, groups)
			r.mu.Lock()
			if err != nil {
				return err
			}
			maps.DeleteFunc(r.failed, func(place int, _ bool) bool { return place <= last })
		case r.finished:
			return nil
		default:
			r.changed = false
		}
		r.mu.Broadcast()
	}
}

// nextBatch returns the next batch's groups as far as they are finished with
// no gap, after discarding those that the refill replaces: the first ones
// with no signal, in order of place. A group is discarded as soon as no result
// of the places before it could use up the refill, so replacements start early.
func (r *Runner) nextBatch() ([]runfolder.PendingGroup, error) {
	var groups []runfolder.PendingGroup
	pending := r.o.Folder.Pending()
	first, asides := r.o.Folder.Uncommitted()
	claims, gap := 0, false // claims counts the refills used, or that an earlier place may use
	for place, kept := first, 0; kept < r.o.Folder.GroupsPerBatch() && len(pending) > 0; place++ {
		if kind, aside := asides[place]; aside {
			if kind == runfolder.NoSignal {
				claims++
			}
			continue
		}
		g := pending[0]
		if g.Place != place {
			claims, kept, gap = claims+1, kept+1, true
			continue
		}
		pending = pending[1:]
		if !g.Signal {
			claims++
			if claims <= r.o.Refill {
				if err := r.o.Folder.Discard(place); err != nil {
					return nil, err
				}
				continue
			}
		}
		kept++
		if !gap {
			groups = append(groups, g)
		}
	}
	return groups, nil
}

// commit writes a batch and returns its last place.
func (r *Runner) commit(ctx context.Context, groups []runfolder.PendingGroup) (int, error) {
	var extra map[string]any
	if r.o.BeforeCommit != nil {
		var err error
		extra, err = r.o.BeforeCommit(ctx, r.o.Folder.Progress().Batches+1, groups)
		if err != nil {
			return 0, err
		}
	}
	m, err := r.o.Folder.Commit(extra)
	if err == nil && r.o.AfterCommit != nil {
		r.o.AfterCommit(m)
	}
	return m.LastPlace, err
}

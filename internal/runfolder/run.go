package runfolder

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// The kinds of [Aside].
const (
	Failed   = "failed"
	NoSignal = "no_signal"
)

// Aside records a place that gave no group for a batch.
type Aside struct {
	Place  int    `json:"place"`
	TaskID string `json:"task_id"`
	Kind   string `json:"kind"`
	Reason string `json:"reason"`
	// MeanReward is that of the group that was dropped, if there was one.
	MeanReward float64 `json:"mean_reward"`
}

type asideLine struct {
	Format int `json:"format"`
	Aside
}

func (a Aside) check() error {
	switch {
	case a.Place < 0:
		return errors.New("a place that is set aside needs a number from 0")
	case a.Kind != Failed && a.Kind != NoSignal:
		return fmt.Errorf("place %d: the kind is %q, not %q or %q", a.Place, a.Kind, Failed, NoSignal)
	case math.IsNaN(a.MeanReward) || math.IsInf(a.MeanReward, 0):
		return fmt.Errorf("place %d: the mean reward is %v", a.Place, a.MeanReward)
	}
	return nil
}

// Progress is how far a run has come.
type Progress struct {
	// Committed and Pending count groups; Failed and NoSignal, places set aside.
	Batches, Committed, Pending, Failed, NoSignal int
	// Next is the lowest place that is neither in a batch nor set aside.
	Next int
	// RewardSum adds the mean rewards of the committed and pending groups.
	RewardSum float64
}

var errClosed = errors.New("the run folder is closed")

// A Run is a run folder open for writing. It is safe for concurrent use.
type Run struct {
	folder *Folder
	lock   *flock.Flock

	// taking is held by whatever takes groups out of pending/.
	taking sync.Mutex
	// appending is held while set_aside.jsonl grows.
	appending sync.Mutex

	// mu guards the rest, and is never held during I/O.
	mu sync.Mutex
	// written is signalled when a place leaves writing.
	written sync.Cond
	writing map[int]bool
	// frontier is the place after the last one in a batch. The two maps hold
	// no place below it.
	frontier         int
	pending          map[int]pendingEntry
	aside            map[int]string
	failed, noSignal int
	totals           Metrics
	closed           bool
	// stuck is the failure that left a commit's outcome to the next Open.
	stuck error
}

// Dir returns the folder's path.
func (r *Run) Dir() string { return r.folder.dir }

func (r *Run) path(name string) string { return filepath.Join(r.Dir(), name) }

// Done reports whether a place is in a batch, pending or set aside.
func (r *Run) Done(place int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.done(place)
}

func (r *Run) done(place int) bool {
	_, pending := r.pending[place]
	return (place >= 0 && place < r.frontier) || pending || r.aside[place] != ""
}

// finish runs write, and then note under the lock, unless the place is done.
// Calls for one place take turns, so each returns only once the place is durable.
func (r *Run) finish(place int, write func() error, note func()) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.writing[place] {
		r.written.Wait()
	}
	if r.closed {
		return errClosed
	}
	if r.done(place) {
		return nil
	}
	r.writing[place] = true
	defer r.written.Broadcast()
	defer delete(r.writing, place)
	err := func() error {
		r.mu.Unlock()
		defer r.mu.Lock()
		return write()
	}()
	if err == nil {
		note()
	}
	return err
}

// Add stores a finished group, durably, in pending/. Groups may come in any
// order. If the place is already done, the first result stands.
func (r *Run) Add(g trajectory.Group, t task.Task) error {
	if g.TaskID != t.ID {
		return fmt.Errorf("group %q is of task %q, not %q", g.ID, g.TaskID, t.ID)
	}
	var entry pendingEntry
	return r.finish(g.Place, func() error {
		entry = r.entry(g, t)
		return writePending(pendingFiles.path(r.Dir(), g.Place), g, t, r.folder.Metadata())
	}, func() { r.pending[g.Place] = entry })
}

func (r *Run) entry(g trajectory.Group, t task.Task) pendingEntry {
	return pendingEntry{t.ID, Measure(g, t, r.folder.Metadata().Sampling.MaxTokens)}
}

// SetAside records, durably, that a place gives no group. If the place is
// already done, the first result stands.
func (r *Run) SetAside(a Aside) error {
	return r.finish(a.Place, func() error { return r.appendAside(a) }, func() { r.noteAside(a) })
}

func (r *Run) appendAside(a Aside) error {
	if err := a.check(); err != nil {
		return err
	}
	text, err := jsonl.Encode(asideLine{format, a})
	if err != nil {
		return err
	}
	r.appending.Lock()
	defer r.appending.Unlock()
	return jsonl.Append(r.path(AsideFile), text)
}

func (r *Run) noteAside(a Aside) {
	r.aside[a.Place] = a.Kind
	if a.Kind == Failed {
		r.failed++
	} else {
		r.noSignal++
	}
}

// Discard turns a pending group into a record of the kind [NoSignal]. Doing so
// again is harmless.
func (r *Run) Discard(place int) error {
	r.taking.Lock()
	defer r.taking.Unlock()
	r.mu.Lock()
	entry, pending := r.pending[place]
	again, err := r.aside[place] != "", r.takeable()
	r.mu.Unlock()
	if err != nil || again {
		return err
	}
	if !pending {
		return fmt.Errorf("place %d has no pending group to discard", place)
	}
	a := Aside{Place: place, TaskID: entry.taskID, Kind: NoSignal, Reason: "every member earned the same reward", MeanReward: entry.metrics.Reward}
	if err := r.appendAside(a); err != nil {
		return err
	}
	r.mu.Lock()
	r.noteAside(a)
	delete(r.pending, place)
	r.mu.Unlock()
	return ignoreMissing(os.Remove(pendingFiles.path(r.Dir(), place)))
}

func (r *Run) takeable() error {
	if r.closed {
		return errClosed
	}
	return r.stuck
}

// Progress returns how far the run has come.
func (r *Run) Progress() Progress {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := Progress{
		Batches: r.totals.Batch, Committed: r.totals.Groups, Pending: len(r.pending),
		Failed: r.failed, NoSignal: r.noSignal,
		Next: r.frontier, RewardSum: r.totals.Reward * float64(r.totals.Groups),
	}
	for r.aside[p.Next] != "" {
		p.Next++
	}
	for _, place := range slices.Sorted(maps.Keys(r.pending)) {
		p.RewardSum += r.pending[place].metrics.Reward
	}
	return p
}

// Pending returns the pending groups, by place.
func (r *Run) Pending() []PendingGroup {
	r.mu.Lock()
	defer r.mu.Unlock()
	var groups []PendingGroup
	for _, place := range slices.Sorted(maps.Keys(r.pending)) {
		e := r.pending[place]
		groups = append(groups, PendingGroup{place, e.metrics.NoSignalGroups == 0, e.metrics.MinPolicyVersion})
	}
	return groups
}

// Uncommitted returns the place after the last one in a batch, and the kind of each
// place from there on that is set aside.
func (r *Run) Uncommitted() (first int, aside map[int]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.frontier, maps.Clone(r.aside)
}

// Totals returns the metrics of all batches together. Its counts of places set
// aside include those after the last batch.
func (r *Run) Totals() (Metrics, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := newMetrics()
	m.Merge(r.totals)
	m.SetAsideFailed, m.SetAsideNoSignal = r.failed, r.noSignal
	return m, r.stuck
}

// WriteSummary replaces summary.json with v.
func (r *Run) WriteSummary(v any) error { return atomicfile.WriteJSON(r.path(SummaryFile), v) }

// Close waits for writes that are under way, and releases the lock.
func (r *Run) Close() error {
	r.taking.Lock()
	defer r.taking.Unlock()
	r.mu.Lock()
	r.closed = true
	for len(r.writing) > 0 {
		r.written.Wait()
	}
	r.mu.Unlock()
	return r.lock.Close()
}

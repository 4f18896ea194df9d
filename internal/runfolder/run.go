package runfolder

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/gofrs/flock"
	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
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
	*Folder
	lock *flock.Flock

	// adding is shared by the calls that finish a place, so that Close can wait for them.
	adding sync.RWMutex
	// places joins the calls for one place.
	places singleflight.Group
	// taking is held by whatever takes groups out of pending/.
	taking sync.Mutex
	// closed is set under both of those locks.
	closed bool
	// appending is held while set_aside.jsonl grows.
	appending sync.Mutex

	// mu guards the rest, and is never held during I/O.
	mu sync.Mutex
	// frontier is the place after the last one in a batch. The two maps hold
	// no place below it.
	frontier         int
	pending          map[int]pendingEntry
	aside            map[int]string
	failed, noSignal int
	totals           Metrics
	stages           Stages
	// stuck is the failure that left a commit's outcome to the next Open.
	stuck error
}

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

// finish runs write unless the place is done. Each call returns only once the place is durable.
func (r *Run) finish(place int, write func() error) error {
	r.adding.RLock()
	defer r.adding.RUnlock()
	if r.closed {
		return errClosed
	}
	_, err, _ := r.places.Do(strconv.Itoa(place), func() (any, error) {
		if r.Done(place) {
			return nil, nil
		}
		return nil, write()
	})
	return err
}

// Add stores a finished group, durably, in pending/. Groups may come in any
// order. If the place is already done, the first result stands.
func (r *Run) Add(g trajectory.Group, t task.Task) error {
	if g.TaskID != t.ID {
		return fmt.Errorf("group %q is of task %q, not %q", g.ID, g.TaskID, t.ID)
	}
	return r.finish(g.Place, func() error {
		err := writePending(pendingFiles.path(r.dir, g.Place), g, t, r.Metadata())
		if err == nil {
			r.notePending(g, t)
		}
		return err
	})
}

func (r *Run) notePending(g trajectory.Group, t task.Task) {
	entry := pendingEntry{t.ID, Measure(g, t, r.Metadata().Sampling.MaxTokens)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending[g.Place] = entry
}

// SetAside records, durably, that a place gives no group. If the place is
// already done, the first result stands.
func (r *Run) SetAside(a Aside) error {
	return r.finish(a.Place, func() error { return r.appendAside(a) })
}

func (r *Run) appendAside(a Aside) error {
	if err := a.check(); err != nil {
		return err
	}
	r.appending.Lock()
	defer r.appending.Unlock()
	err := jsonl.AppendRecord(r.Path(AsideFile), asideLine{format, a})
	if err == nil {
		r.noteAside(a)
	}
	return err
}

func (r *Run) noteAside(a Aside) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.aside[a.Place] = a.Kind
	delete(r.pending, a.Place)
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
	return ignoreMissing(os.Remove(pendingFiles.path(r.dir, place)))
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

// Unused returns the place after the last one that is done.
func (r *Run) Unused() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	unused := r.frontier
	for place := range r.pending {
		unused = max(unused, place+1)
	}
	for place := range r.aside {
		unused = max(unused, place+1)
	}
	return unused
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
func (r *Run) WriteSummary(v any) error { return atomicfile.WriteJSON(r.Path(SummaryFile), v) }

// Close waits for writes that are under way, and releases the lock.
func (r *Run) Close() error {
	r.taking.Lock()
	defer r.taking.Unlock()
	r.adding.Lock()
	defer r.adding.Unlock()
	r.closed = true
	return r.lock.Close()
}

// ErrNothing is [Run.Commit]'s error when the next place has no group yet.
var ErrNothing = errors.New("no group is ready for a batch")

// Commit makes the next pending groups a batch, a short one if too few come
// before an unfinished place. The extra keys join its line of metrics.jsonl. It
// may run beside [Run.Add]. After a failure to write, only a new [Open] can
// commit again.
func (r *Run) Commit(extra map[string]any) (Metrics, error) {
	r.taking.Lock()
	defer r.taking.Unlock()
	places, m, err := r.planBatch()
	if err != nil {
		return Metrics{}, err
	}
	text, err := m.line(extra)
	if err != nil {
		return Metrics{}, err
	}
	err = r.writeBatch(m.Batch, places)
	if err == nil {
		err = jsonl.Append(r.Path(MetricsFile), text)
	}
	r.mu.Lock()
	r.stuck = err
	if err == nil {
		r.totals.Merge(m)
		for ; r.frontier <= m.LastPlace; r.frontier++ {
			delete(r.pending, r.frontier)
			delete(r.aside, r.frontier)
		}
	}
	r.mu.Unlock()
	if err != nil {
		return Metrics{}, err
	}
	for _, place := range places {
		_ = os.Remove(pendingFiles.path(r.dir, place)) // one that stays is cleared by the next Open
	}
	return m, nil
}

func (r *Run) planBatch() (places []int, m Metrics, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.takeable(); err != nil {
		return nil, m, err
	}
	// It stops at an unfinished place: taking groups as they finish would favour short tasks.
	for place := r.frontier; len(places) < r.GroupsPerBatch() && r.done(place); place++ {
		if entry, ok := r.pending[place]; ok {
			places = append(places, place)
			m.Merge(entry.metrics)
		}
	}
	if len(places) == 0 {
		return nil, m, ErrNothing
	}
	m.Batch = r.totals.Batch + 1
	m.Stage = r.stages.Of(m.Batch)
	m.CountAsides(r.aside, r.frontier)
	return places, m, nil
}

// writeBatch makes the tasks' file appear first, as the batch file's rename is the commit.
func (r *Run) writeBatch(n int, places []int) error {
	return atomicfile.Write(batchFiles.path(r.dir, n), func(w io.Writer) error {
		batch, err := trainer_bridge.NewWriter(w, r.Metadata())
		if err != nil {
			return err
		}
		return atomicfile.Write(taskFiles.path(r.dir, n), func(tasks io.Writer) error {
			for _, place := range places {
				taskText, group, err := readPending(pendingFiles.path(r.dir, place))
				if err != nil {
					return err
				}
				_, err = tasks.Write(taskText)
				if err := cmp.Or(err, batch.Append(group)); err != nil {
					return err
				}
			}
			return batch.Close()
		})
	})
}

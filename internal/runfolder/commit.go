package runfolder

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/trainer_bridge"
)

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

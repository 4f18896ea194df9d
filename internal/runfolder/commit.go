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

// nextPlaces stops at an unfinished place: taking groups as they finish would
// favour short tasks.
func (r *Run) nextPlaces() []int {
	var places []int
	for place := r.frontier; len(places) < r.folder.GroupsPerBatch() && r.done(place); place++ {
		if _, ok := r.pending[place]; ok {
			places = append(places, place)
		}
	}
	return places
}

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
		err = jsonl.Append(r.path(MetricsFile), text)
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
		_ = os.Remove(pendingFiles.path(r.Dir(), place)) // one that stays is cleared by the next Open
	}
	return m, nil
}

func (r *Run) planBatch() ([]int, Metrics, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.takeable(); err != nil {
		return nil, Metrics{}, err
	}
	places := r.nextPlaces()
	if len(places) == 0 {
		return nil, Metrics{}, ErrNothing
	}
	m := newMetrics()
	for _, place := range places {
		m.Merge(r.pending[place].metrics)
	}
	m.Batch = r.totals.Batch + 1
	m.CountAsides(r.aside, r.frontier)
	return places, m, nil
}

// writeBatch makes the tasks' file appear first, as the batch file's rename is the commit.
func (r *Run) writeBatch(n int, places []int) error {
	return atomicfile.Write(batchFiles.path(r.Dir(), n), func(w io.Writer) error {
		batch, err := trainer_bridge.NewWriter(w, r.folder.Metadata())
		if err != nil {
			return err
		}
		return atomicfile.Write(taskFiles.path(r.Dir(), n), func(tasks io.Writer) error {
			for _, place := range places {
				err := withPending(pendingFiles.path(r.Dir(), place), func(taskText []byte, group *trainer_bridge.Reader) error {
					_, err := tasks.Write(taskText)
					return cmp.Or(err, batch.Append(group))
				})
				if err != nil {
					return err
				}
			}
			return batch.Close()
		})
	})
}

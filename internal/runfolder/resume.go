package runfolder

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// resume derives the run's state from the folder, and repairs what a kill left.
// Of the batch files it reads the last, and those with no line in metrics.jsonl.
func (r *Run) resume() error {
	batches, err := r.countBatches()
	if err != nil {
		return err
	}
	if err := r.loadAsides(); err != nil {
		return err
	}
	if err := r.loadMetrics(batches); err != nil {
		return err
	}
	if err := r.checkLastBatch(); err != nil {
		return err
	}
	maps.DeleteFunc(r.aside, func(place int, _ string) bool { return place < r.frontier })
	tasks, err := taskFiles.list(r.Dir())
	if err != nil {
		return err
	}
	for _, n := range tasks {
		if n > batches {
			if err := os.Remove(taskFiles.path(r.Dir(), n)); err != nil {
				return err
			}
		}
	}
	return r.loadPending()
}

// countBatches lets batches be missing from the end, where they are simply
// made again, unless weights were trained on them.
func (r *Run) countBatches() (int, error) {
	numbers, err := r.folder.Batches()
	if err != nil {
		return 0, err
	}
	for i, n := range numbers {
		if n != i+1 {
			return 0, fault.Inputf("%s is missing, though %s is there; put it back, or choose another folder",
				batchFiles.path(r.Dir(), i+1), BatchName(n))
		}
	}
	versions, err := Checkpoints(r.Dir())
	if err != nil {
		return 0, err
	}
	for _, version := range versions {
		if version > len(numbers) {
			return 0, fault.Inputf("%s is missing, though %s was trained on it; put it back, or choose another folder",
				batchFiles.path(r.Dir(), len(numbers)+1), CheckpointName(version))
		}
	}
	return len(numbers), nil
}

func (r *Run) loadAsides() error {
	for a, err := range r.folder.Asides() {
		switch {
		case errors.Is(err, jsonl.ErrTorn):
		case errors.Is(err, jsonl.ErrNewer):
			return fault.Input(err)
		case err != nil:
			return fault.Inputf("%w; correct or remove that line", err)
		case r.aside[a.Place] == "":
			r.noteAside(a)
		}
	}
	return jsonl.Repair(r.path(AsideFile))
}

func (r *Run) loadMetrics(batches int) error {
	if whole, err := r.sumMetrics(batches); err != nil {
		return err
	} else if whole {
		return jsonl.Repair(r.path(MetricsFile))
	}
	if err := r.rewriteMetrics(batches); err != nil {
		return err
	}
	whole, err := r.sumMetrics(batches)
	if err == nil && !whole {
		err = fault.Inputf("the batches of %s are not in the order of their places; run `grpo verify` on it", r.Dir())
	}
	return err
}

// sumMetrics reports whether metrics.jsonl has exactly one line for each batch.
func (r *Run) sumMetrics(batches int) (whole bool, _ error) {
	r.totals, r.frontier = newMetrics(), 0
	for l, err := range r.folder.Metrics() {
		if errors.Is(err, jsonl.ErrNewer) {
			return false, fault.Input(err)
		}
		if err != nil || l.Batch != r.totals.Batch+1 || l.FirstPlace < r.frontier {
			return false, nil
		}
		r.totals.Merge(l.Metrics)
		r.frontier = l.LastPlace + 1
	}
	return r.totals.Batch == batches, nil
}

// rewriteMetrics keeps the good lines as they are and recomputes the others.
func (r *Run) rewriteMetrics(batches int) error {
	kept := map[int]MetricsLine{}
	for l, err := range r.folder.Metrics() {
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable || errors.Is(err, jsonl.ErrNewer) {
			return fault.Input(err)
		}
		if err == nil {
			kept[l.Batch] = l
		}
	}
	var text []byte
	for n, from := 1, 0; n <= batches; n++ {
		l, ok := kept[n]
		if !ok || l.FirstPlace < from {
			var err error
			l, err = r.measureBatch(n, from)
			if err != nil {
				return err
			}
		}
		text = fmt.Appendf(text, "%s\n", l.Text)
		from = l.LastPlace + 1
	}
	return atomicfile.WriteBytes(r.path(MetricsFile), text)
}

func (r *Run) measureBatch(n, from int) (MetricsLine, error) {
	m := newMetrics()
	for item, err := range r.folder.Items(n) {
		if err != nil {
			return MetricsLine{}, unusable(err)
		}
		m.Merge(Measure(item.Group, item.Task, r.folder.Metadata().Sampling.MaxTokens))
	}
	m.Batch = n
	m.CountAsides(r.aside, from)
	text, err := m.line(nil)
	return MetricsLine{m, bytes.TrimSpace(text)}, err
}

// checkLastBatch holds the place at which the run goes on to the batch file,
// as a wrong one would repeat or skip tasks.
func (r *Run) checkLastBatch() error {
	if r.totals.Batch == 0 {
		return nil
	}
	batch, err := r.folder.OpenBatch(r.totals.Batch)
	if err != nil {
		return unusable(err)
	}
	defer batch.Close()
	last, err := batch.Group(batch.Len() - 1)
	if err != nil {
		return unusable(fmt.Errorf("%s: %w", batch.Source(batch.Len()-1), err))
	}
	if last.Place != r.totals.LastPlace {
		return fault.Inputf("%s says that batch %d ends at place %d, but it ends at %d; remove that line to have it recomputed",
			r.path(MetricsFile), r.totals.Batch, r.totals.LastPlace, last.Place)
	}
	return nil
}

func unusable(err error) error {
	return fault.Inputf("%w; restore the file, or remove that batch and any after it to have them made again", err)
}

func (r *Run) loadPending() error {
	places, err := r.folder.PendingPlaces()
	if err != nil {
		return err
	}
	for _, place := range places {
		if !r.done(place) {
			item, err := r.folder.PendingGroup(place)
			if err == nil {
				r.pending[place] = r.entry(item.Group, item.Task)
				continue
			}
			if !errors.Is(err, errDamaged) {
				return fault.Input(err)
			}
			slog.Warn("a pending group will be rolled out again: " + err.Error())
		}
		if err := os.Remove(pendingFiles.path(r.Dir(), place)); err != nil {
			return err
		}
	}
	return nil
}

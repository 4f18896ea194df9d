package runfolder

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"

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
	if err := taskFiles.removeFrom(r.dir, batches+1); err != nil {
		return err
	}
	if err := dropRolledBackPatches(r.dir); err != nil {
		return err
	}
	return r.loadPending()
}

// countBatches lets batches be missing from the end, where they are simply
// made again, unless weights were trained on them.
func (r *Run) countBatches() (int, error) {
	versions, err := Published(r.dir)
	if err != nil {
		return 0, err
	}
	batches, err := r.CountBatches()
	if i := slices.IndexFunc(versions, func(version int) bool { return version > batches }); err == nil && i >= 0 {
		err = fmt.Errorf("%s is missing, though %s was trained on it", r.Path(BatchName(batches+1)), CheckpointName(versions[i]))
	}
	if err != nil {
		return 0, fault.Inputf("%w; put it back, or choose another folder", err)
	}
	return batches, nil
}

func (r *Run) loadAsides() error {
	for a, err := range r.Asides() {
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
	return jsonl.Repair(r.Path(AsideFile))
}

// loadMetrics sums the batches' metrics, and leaves metrics.jsonl with exactly one
// line for each. It keeps the good lines as they are and recomputes the others.
func (r *Run) loadMetrics(batches int) error {
	kept := map[int]MetricsLine{}
	for l, err := range r.Metrics() {
		if _, unreadable := errors.AsType[*os.PathError](err); unreadable || errors.Is(err, jsonl.ErrNewer) {
			return fault.Input(err)
		}
		kept[l.Batch] = l // a bad line is the zero value
	}
	var text []byte
	for n := 1; n <= batches; n++ {
		l := kept[n]
		if !l.follows(r.frontier) {
			var err error
			l, err = r.measureBatch(n)
			if err != nil {
				return err
			}
		}
		text = fmt.Appendf(text, "%s\n", l.Text)
		r.totals.Merge(l.Metrics)
		r.frontier = l.LastPlace + 1
	}
	if stored, _ := os.ReadFile(r.Path(MetricsFile)); bytes.Equal(stored, text) {
		return nil
	}
	return atomicfile.WriteBytes(r.Path(MetricsFile), text)
}

func (r *Run) measureBatch(n int) (MetricsLine, error) {
	m := newMetrics()
	for item, err := range r.Items(n) {
		if err != nil {
			return MetricsLine{}, unusable(err)
		}
		m.Merge(Measure(item.Group, item.Task, r.Metadata().Sampling.MaxTokens))
	}
	if !m.follows(r.frontier) {
		return MetricsLine{}, fault.Inputf("the batches of %s are not in the order of their places; run `grpo verify` on it", r.dir)
	}
	m.Batch, m.Stage = n, r.stages.Of(n)
	m.CountAsides(r.aside, r.frontier)
	text, err := m.line(nil)
	return MetricsLine{m, bytes.TrimSpace(text)}, err
}

// checkLastBatch holds the place at which the run goes on to the batch file,
// as a wrong one would repeat or skip tasks.
func (r *Run) checkLastBatch() error {
	if r.totals.Batch == 0 {
		return nil
	}
	batch, err := r.OpenBatch(r.totals.Batch)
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
			r.Path(MetricsFile), r.totals.Batch, r.totals.LastPlace, last.Place)
	}
	return nil
}

func unusable(err error) error {
	return fault.Inputf("%w; restore the file, or remove that batch and any after it to have them made again", err)
}

func (r *Run) loadPending() error {
	places, err := r.PendingPlaces()
	if err != nil {
		return err
	}
	for _, place := range places {
		if !r.done(place) {
			item, err := r.PendingGroup(place)
			if err == nil {
				r.notePending(item.Group, item.Task)
				continue
			}
			if !errors.Is(err, errDamaged) {
				return fault.Input(err)
			}
			slog.Warn("a pending group will be rolled out again: " + err.Error())
		}
		if err := os.Remove(pendingFiles.path(r.dir, place)); err != nil {
			return err
		}
	}
	return nil
}

package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
)

// checkOverlap refuses to score a checkpoint on tasks that it was trained on, or
// FluxMem on those that its graph was consolidated on, or with a graph that cannot be used.
func (e *evaluation) checkOverlap(ctx context.Context) error {
	for _, r := range e.rows {
		if learnt := r.Kind().Learnt; learnt.Path != "" {
			if err := e.checkHeldOut(ctx, r, learnt.Path, learnt.Tasks); err != nil {
				return fmt.Errorf("%s: %w", learnt.Setting, err)
			}
		}
		dir := r.served
		if r.Checkpoint != nil {
			dir = r.Checkpoint.Dir
		}
		if dir != "" {
			if err := e.checkHeldOut(ctx, r, trainingRecord(dir), trainedOn); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkHeldOut compares a row's sets, each once, with the tasks that read finds at learner.
func (e *evaluation) checkHeldOut(ctx context.Context, r *row, learner string, read func(context.Context, string) (*tasklist.Seen, error)) error {
	unchecked := slices.DeleteFunc(slices.Clone(r.sets), func(s *set) bool { return slices.Contains(s.checked, learner) })
	if len(unchecked) == 0 {
		return nil
	}
	seen, err := read(ctx, learner)
	if err != nil {
		return err
	}
	for _, s := range unchecked {
		s.checked = append(s.checked, learner)
		err := seen.DisjointAll(s)
		if fault.IsInput(err) && r.Config.Eval.AllowOverlap {
			e.log.Warn(fmt.Sprintf("%s has learnt from tasks of %s, so its scores there are not held out", learner, s.File))
		} else if err != nil {
			return fmt.Errorf("%s: %w", learner, err)
		}
	}
	return ctx.Err()
}

// trainingRecord returns the folder that knows a checkpoint's training tasks: its
// run's, or its own if it was copied out.
func trainingRecord(checkpoint string) string {
	if target, err := filepath.EvalSymlinks(checkpoint); err == nil {
		checkpoint = target
	}
	parent := filepath.Dir(checkpoint)
	if filepath.Base(parent) == runfolder.CheckpointsDir && exists(filepath.Join(parent, "..", runfolder.ManifestFile)) {
		return filepath.Dir(parent)
	}
	return checkpoint
}

// trainedOn reads the record in dir. A run that has none still has the tasks of
// its batches. Of any other weights, nothing is known.
func trainedOn(ctx context.Context, dir string) (*tasklist.Seen, error) {
	var seen tasklist.Seen
	err := seen.AddTrained(filepath.Join(dir, tasklist.TrainedFile))
	if !errors.Is(err, fs.ErrNotExist) {
		return &seen, err
	}
	files, _ := fs.Glob(os.DirFS(dir), "tasks/*.jsonl")
	for _, file := range files {
		if err := cmp.Or(ctx.Err(), seen.AddBatch(filepath.Join(dir, file))); err != nil {
			return nil, err
		}
	}
	return &seen, nil
}

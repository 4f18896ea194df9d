package train

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/runfolder"
)

// patches describes the trainer's patches to the loader.
func (l *loop) patches() *weights.Patches {
	dir := l.trainer.dir
	return &weights.Patches{
		Dir: filepath.Join(dir, runfolder.PatchesDir), Path: path.Join(l.loader.Within, runfolder.PatchesDir), Log: l.log,
		Has: func(version int64) bool { return runfolder.Patched(dir, int(version)) },
		Whole: func(ctx context.Context, version int64) (string, error) {
			return filepath.Join(dir, runfolder.CheckpointName(int(version))), awaitVersion(ctx, lastWhole, dir, int(version))
		},
	}
}

// follow waits for the checkpoint of version first, and then serves each new version until the last.
func (l *loop) follow(ctx context.Context, first int) error {
	await := func(newest func(dir string) (int, error), version int) error {
		return l.clock.During(timeuse.Trainer, func() error { return awaitVersion(ctx, newest, l.trainer.dir, version) })
	}
	if err := await(lastWhole, first); err != nil {
		return err
	}
	for served := -1; served < l.lastBatch(); {
		if err := await(latest, served+1); err != nil {
			return err
		}
		stored, err := runfolder.Published(l.trainer.dir)
		if err != nil {
			return err
		}
		// Go to the newest, but past no version that is to be evaluated.
		stored = slices.Insert(stored, 0, 0)
		next := stored[len(stored)-1]
		if i := slices.IndexFunc(stored, func(v int) bool { return v > served && l.due(v) }); i >= 0 {
			next = stored[i]
		}
		if err := l.serve(ctx, next); err != nil {
			return err
		}
		served = next
		l.mu.Change(func() { l.ready = served })
	}
	return nil
}

// serve gives the replicas a version, and lets the rollouts go on beside its
// evaluation, if one is due.
func (l *loop) serve(ctx context.Context, version int) error {
	l.served = l.loader.Start()
	if version > 0 {
		name := runfolder.CheckpointName(version)
		w, err := l.loader.Checkpoint(int64(version), filepath.Join(l.trainer.dir, name), path.Join(l.loader.Within, name))
		if err != nil {
			return err
		}
		l.served = w
	}
	l.servers.Release()
	l.mayBeAsleep.Store(true)
	tookPatches := l.loader.TakesPatches()
	if err := l.clock.During(timeuse.Weights, func() error { return l.pool.Publish(ctx, l.served, l.loader) }); err != nil {
		return fmt.Errorf("loading policy version %d: %w", version, err)
	}
	l.mayBeAsleep.Store(false)
	// Requests in flight may still use the adapter before this one.
	keepFrom := max(version-1, 0)
	if tookPatches != l.loader.TakesPatches() { // the next version may come before the evaluation ends
		if err := l.writeControl(keepFrom, false); err != nil {
			return err
		}
	}
	c := l.config
	l.runner.Allow(min(version+1+c.Train.MaxStaleness, c.Train.Batches) * c.Rollout.GroupsPerBatch)
	if err := l.evaluate(ctx, version); err != nil {
		return err
	}
	return l.writeControl(keepFrom, false)
}

func (l *loop) writeControl(keepFrom int, hold bool) error {
	return l.Folder.WriteControl(runfolder.Control{
		Batches: l.lastBatch(), KeepFrom: keepFrom, Keep: l.validator.keep(), Hold: hold, Patches: l.loader.TakesPatches(),
	})
}

package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/platform/timeuse"
	"github.com/memroll/memroll/internal/rollout/runner"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

type loop struct {
	*sample.Sampler
	config     *config.Config
	pool       *replicas.Pool
	servers    *wire.Servers
	clock      *timeuse.Clock
	log        *slog.Logger
	display    *progress.Display
	runner     *runner.Runner
	trainer    *trainer
	loader     *weights.Loader
	validator  *validator
	curriculum *curriculum
	levels     []*validator // by stage; nil for one with no level

	served replicas.Weights // only follow uses it
	streak streak
	// last is the version at which the run ends. It is lowered only to a batch
	// that has not yet appeared.
	last atomic.Int64
	// mayBeAsleep covers paused servers too. mustWake says that the run has
	// ended so, and that no trainer needs their GPUs.
	mayBeAsleep atomic.Bool
	mustWake    bool

	mu notify.Mutex
	// ready is the last version that was served and, if due, evaluated.
	// Colocated servers go to sleep for batch N only once it is N - 1, and the
	// next version cannot appear until then, so the two never overlap.
	ready int
}

func newLoop(s *sample.Sampler, e *wire.Engine, in *inputs, display *progress.Display) (*loop, error) {
	r, c, folder := e.Replicas, &e.Spec.Config, s.Folder
	if done := folder.Progress().Batches; done > c.Train.Batches {
		return nil, fault.Inputf("%s has %d batches already, more than --batches %d", folder.Dir(), done, c.Train.Batches)
	}
	dir, err := filepath.Abs(folder.Dir())
	if err != nil {
		return nil, err
	}
	l := &loop{
		Sampler: s, config: c, pool: r.Pool, clock: e.Clock, log: display.Logger(), display: display, ready: -1,
		trainer: newTrainer(dir, c.Train.TrainerTimeout, display.Logger()),
		loader:  weights.New(r.Servers, r.Model, path.Clean(cmp.Or(c.Train.ServerFolder, dir))),
	}
	l.loader.Limits = client.Options{Timeout: c.Train.LoadTimeout, Attempts: min(c.Policy.Attempts, 3)}
	l.loader.InFlight, l.loader.FullWeights = c.Train.MaxStaleness > 0, c.Trainer.LoRARank == 0
	if l.loader.FullWeights {
		l.loader.Patches = l.patches()
	}
	l.trainer.seen = l.timeTrainer
	l.last.Store(int64(c.Train.Batches))
	l.streak.replaced = folder.Progress().NoSignal
	l.validator, err = newValidator(e.Spec, e.Options, in.heldOut, folder, runfolder.EvalFile)
	if err != nil {
		return nil, err
	}
	l.curriculum, err = newCurriculum(folder, in.stages, c.Train.MaxStaleness, l.log)
	if err != nil {
		return nil, err
	}
	if err := l.openLevels(e); err != nil {
		return nil, err
	}
	o := s.RunnerOptions()
	o.Task, o.Admits, o.Urgent = l.curriculum.task, l.curriculum.admits, true
	o.Groups, o.Allowed, o.Refill = c.Train.Batches*c.Rollout.GroupsPerBatch, 0, c.Train.Refill
	timed, logged := o.BeforeCommit, o.AfterCommit
	o.AfterCommit = func(m runfolder.Metrics) {
		l.streak.measure(m)
		logged(m)
	}
	o.BeforeCommit = func(ctx context.Context, batch int, groups []runfolder.PendingGroup) (map[string]any, error) {
		staleness, err := l.handOver(ctx, batch, groups)
		if err != nil {
			return nil, err
		}
		stalled, err := l.stalled(ctx, batch, groups)
		if err != nil {
			return nil, err
		}
		if stalled {
			l.last.Store(int64(batch))
			l.runner.EndAt(batch * c.Rollout.GroupsPerBatch)
		}
		extra, err := timed(ctx, batch, groups)
		extra["staleness"] = staleness
		return extra, err
	}
	l.runner = runner.New(o)
	return l, nil
}

func (l *loop) colocated() bool { return l.config.Train.Placement == config.Colocated }

func (l *loop) lastBatch() int { return int(l.last.Load()) }

func (l *loop) run(ctx context.Context) (err error) {
	defer func() { l.reclaimGPUs(err) }()
	defer l.warnOfLonePatch()
	c, batches := l.config, l.Folder.Progress().Batches
	whole, err := lastWhole(l.trainer.dir)
	if err != nil {
		return err
	}
	// Another trainer than ours trains a batch again whose version has only a patch.
	untrained := l.colocated() && batches > whole
	if err := l.writeControl(0, untrained); err != nil {
		return err
	}
	switch {
	case whole == c.Train.Batches:
	case c.Train.StartTrainer:
		if err := l.trainer.start(l.servers.Trainer()); err != nil {
			return err
		}
		defer l.trainer.process.Stop()
		if err := l.clock.During(timeuse.Trainer, func() error { return l.trainer.awaitTrials(ctx) }); err != nil {
			return err
		}
	default:
		l.log.Info("the trainer is expected to be started elsewhere: memroll-trainer train " + l.trainer.dir)
	}
	first := 0 // the checkpoint that must be whole before the servers get any version
	if runfolder.Patched(l.trainer.dir, whole+1) {
		first = whole + 1
		l.log.Info(fmt.Sprintf("waiting for %s, which memroll-trainer makes from its patch; any other trainer must train batch %d again", runfolder.CheckpointName(first), first))
	}
	if untrained {
		first = batches
		if err := l.suspend(ctx); err != nil {
			return err
		}
		if err := l.writeControl(0, false); err != nil {
			return err
		}
	}

	defer l.display.Follow("groups", func() progress.Status {
		return l.Status(c.Train.Batches * c.Rollout.GroupsPerBatch)
	})()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return l.runner.Run(ctx) })
	g.Go(func() error { return l.trainer.watch(ctx, l.lastBatch) })
	g.Go(func() error { return l.follow(ctx, first) })
	return g.Wait()
}

func (l *loop) warnOfLonePatch() {
	if whole, err := lastWhole(l.trainer.dir); err == nil && runfolder.Patched(l.trainer.dir, whole+1) {
		l.log.Warn(fmt.Sprintf("version %d is stored only as a patch so far; a resume writes %s", whole+1, runfolder.CheckpointName(whole+1)))
	}
}

// timeTrainer tells the clock what the trainer is doing. What it writes with no batch waiting holds nothing up.
func (l *loop) timeTrainer(newest int, stepping, publishing bool) {
	hasBatch := l.Folder.Progress().Batches > newest
	l.clock.Set(timeuse.Stepping, hasBatch && stepping)
	l.clock.Set(timeuse.Publishing, hasBatch && publishing)
}

// handOver checks a batch's staleness and, where the trainer needs the
// servers' GPUs, frees them before it can see the batch.
func (l *loop) handOver(ctx context.Context, batch int, groups []runfolder.PendingGroup) (staleness int, err error) {
	for _, g := range groups {
		staleness = max(staleness, batch-1-int(g.OldestVersion))
	}
	if staleness > l.config.Train.MaxStaleness {
		return 0, fmt.Errorf("batch %d would be %d versions stale, above train.max_staleness; remove the folder's pending/ to sample it again", batch, staleness)
	}
	if l.colocated() {
		if err := l.awaitReady(ctx, batch-1); err != nil {
			return 0, err
		}
		return staleness, l.suspend(ctx)
	}
	return staleness, nil
}

func (l *loop) awaitReady(ctx context.Context, version int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.mu.Await(ctx, func() bool { return l.ready >= version })
}

func (l *loop) suspend(ctx context.Context) error {
	if err := l.clock.During(timeuse.Weights, func() error { return l.servers.Hold(ctx) }); err != nil {
		return err
	}
	l.mayBeAsleep.Store(true)
	if err := l.clock.During(timeuse.Weights, func() error { return l.pool.Suspend(ctx, l.loader) }); err != nil {
		return fmt.Errorf("putting the servers to sleep: %w", err)
	}
	return nil
}

// reclaimGPUs decides whether a run that ended with cause must wake the servers.
// Our own trainer has been stopped by then.
func (l *loop) reclaimGPUs(cause error) {
	l.mustWake = l.mayBeAsleep.Load()
	if !l.mustWake || !l.colocated() {
		return
	}
	_, dead := errors.AsType[*child.Death](cause)
	newest, _ := latest(l.trainer.dir)
	if !l.config.Train.StartTrainer && !dead && newest < l.Folder.Progress().Batches {
		l.mustWake = false
		l.log.Warn("the policy's servers stay asleep, since the trainer has their GPUs; the same command wakes them")
		return
	}
	_ = l.writeControl(0, true) // on a full disk the servers are woken all the same
}

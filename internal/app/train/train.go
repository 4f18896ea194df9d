// Package train is `grpo train`: rollouts, batch, trainer, checkpoint, every
// replica updated, and again.
//
// Its invariant: while the replicas serve version V, only the groups of the
// first V + 1 + max_staleness batches may be begun. All else follows from the
// run folder, so any of the three processes may be killed at any point.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// Summary is the content of summary.json.
type Summary struct {
	sample.Summary
	// Checkpoint is the last one's path within the run folder, and ServedAs
	// the model name under which the servers were left offering it.
	Checkpoint string `json:"checkpoint"`
	ServedAs   string `json:"served_as"`
	runfolder.Hardware
	// BatchesMoved counts the batches that changed the weights, by the trainer's record.
	BatchesMoved *int `json:"batches_moved,omitempty"`
	// NoSignal says why the run ended early or moved no weight.
	NoSignal string `json:"no_signal,omitempty"`
	// The rest are absent without held-out tasks. The three means are over the same ones.
	EvalBefore  *float64 `json:"eval_before,omitempty"`
	EvalAfter   *float64 `json:"eval_after,omitempty"`
	EvalBest    *float64 `json:"eval_best,omitempty"`
	BestVersion *int     `json:"best_version,omitempty"`
}

// Run trains in dir, going on from what it holds. A run that cannot learn ends with a [NoSignal].
func Run(ctx context.Context, c config.Config, dir string, display *progress.Display) (Summary, error) {
	s, err := run(ctx, c, dir, display)
	if death, ok := errors.AsType[*child.Death](err); ok && len(death.Lines) > 1 {
		for _, line := range death.Lines {
			display.Logger().Info("| " + line)
		}
	}
	return s, err
}

func run(ctx context.Context, c config.Config, dir string, display *progress.Display) (_ Summary, err error) {
	began, log := time.Now(), display.Logger()
	if err := settle(&c); err != nil {
		return Summary{}, err
	}
	if err := sample.CheckAddresses(&c); err != nil {
		return Summary{}, err
	}
	if c.Train.StartTrainer {
		if _, err := child.Find(); err != nil {
			return Summary{}, err
		}
	}
	// The servers are touched before the folder is opened, and must be left
	// alone if a twin is using them.
	if runfolder.InUse(dir) {
		return Summary{}, fault.Inputf("%s is in use by another run; wait for it, or choose another --out", dir)
	}
	tasks, heldOut, err := openTasks(&c)
	if err != nil {
		return Summary{}, err
	}
	defer tasks.Close()
	if heldOut != nil {
		defer heldOut.Close()
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer func() { // the death of a child explains the errors that follow from it
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	engine, stopServer, err := connect(ctx, fail, c, dir, log)
	if err != nil {
		return Summary{}, err
	}
	var l *loop
	defer func() { // last, when nothing else of ours calls the servers
		if l != nil && l.mustWake && len(c.Policy.URLs) > 0 {
			leaveAwake(ctx, &c, log)
		}
	}()
	defer stopServer()
	defer engine.Close()

	rejected, err := runfolder.DropRejected(dir)
	if err != nil {
		return Summary{}, err
	}
	if rejected > 0 {
		log.Info(fmt.Sprintf("batch %d is sampled again, since the trainer disagreed with its logprobs", rejected))
	}
	pinned := engine.Spec.Config.TrainPins()
	sampler, err := sample.Open(ctx, engine, tasks, dir, pinned, log)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, sampler.Close(err == nil)) }()
	l, err = newLoop(sampler, engine, heldOut, display)
	if err != nil {
		return Summary{}, err
	}
	if err := l.run(ctx); err != nil {
		return Summary{}, err
	}
	s, err := l.summarize(began)
	if err != nil {
		return s, err
	}
	verdict := l.judge(&s)
	return s, cmp.Or(sampler.Folder.WriteSummary(s), verdict)
}

// settle refuses settings that cannot train, and fills in those that follow from others.
func settle(c *config.Config) error {
	switch {
	case c.Train.Batches == 0:
		return fault.Inputf("say how long to train with --batches N")
	case !c.Policy.API.HasIDs():
		return fault.Inputf("GRPO needs the sampled ids and their logprobs, which --api chat does not give")
	case c.Sampling.Temperature == 0:
		return fault.Inputf("sampling.temperature is 0, so a group's members would all be alike; eval.temperature is the one for greedy evaluation")
	}
	if c.Reward.Metric == reward.MetricJudge && c.Trainer.LoRARank == 0 {
		if err := wire.Apart(c, "judge", c.Judge.URL); err != nil {
			return err
		}
	}
	c.Trainer.Offload = c.Trainer.Offload || c.Train.Placement == config.Colocated
	if len(c.Policy.URLs) == 0 {
		if c.Trainer.Model == "" {
			c.Trainer.Model, c.Policy.Model = c.Policy.Model, ""
		}
		if c.Trainer.Model == "" {
			return fault.Inputf("name vLLM's servers with --policy URL, or a model for the local server with --model DIR|HUB-ID")
		}
	}
	// The trainer has a working directory of its own.
	if info, err := os.Stat(c.Trainer.Model); err == nil && info.IsDir() {
		c.Trainer.Model, err = filepath.Abs(c.Trainer.Model)
		return err
	}
	return nil
}

// openTasks returns no held-out list if no file is named for it.
func openTasks(c *config.Config) (tasks, heldOut *tasklist.List, err error) {
	open := func(files tasklist.Settings) (*tasklist.List, error) {
		l, err := tasklist.Open(files, c.Seed)
		if err != nil {
			return nil, err
		}
		if err := c.Web.Serves(env.NeedTools(l.Environments()...)); err != nil {
			return nil, errors.Join(err, l.Close())
		}
		return l, nil
	}
	if tasks, err = open(c.Tasks); err != nil || len(c.Eval.Files) == 0 {
		return tasks, nil, err
	}
	held := c.Tasks
	held.Files, held.Limit, held.Shuffle = c.Eval.Files, c.Eval.Limit, false
	if heldOut, err = open(held); err != nil {
		return nil, nil, errors.Join(err, tasks.Close())
	}
	if !c.Eval.AllowOverlap {
		if err := tasklist.Disjoint(tasks, heldOut); err != nil {
			return nil, nil, errors.Join(err, tasks.Close(), heldOut.Close())
		}
	}
	return tasks, heldOut, nil
}

// connect starts the local server, or readies the ones that were named.
func connect(ctx context.Context, fail context.CancelCauseFunc, c config.Config, dir string, log *slog.Logger) (e *wire.Engine, stop func(), err error) {
	asked := c
	if stop = func() {}; len(c.Policy.URLs) == 0 {
		stop, err = startServer(ctx, fail, &c, log)
	} else {
		err = rouseServers(ctx, &c, dir, log)
	}
	if err != nil {
		return nil, nil, err
	}
	if e, err = wire.OpenEngine(ctx, c, true, log); err != nil {
		stop()
		return nil, nil, err
	}
	// config.yaml must be able to resume the run, so it has no passing port.
	stored := &e.Spec.Config
	stored.Policy.URLs, stored.Embedder.URL = asked.Policy.URLs, asked.Embedder.URL
	stored.Trainer.Model = strings.TrimRight(cmp.Or(c.Trainer.Model, e.Spec.Model.Root, e.Spec.Model.ID), "/")
	if err := checkServers(ctx, stored, e.Replicas, log); err != nil {
		e.Close()
		stop()
		return nil, nil, err
	}
	return e, stop, nil
}

func checkServers(ctx context.Context, c *config.Config, r *policy.Replicas, log *slog.Logger) error {
	if r.Model.Parent != "" {
		return fault.Inputf("%s is an adapter; train from its base model %s, or merge it first", r.Model.ID, r.Model.Parent)
	}
	if r.Model.Root != "" && strings.TrimRight(r.Model.Root, "/") != c.Trainer.Model {
		if differ, _ := weights.Differ(r.Model.Root, c.Trainer.Model); differ {
			return fault.Inputf("the trainer starts from %s, but the servers loaded other weights, from %s; serve the model that is to be trained", c.Trainer.Model, r.Model.Root)
		}
		log.Info(fmt.Sprintf("the servers loaded %s and the trainer starts from %s; the run stops if their logprobs disagree", r.Model.Root, c.Trainer.Model))
	}
	for _, s := range r.Up() {
		warning, err := weights.Check(ctx, s, weights.Needs{Adapters: c.Trainer.LoRARank > 0, Rank: c.Trainer.LoRARank, Sleep: c.Train.Placement == config.Colocated})
		if err != nil {
			return err
		}
		if warning != "" {
			log.Warn(warning)
		}
	}
	return nil
}

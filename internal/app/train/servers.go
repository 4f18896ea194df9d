package train

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// connect starts the local server, or readies the ones that were named. Closing
// the engine stops the local server.
func connect(ctx context.Context, fail context.CancelCauseFunc, c config.Config, hooks *wire.Hooks, dir string, log *slog.Logger) (_ *wire.Engine, err error) {
	asked, stop := c, func() {}
	if len(c.Policy.URLs) == 0 {
		stop, err = startServer(ctx, fail, &c, log)
	} else {
		err = recoverServers(ctx, &c, dir, log)
	}
	if err != nil {
		return nil, err
	}
	e, err := wire.OpenEngine(ctx, c, hooks, true, log)
	if err != nil {
		stop()
		return nil, err
	}
	closeParts := e.Close
	e.Close = func() {
		closeParts()
		stop()
	}
	// config.yaml must be able to resume the run, so it has no passing port.
	stored := &e.Spec.Config
	stored.Policy.URLs, stored.Embedder.URL = asked.Policy.URLs, asked.Embedder.URL
	stored.Trainer.Model = strings.TrimRight(cmp.Or(c.Trainer.Model, e.Spec.Model.Root, e.Spec.Model.ID), "/")
	if err := checkServers(ctx, stored, e.Replicas, log); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// checkServers refuses servers that do not hold the starting model, or cannot load its checkpoints.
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

// startServer runs the local server and points c at it. If it dies, so does the run.
func startServer(ctx context.Context, fail context.CancelCauseFunc, c *config.Config, log *slog.Logger) (stop func(), err error) {
	if err := tryGPUs(ctx, c); err != nil {
		return nil, err
	}
	flags := []string{"--logprobs-mode=processed_logprobs"}
	if c.Policy.Model != "" {
		flags = append(flags, "--served-model-name="+c.Policy.Model)
	}
	return wire.StartLocal(ctx, fail, c, log, c.Trainer.Model, flags...)
}

// tryGPUs does the trainer's trials ahead of it, so that the local server does
// not load a large model on a machine that cannot train it.
func tryGPUs(ctx context.Context, c *config.Config) error {
	if !c.Train.StartTrainer || c.Trainer.Device != "cuda" {
		return nil
	}
	trial, err := child.Start("the trial of the trainer's GPUs", nil,
		"check", "--quick", "--device=cuda", "--precision="+c.Trainer.Precision, fmt.Sprint("--processes=", c.Trainer.Processes))
	if err != nil {
		return err
	}
	defer trial.Stop()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-trial.Life.Done():
	}
	if !trial.Succeeded() {
		return trial.Death()
	}
	return nil
}

// recoverServers wakes servers that an earlier process left asleep or paused.
func recoverServers(ctx context.Context, c *config.Config, dir string, log *slog.Logger) error {
	// A trainer that we did not start may be using their GPUs at this moment.
	if folder, err := runfolder.Inspect(dir); err == nil && c.Train.Placement == config.Colocated && !c.Train.StartTrainer && !runfolder.Held(dir) {
		batches, err := folder.Batches()
		if err != nil {
			return err
		}
		if newest, _ := latest(dir); newest < len(batches) {
			log.Info(fmt.Sprintf("waiting for the trainer to publish version %d before the servers are woken", len(batches)))
		}
		if err := newTrainer(dir, c.Train.TrainerTimeout, log).watch(ctx, func() int { return len(batches) }); err != nil {
			return err
		}
	}
	return wire.RecoverPolicy(ctx, c, false)
}

// leaveAwake wakes the servers of a run that has failed or was interrupted.
func leaveAwake(ctx context.Context, c *config.Config, log *slog.Logger) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), c.Train.LoadTimeout)
	defer cancel()
	log.Info("waking the policy's servers")
	if err := wire.RecoverPolicy(ctx, c, false); err != nil {
		log.Warn(fmt.Sprintf("the policy's servers could not be woken, and the next run tries again: %v", err))
	}
}

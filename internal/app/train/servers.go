package train

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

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
	case <-trial.Exited():
	}
	if !trial.Succeeded() {
		return trial.Death()
	}
	return nil
}

// rouseServers wakes servers that an earlier process left asleep or paused.
func rouseServers(ctx context.Context, c *config.Config, dir string, log *slog.Logger) error {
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

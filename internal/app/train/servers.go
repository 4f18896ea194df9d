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

// launch starts the servers that c lacks, and readies those that it names. It
// returns the context for the calls to them.
func launch(ctx context.Context, c *config.Config, dir string, log *slog.Logger) (context.Context, *wire.Servers, error) {
	if err := awaitOutsideTrainer(ctx, c, dir, log); err != nil {
		return ctx, nil, err
	}
	o := wire.LaunchOptions{Dir: dir}
	if len(c.Policy.URLs) == 0 {
		o.Job = serversJob(c)
		o.Approve = func(s *wire.Servers) error { return tryGPUs(ctx, c, s, dir, log) }
	} else if err := wire.RecoverPolicy(ctx, c, false); err != nil { // an earlier process may have left them asleep
		return ctx, nil, err
	}
	return wire.Launch(ctx, c, o, log)
}

func serversJob(c *config.Config) wire.Job {
	return wire.Job{Model: c.Trainer.Model, Name: c.Policy.Model, Train: true}
}

// connect opens the engine, on servers that can be trained with.
func connect(ctx context.Context, c config.Config, hooks *wire.Hooks, log *slog.Logger) (*wire.Engine, error) {
	e, err := wire.OpenEngine(ctx, c, hooks, true, log)
	if err != nil {
		return nil, err
	}
	stored := &e.Spec.Config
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

// tryGPUs does the trainer's trials ahead of it, so that no server loads a large
// model on a machine that cannot train it. A trainer that is not ours is told its place.
func tryGPUs(ctx context.Context, c *config.Config, s *wire.Servers, dir string, log *slog.Logger) error {
	args, variables := s.Trainer()
	if !c.Train.StartTrainer && args != nil {
		log.Info(fmt.Sprintf("the plan leaves room for: %s memroll-trainer train %s %s", strings.Join(variables, " "), dir, strings.Join(args, " ")))
	}
	if !c.Train.StartTrainer || c.Trainer.Device != "cuda" {
		return nil
	}
	processes := max(c.Trainer.Processes, 1)
	if planned := s.Plan.Trainer; planned != nil {
		processes = len(planned.GPUs)
	}
	trial, err := child.StartWith(variables, "the trial of the trainer's GPUs", nil,
		"check", "--quick", "--device=cuda", "--precision="+c.Trainer.Precision, fmt.Sprint("--processes=", processes))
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

// awaitOutsideTrainer waits for a trainer that we did not start, if it may be
// using the servers' GPUs at this moment.
func awaitOutsideTrainer(ctx context.Context, c *config.Config, dir string, log *slog.Logger) error {
	if c.Train.Placement != config.Colocated || c.Train.StartTrainer || runfolder.Held(dir) {
		return nil
	}
	folder, err := runfolder.Inspect(dir)
	if err != nil {
		return nil //nolint:nilerr // the folder is new, or opening it will say what is wrong
	}
	batches, err := folder.Batches()
	if err != nil {
		return err
	}
	if whole, _ := lastWhole(dir); whole < len(batches) {
		log.Info(fmt.Sprintf("waiting for the trainer to write checkpoint %d before the servers are woken", len(batches)))
	}
	return newTrainer(dir, c.Train.TrainerTimeout, log).watch(ctx, func() int { return len(batches) })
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

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/runfolder"
)

const loopGroups, loopCapacity = 8, 64

func loopRow(b *bench) []figure {
	play := func(staleness, batches int, t *simulatedTrainer) result {
		return b.run(scenario{
			name: fmt.Sprint("the loop, max_staleness ", staleness), client: grpoTrain, beside: t.run,
			tasks: even, groups: batches * loopGroups, inFlight: 128,
			servers:  servers(workload.Options{Median: 100 * time.Millisecond, Capacity: loopCapacity}),
			settings: []string{"train.start_trainer=false", fmt.Sprint("train.max_staleness=", staleness), fmt.Sprint("rollout.groups_per_batch=", loopGroups)},
		})
	}
	var inTurn simulatedTrainer
	strict := play(0, 4, &inTurn)
	if b.err != nil {
		return nil
	}
	whole := workload.Span{From: strict.Working[0].From, To: inTurn.work[len(inTurn.work)-1].To}
	idle := 100 - 100*covered(whole, slices.Concat(strict.Working, inTurn.work))

	alongside := simulatedTrainer{takes: time.Duration(covered(whole, inTurn.work) * float64(whole.To.Sub(whole.From)) / float64(len(inTurn.work)))}
	stale := play(1, 9, &alongside)
	if b.err != nil {
		return nil
	}
	// The two sides fall into step at the first checkpoint, and after the last batch the servers have nothing to do.
	steady := workload.Span{From: alongside.work[0].To, To: stale.Working[len(stale.Working)-1].To}
	policy, trainer := 100*covered(steady, stale.Working), 100*covered(steady, alongside.work)
	slots := 0.0
	for _, held := range stale.Held {
		slots += 100 * covered(steady, []workload.Span{held}) / loopCapacity
	}
	return []figure{
		note("time in which neither the servers nor the trainer work", "%.1f%%", idle).wants("under 3%", idle < 3),
		note("with `max_staleness` 1, time in which each has work", "servers %.1f%%, trainer %.1f%%", policy, trainer).wants("at least 90% each", min(policy, trainer) >= 90),
		note("the servers' slots in use in that time", "%.1f%%", slots),
	}
}

// covered returns the share of window that lies in any of spans.
func covered(window workload.Span, spans []workload.Span) float64 {
	spans = slices.SortedFunc(slices.Values(spans), func(a, b workload.Span) int { return a.From.Compare(b.From) })
	var sum time.Duration
	reached := window.From
	for _, s := range spans {
		if s.From.After(reached) {
			reached = s.From
		}
		if s.To.After(window.To) {
			s.To = window.To
		}
		if s.To.After(reached) {
			sum, reached = sum+s.To.Sub(reached), s.To
		}
	}
	return sum.Seconds() / window.To.Sub(window.From).Seconds()
}

// A simulatedTrainer keeps the trainer's side of the run folder, and waits
// where the real one computes. Its checkpoints are empty, and count as full weights.
type simulatedTrainer struct {
	// takes is its time for a batch; 0 is as long as it waited for that batch.
	takes time.Duration
	work  []workload.Span
}

// trainerPoll is how often the real trainer looks for a batch.
const trainerPoll = 20 * time.Millisecond

func (t *simulatedTrainer) run(ctx context.Context, dir string) error {
	if err := await(ctx, filepath.Join(dir, "control.json")); err != nil {
		return err
	}
	var told runfolder.Control
	control, err := os.ReadFile(filepath.Join(dir, "control.json"))
	if err == nil {
		err = json.Unmarshal(control, &told)
	}
	for version := 1; version <= told.Batches && err == nil; version++ {
		err = t.train(ctx, dir, version)
	}
	return err
}

func (t *simulatedTrainer) train(ctx context.Context, dir string, version int) error {
	waiting := time.Now()
	if err := await(ctx, filepath.Join(dir, runfolder.BatchName(version))); err != nil {
		return err
	}
	began := time.Now()
	takes := cmp.Or(t.takes, began.Sub(waiting))
	status := runfolder.TrainerStatus{Format: 1, State: "training", Version: version - 1, Beat: int64(version)}
	if err := atomicfile.WriteJSON(filepath.Join(dir, "trainer.status.json"), status); err != nil {
		return err
	}
	if err := sleep(ctx, time.Until(began.Add(takes))); err != nil {
		return err
	}
	t.work = append(t.work, workload.Span{From: began, To: time.Now()})
	return os.MkdirAll(filepath.Join(dir, runfolder.CheckpointName(version)), 0o777)
}

func await(ctx context.Context, path string) error {
	for {
		if _, err := os.Stat(path); err == nil {
			return nil
		}
		if err := sleep(ctx, trainerPoll); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

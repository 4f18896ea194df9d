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

const (
	loopGroups, loopCapacity = 8, 64
	// loopReload is a fiftieth of the servers' work on a batch, as 6 s is of 5 minutes.
	loopReload = 60 * time.Millisecond
	// loopCycles is how many versions the slots are measured over. It is even, as
	// under max_staleness 1 long and short ones can take turns.
	loopCycles = 6
)

var loopServer = workload.Options{Median: 100 * time.Millisecond, Capacity: loopCapacity}

func loopScenario(name string, staleness, batches, inFlight int, server workload.Options, t *simulatedTrainer) scenario {
	return scenario{
		name: fmt.Sprintf("the loop, max_staleness %d%s", staleness, name), client: grpoTrain, beside: t.run,
		tasks: even, groups: batches * loopGroups, inFlight: inFlight, servers: servers(server),
		settings: []string{"train.start_trainer=false", fmt.Sprint("train.max_staleness=", staleness), fmt.Sprint("rollout.groups_per_batch=", loopGroups)},
	}
}

func loopRow(b *bench) []figure {
	const batches = 3
	var inTurn simulatedTrainer
	strict := b.run(loopScenario("", 0, batches, 2*loopCapacity, loopServer, &inTurn))
	if b.err != nil {
		return nil
	}
	whole := workload.Span{From: strict.Working[0].From, To: inTurn.work[len(inTurn.work)-1].To}
	idle := 100 - 100*covered(whole, slices.Concat(strict.Working, inTurn.work))
	figures := []figure{note("time in which neither the servers nor the trainer work", "%.1f%%", idle).wants("under 3%", idle < 3)}

	// This is what the servers would take for a batch if no slot ever stood empty.
	work := strict.Busy / (batches * loopCapacity)
	var ours, theirs overlap
	for _, c := range []struct {
		trainer   string
		takes     time.Duration
		staleness int
	}{{"as slow as the servers", work, 1}, {"as slow as the servers", work, 2}, {"that takes 3/4 of their time", work * 3 / 4, 1}} {
		ours, theirs = b.overlap(c.trainer, c.takes, c.staleness, false), b.overlap(c.trainer, c.takes, c.staleness, true)
		what := fmt.Sprintf("slots in use with `max_staleness` %d and a trainer %s, against draining", c.staleness, c.trainer)
		figures = append(figures, note(what, "%.1f%% against %.1f%%", ours.slots, theirs.slots).wants("at least 95%", ours.slots >= 95))
	}
	prefilled := func(o overlap) float64 { return float64(o.Read.Prefilled+o.Answer.Prefilled) / float64(o.Steps) }
	return append(figures,
		note("the last two runs, from their first request to their last", "%.1f%% against %.1f%%", ours.throughout, theirs.throughout),
		note("their client's CPU and prefilled tokens per step, and its peak memory", "%.2f against %.2f ms; %.0f against %.0f; %.0f against %.0f MB",
			ours.msPerStep(), theirs.msPerStep(), prefilled(ours), prefilled(theirs), ours.peakMB, theirs.peakMB))
}

// An overlap is a run whose servers work beside the trainer, with the percentage of their slots in use.
type overlap struct {
	result
	// slots is over whole cycles, from the first checkpoint to the one that lets
	// the last batch begin. throughout includes the run's start and end.
	slots, throughout float64
}

// overlap plays such a run. The baseline drains for each reload, and its requests
// queue in the server, in the order in which they come. Otherwise they wait in the client.
func (b *bench) overlap(trainer string, takes time.Duration, staleness int, baseline bool) overlap {
	// With only an eighth more than its slots, the server runs dry whenever the client is busy.
	server, inFlight := loopServer, loopCapacity+loopCapacity/4
	server.Reload, server.CacheTokens = loopReload, workload.CacheTokens
	if baseline {
		trainer, server.Drains, inFlight = trainer+", draining", true, 2*loopCapacity
	}
	t := simulatedTrainer{takes: takes}
	r := b.run(loopScenario(", a trainer "+trainer, staleness, loopCycles+staleness+2, inFlight, server, &t))
	if b.err != nil {
		return overlap{}
	}
	inUse := func(from, to time.Time) (percent float64) {
		for _, held := range r.Held {
			percent += 100 * covered(workload.Span{From: from, To: to}, []workload.Span{held}) / loopCapacity
		}
		return percent
	}
	return overlap{r, inUse(t.work[0].To, t.work[loopCycles].To), inUse(r.Working[0].From, r.Working[len(r.Working)-1].To)}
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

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

	"github.com/samber/lo"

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
	loopCycles = 4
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
	slow := simulatedTrainer{takes: lo.MeanBy(inTurn.work, func(s workload.Span) time.Duration { return s.To.Sub(s.From) })}
	behind := b.run(loopScenario(", a slow trainer", 1, 9, 2*loopCapacity, loopServer, &slow))
	if b.err != nil {
		return nil
	}
	const slotsWith = "slots in use with `max_staleness` %d and a trainer %s"
	figures = append(figures, note(fmt.Sprintf(slotsWith, 1, "as slow as a batch sampled alone, its tail included; no reload time"),
		"%.1f%% (the trainer's pace allows about %.0f%%)", inUse(behind, slow.work[0].To, behind.Working[len(behind.Working)-1].To), 100*work.Seconds()/slow.takes.Seconds()))

	slots := func(o overlap, what, value string) figure {
		return note(fmt.Sprintf(slotsWith, o.staleness, what), "%.1f%%%s", o.slots, value).wants("at least 95%", o.slots >= 95)
	}
	var ours, theirs overlap
	for _, staleness := range []int{1, 2} {
		ours, theirs = b.overlap(overlap{staleness: staleness, takes: work}), b.overlap(overlap{staleness: staleness, takes: work, drains: true})
		figures = append(figures, slots(ours, "as slow as full servers, against draining", fmt.Sprintf(" against %.1f%%", theirs.slots)))
	}
	prefilled := func(o overlap) float64 { return float64(o.Read.Prefilled+o.Answer.Prefilled) / float64(o.Steps) }
	figures = append(figures, note("the last two runs' client CPU and prefilled tokens per step, and peak memory", "%.2f against %.2f ms; %.0f against %.0f; %.0f against %.0f MB",
		ours.msPerStep(), theirs.msPerStep(), prefilled(ours), prefilled(theirs), ours.peakMB, theirs.peakMB))

	for i, what := range []string{"that takes 3/4 of their time", "that takes 3/4, with the servers and the trainer three times as slow"} {
		o := b.overlap(overlap{staleness: 1, takes: work * 3 / 4, stretch: time.Duration(1 + 2*i)})
		figures = append(figures, slots(o, what, ""), o.path(work))
	}
	return figures
}

// An overlap is a run whose servers work beside the trainer.
type overlap struct {
	staleness int
	// stretch, unless 0, multiplies takes, which is the trainer's time, and the times of the policy's server.
	takes, stretch time.Duration
	// drains is the baseline: it drains for each reload, and its requests queue
	// in the server, in the order in which they come. Otherwise they wait in the client.
	drains bool

	result
	steps []workload.Span // the trainer's
	// slots is the percentage in use from the first checkpoint to the one that lets the last batch begin.
	slots float64
}

func (b *bench) overlap(o overlap) overlap {
	o.stretch = max(o.stretch, 1)
	batches := loopCycles + o.staleness + 2
	// With only an eighth more than its slots, the server runs dry whenever the client is busy.
	server, inFlight := loopServer, loopCapacity+loopCapacity/4
	server.Median, server.Reload, server.Drains = o.stretch*server.Median, o.stretch*loopReload, o.drains
	server.CacheTokens, server.Traced = workload.CacheTokens, batches*loopGroups
	t := simulatedTrainer{takes: o.stretch * o.takes}
	name := fmt.Sprintf(", a trainer of %.1f s", t.takes.Seconds())
	if o.drains {
		name, inFlight = name+", draining", 2*loopCapacity
	}
	o.result = b.run(loopScenario(name, o.staleness, batches, inFlight, server, &t))
	if b.err == nil {
		o.steps, o.slots = t.work, inUse(o.result, t.work[0].To, t.work[loopCycles].To)
	}
	return o
}

// path divides the time from one checkpoint to the next but one, under max_staleness 1.
// The first lets a batch begin, and the other is made from that batch.
func (o overlap) path(work time.Duration) figure {
	var parts [5]float64
	for i := range min(loopCycles, len(o.steps)) {
		groups := o.Groups[(i+2)*loopGroups:][:loopGroups]
		first := slices.MinFunc(groups, func(a, b workload.Span) int { return a.From.Compare(b.From) }).From
		last := slices.MaxFunc(groups, func(a, b workload.Span) int { return a.To.Compare(b.To) }).To
		free := lo.Latest(last, o.steps[i+1].To)
		at := []time.Time{o.steps[i].To, first, last, free, o.steps[i+2].From, o.steps[i+2].To}
		for k := range parts {
			parts[k] += at[k+1].Sub(at[k]).Seconds() / loopCycles
		}
	}
	return note(fmt.Sprintf("in that run, what must fit in the %.1f s of two batches' work", (2*o.stretch*work).Seconds()),
		"hand-off %.2f s, sampling %.2f s, a busy trainer %.2f s, storing %.2f s, training %.2f s", parts[0], parts[1], parts[2], parts[3], parts[4])
}

// inUse returns the percentage of the slots that were held between two times.
func inUse(r result, from, to time.Time) (percent float64) {
	for _, held := range r.Held {
		percent += 100 * covered(workload.Span{From: from, To: to}, []workload.Span{held}) / loopCapacity
	}
	return percent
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

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/memroll/memroll/bench/internal/workload"
)

// A row measures one target. What it returns is dropped if b.err is set.
type row struct {
	name    string
	measure func(*bench) []figure
}

var rows = []row{
	{"cpu", cpuRow}, {"profile", profileRow}, {"flat", flatRow}, {"wall", wallRow}, {"busy", busyRow}, {"loop", loopRow},
	{"prefill", prefillRow}, {"real-prefill", realPrefillRow}, {"embedding", embeddingRow},
	{"memory", memoryRow}, {"documents", documentsRow}, {"trainer", trainerRow}, {"patch", patchRow},
	// This comes last, as it raises the peak memory that later clients would inherit.
	{"hooks", hooksRow},
}

func rowNames() (names []string) {
	for _, r := range rows {
		names = append(names, r.name)
	}
	return names
}

const (
	embedLatency = 10 * time.Millisecond
	// level is the most that a figure may rise and still count as flat.
	level = 1.2
)

func servers(o workload.Options) serverSpec { return serverSpec{Options: o} }

// The scenarios that several rows read. Latencies are as short as keeps the
// stated number of trajectories in flight.
var (
	paced = scenario{
		name: "128 trajectories", groups: 8, inFlight: 128,
		servers: servers(workload.Options{Median: 500 * time.Millisecond, Traced: 8}),
	}
	short = scenario{name: "128 in flight", tasks: even, groups: 32, inFlight: 128, servers: quick}
	long  = scenario{name: "128 in flight, ten times as long", tasks: even, groups: 320, inFlight: 128, servers: quick}
	wide  = scenario{name: "4,096 in flight", tasks: even, groups: 288, inFlight: 4096, servers: servers(workload.Options{Median: 2500 * time.Millisecond})}

	quick = servers(workload.Options{Median: 50 * time.Millisecond})
	// even has about the mean number of questions in each task, so that runs of
	// different lengths do the same work, and none waits for one long task.
	even = taskFile{questions: 3}
)

func (s scenario) by(client string) scenario {
	s.name, s.client = s.name+", "+client, client
	return s
}

func cpuRow(b *bench) []figure {
	batch := scenario{
		name: "two batches", tasks: taskFile{tasks: 32}, groups: 32, inFlight: 128,
		servers: servers(workload.Options{Median: quick.Median, Traced: 32}),
	}
	ours, theirs, tuned := b.run(batch), b.run(batch.by(baseline)), b.run(batch.by(tunedBaseline))
	same := 0
	for seed, prompt := range ours.Prompts {
		if theirs.Prompts[seed] == prompt && tuned.Prompts[seed] == prompt {
			same++
		}
	}
	compare := func(what string, ours, r result) figure {
		return note(what, "1/%.1f (%.2f against %.2f ms)", r.msPerStep()/ours.msPerStep(), ours.msPerStep(), r.msPerStep())
	}
	steps := max(ours.Steps, theirs.Steps, tuned.Steps)
	return []figure{
		compare("client CPU per step, against the baseline", ours, theirs).wants("at most 1/10", 10*ours.msPerStep() <= theirs.msPerStep()),
		compare("against the baseline tuned with memroll's own savings", ours, tuned),
		compare("against the baseline at 500 ms, where both are mostly idle", b.run(paced), b.run(paced.by(baseline))),
		note("steps in which all three send the same prompt ids", "%d of %d", same, steps).wants("all", same == steps),
	}
}

func flatRow(b *bench) []figure {
	// A step costs less on busy cores than on idle ones, so both runs are offered the same steps a second.
	narrow := scenario{
		name: "128 in flight at the same rate", tasks: even, groups: 96, inFlight: 128,
		servers: servers(workload.Options{Median: wide.servers.Median * 128 / 4096}),
	}
	few, saturated, many := b.run(narrow), b.run(long), b.run(wide)
	against := func(what string, r result) figure {
		return note(what, "%.2f × (%.2f against %.2f ms)", many.msPerStep()/r.msPerStep(), many.msPerStep(), r.msPerStep())
	}
	return []figure{
		against("CPU per step, 4,096 trajectories in flight against 128", few).
			wants(fmt.Sprintf("at most %v ×", level), many.msPerStep() <= level*few.msPerStep()),
		against("against 128 at a latency that leaves the cores no rest", saturated),
		note("most requests that the server held at once", "%d and %d", many.PeakInFlight, few.PeakInFlight),
		note("digests of the first 8 groups", "`%s` and `%s`", many.digest, few.digest).wants("equal", many.digest == few.digest),
	}
}

func wallRow(b *bench) (figures []figure) {
	latency := paced.servers.Median
	for _, c := range []struct {
		what          string
		probe, lookup time.Duration
	}{
		{"start-up probes that take no time", 0, 0},
		{"start-up completions that take 500 ms", latency, 0},
		{"every start-up request, even the list of models, at 500 ms", latency, latency},
	} {
		s := paced
		if c.probe > 0 {
			s.name, s.servers.Probe, s.servers.Lookup = c.what, c.probe, c.lookup
		}
		r := b.run(s)
		if b.err != nil {
			return nil
		}
		ratio := r.wall.Seconds() / r.Longest.Seconds()
		f := note("wall time against the slowest trajectory's latencies, with "+c.what, "%.3f × (%.1f against %.1f s; first step at %.2f s)",
			ratio, r.wall.Seconds(), r.Longest.Seconds(), r.Working[0].From.Sub(r.began).Seconds())
		figures = append(figures, f.wants("at most 1.07 ×", ratio <= 1.07))
	}
	return figures
}

func busyRow(b *bench) []figure {
	const capacity = 16
	r := b.run(scenario{name: "limited capacity", groups: 224, inFlight: 2 * capacity, servers: servers(workload.Options{Median: 25 * time.Millisecond, Capacity: capacity})})
	busy := 100 * r.Busy.Seconds() / (capacity * r.wall.Seconds())
	return []figure{note("a limited server's slots in use, from the client's start to its exit", "%.1f%%", busy).wants("at least 97%", busy >= 97)}
}

func embeddingRow(b *bench) []figure {
	few, many := b.run(paced), b.run(wide)
	trips := max(few.RoundTrips, many.RoundTrips)
	// A trajectory's first step has nothing to embed.
	calls := func(r result, s scenario) float64 {
		return float64(r.EmbedCalls) / float64(r.Steps-s.groups*workload.GroupSize)
	}
	return []figure{
		note("most embedding calls in a row for one step", "%d", trips).wants("at most 1", trips == 1),
		note("embedding calls for each step that embeds, at 128 and 4,096 in flight", "%.2f and %.2f", calls(few, paced), calls(many, wide)).
			wants("below 0.5 at 4,096", calls(many, wide) < 0.5),
	}
}

func memoryRow(b *bench) []figure {
	large := short
	large.name, large.tasks.copies = short.name+", large task file", 20
	first, longer, larger, many := b.run(short), b.run(long), b.run(large), b.run(wide)
	growth := func(what string, r result) figure {
		ratio := r.peakMB / first.peakMB
		return note(what, "%.2f × (%.0f against %.0f MB)", ratio, r.peakMB, first.peakMB).wants(fmt.Sprintf("at most %v ×", level), ratio <= level)
	}
	peak := max(first.peakMB, longer.peakMB, larger.peakMB)
	return []figure{
		note("peak resident memory, 128 in flight", "%.0f MB", peak).wants("under 500 MB", peak < 500),
		note("4,096 in flight", "%.0f MB", many.peakMB).wants("under 3,000 MB", many.peakMB < 3000),
		growth("a run ten times as long", longer),
		growth("a task file twenty times as large", larger),
	}
}

func documentsRow(b *bench) []figure {
	of := func(documents, groups int) result {
		return b.run(scenario{
			name: fmt.Sprint(documents, " documents"), tasks: taskFile{tasks: groups, documents: documents, questions: 1},
			groups: groups, inFlight: 128, servers: quick,
		})
	}
	few, many := of(200, 128), of(800, 40)
	ratio := many.msPerStep() / few.msPerStep()
	return []figure{
		note("CPU per step, 800 documents against 200", "%.2f × (%.2f against %.2f ms)", ratio, many.msPerStep(), few.msPerStep()).wants("at most 1.2 ×", ratio <= 1.2),
	}
}

// layouts plays a scenario in the default layout and in chunk-last.
func layouts[T any](s scenario, play func(scenario) T) (shared, last T) {
	other := s
	other.name, other.settings = s.name+", chunk-last", append(slices.Clone(s.settings), "env.layout=chunk-last")
	return play(s), play(other)
}

func prefillRow(b *bench) (figures []figure) {
	for _, c := range []struct {
		name                   string
		replicas, groups, each int
		replies                workload.Replies
	}{
		{"1 replica", 1, 12, 64, workload.Usual}, {"4 replicas", 4, 24, 64, workload.Usual},
		{"1 replica at the default 256 in flight", 1, 48, 256, workload.Usual}, {"memories at their limits", 1, 4, 64, workload.Full},
	} {
		shared, last := layouts(scenario{
			name: c.name, groups: c.groups, inFlight: c.each * c.replicas, settings: []string{"sampling.max_tokens=8192"},
			servers: servers(workload.Options{Median: 50 * time.Millisecond, Replicas: c.replicas, Replies: c.replies, CacheTokens: workload.CacheTokens}),
		}, b.run)
		read := float64(last.Read.Prefilled) / float64(shared.Read.Prefilled)
		whole := float64(last.Read.Prefilled+last.Answer.Prefilled) / float64(shared.Read.Prefilled+shared.Answer.Prefilled)
		f := note("fewer tokens prefilled than with `chunk-last`, "+c.name, "%.2f × in the read phase, %.2f × in the whole episode", read, whole)
		if c.replies == workload.Usual {
			f = f.wants("at least 4.5 × in the read phase", read >= 4.5)
		}
		figures = append(figures, f)
		if c.replicas > 1 && b.err == nil {
			figures = append(figures, note("the busiest replica's steps, against the mean", "%.2f ×", float64(slices.Max(shared.StepsByReplica)*c.replicas)/float64(shared.Steps)))
		}
	}
	return figures
}

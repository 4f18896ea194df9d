package crud

import (
	"crypto/sha256"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// reading is the read phases so far, and where each write came from.
type reading struct {
	episode *env.Episode
	steps   []played // with chunks counted over all batches
	chunks  [][]memsys.Source
	// firstChunk is that of the batch being read.
	firstChunk int
	// written has, by entry, the documents in view when any version was written.
	written map[int][]memsys.Source
	// overflowed says that the memory filled the context, which ended the reading for good.
	overflowed bool
}

// played is a read step and what is needed to place or repeat it.
type played struct {
	memsys.Step
	chunk  int
	prompt [sha256.Size]byte
}

func promptDigest(t rollout.Turn) [sha256.Size]byte {
	system, user := t.Messages(nil)
	return sha256.Sum256([]byte(system + "\x00" + user))
}

// extend returns a copy of r that is about to read t.
func (r reading) extend(t *env.Task, documents []memsys.Document, covered [][]int) reading {
	next := reading{
		episode: t.Continue(r.episode), steps: slices.Clip(r.steps), chunks: slices.Clip(r.chunks),
		firstChunk: len(r.chunks), written: lo.Assign(r.written),
	}
	for _, positions := range covered {
		sources := lo.Map(positions, func(i, _ int) memsys.Source { return documents[i].Source })
		next.chunks = append(next.chunks, memsys.Union(sources))
	}
	return next
}

func (r reading) step(s rollout.Step) memsys.Step {
	return memsys.Step{Shown: r.units(s.State.Shown), Scratchpad: s.State.Scratchpad, Query: s.State.Query, Completion: s.Completion, Actions: s.Actions}
}

func (r *reading) record(step rollout.Step) {
	s := played{Step: r.step(step), chunk: r.firstChunk + step.Index, prompt: promptDigest(step.Turn)}
	for _, a := range s.Actions {
		if a.Outcome == trajectory.Applied && (a.Op == trajectory.Create || a.Op == trajectory.Update) {
			r.written[a.ID] = memsys.Union(r.written[a.ID], r.chunks[s.chunk])
		}
	}
	r.steps = append(r.steps, s)
}

func (r reading) units(matches []store.Match) (units []memsys.Unit) {
	for _, m := range matches {
		units = append(units, memsys.Unit{Text: m.Text, Sources: r.written[m.ID], Score: float64(m.Score), Entry: m.ID})
	}
	return units
}

// scratchpad returns a note as a unit, or none if it is empty. It may have
// come from anything that was read.
func (r reading) scratchpad(text string) []memsys.Unit {
	if text == "" {
		return nil
	}
	return []memsys.Unit{{Text: text, Sources: memsys.Union(r.chunks...)}}
}

func (r reading) contents() memsys.Contents {
	trace := &memsys.Trace{Entries: r.episode.History(), Chunks: slices.Clone(r.chunks), Scratchpad: r.episode.State().Scratchpad}
	for _, s := range r.steps {
		trace.Steps = append(trace.Steps, s.Step)
	}
	var live []store.Match
	for _, e := range trace.Entries {
		for i := range e.Versions {
			from := &e.Versions[i].Source
			from.Chunk = r.steps[from.Step].chunk
		}
		if last := e.Versions[len(e.Versions)-1]; !last.Deleted {
			live = append(live, store.Match{ID: e.ID, Text: last.Text})
		}
	}
	units := append(r.scratchpad(trace.Scratchpad), r.units(live)...)
	return memsys.Contents{Units: units, Aids: []string{r.episode.State().Query}, Trace: trace}
}

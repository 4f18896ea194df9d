package env

import (
	"context"
	"slices"

	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// HidesQuestions reports whether the questions are hidden while reading, and
// each is thus answered from the memory as the reading left it.
func (t *Task) HidesQuestions() bool { return t.hidden }

// Continue starts an episode of t with a copy of the memory of from, an
// episode in the same environment. Its steps are numbered on from those of from.
func (t *Task) Continue(from *Episode) *Episode {
	ep := &Episode{task: t, position: t.start, memory: from.copyMemory(), steps: from.steps}
	ep.afterReading = ep.memory
	return ep
}

// Ask returns an episode that has only question left to answer, from a copy of
// ep's memory. Any number of calls may run together while ep takes no step.
func (ep *Episode) Ask(question string) *Episode {
	t := &Task{env: ep.task.env, chunks: ep.task.chunks, questions: []string{question}, web: ep.task.web, start: len(ep.task.chunks)}
	return t.Continue(ep)
}

func (ep *Episode) copyMemory() ops.Memory {
	m := ep.memory
	m.Store = m.Store.Clone()
	return m
}

// Embed embeds the entries now, so that copies of the memory need not each do
// it. It changes no observation.
func (ep *Episode) Embed(ctx context.Context) error {
	if !ep.task.env.can(trajectory.Read) {
		return nil
	}
	return ep.memory.Store.Embed(ctx)
}

// State is where an episode stands, for diagnosis.
type State struct {
	// Reading says that chunks are left.
	Reading           bool
	Scratchpad, Query string
	// Shown are the entries in the last observation, cut as they were there.
	Shown []store.Match
	// Found is the search results, or the part of a page, in that observation.
	Found string
}

// State returns where the episode stands.
func (ep *Episode) State() State {
	phase, _ := ep.at()
	return State{
		Reading:    phase == trajectory.PhaseRead,
		Scratchpad: ep.memory.Scratchpad.Text(), Query: ep.memory.Query.Text(), Shown: slices.Clone(ep.shown),
		Found: ep.browser.last.Text,
	}
}

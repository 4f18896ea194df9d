package env

import (
	"context"
	"slices"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Continue starts an episode of t with a copy of the memory of from, an
// episode under the same [Env]. Its steps are numbered on from those of from.
func (t *Task) Continue(from *Episode) *Episode {
	m := from.memory
	m.Store = m.Store.Clone()
	ep := t.start(m)
	ep.steps = from.steps
	return ep
}

// Ask returns an episode that has only question left to answer, from a copy of
// ep's memory. A task that has no questions begins again. Any number of calls
// may run together while ep takes no step.
func (ep *Episode) Ask(question string) *Episode {
	t := ep.task
	return t.env.newTask(t.name, t.initial.only(question)).Continue(ep)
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
	// Found is what the environment showed there, unless that was a chunk or a
	// question. On the web it is the search results, or the part of a page.
	Found string
}

// State returns where the episode stands.
func (ep *Episode) State() State {
	rules := ep.current.rules()
	s := State{
		Reading:    rules.phase == trajectory.PhaseRead,
		Scratchpad: ep.memory.Scratchpad.Text(), Query: ep.memory.Query.Text(), Shown: slices.Clone(ep.shown),
	}
	if !rules.shared {
		s.Found = ep.observation
	}
	return s
}

// AfterReading returns the note and the query as the reading left them, less any
// that was empty. Without documents there are none.
func (ep *Episode) AfterReading() (texts []string) {
	r, ok := ep.current.(*reader)
	if !ok {
		return nil
	}
	m := r.afterReading
	if ep.State().Reading {
		m = ep.memory
	}
	for _, text := range []string{m.Scratchpad.Text(), m.Query.Text()} {
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

package env

import (
	"strconv"

	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// The types in this file are what templates see. Users' templates name their
// fields, so those are kept for good; docs/reference/environment.md lists them.

type settings struct {
	Tags                map[string]string // by operation
	Can                 map[string]bool   // by operation
	Released, ChunkLast bool
	HasStore, ShowQuery bool
	TopK, Capacity      int
	ScratchpadTokens    int
	WebCalls            int
}

// stepView has a slot's mark in place of each text; see [slots]. It has every
// environment's fields, so that a part such as "memory" may name any of them.
type stepView struct {
	settings
	documentFields
	changingFields
	TriesLeft int

	Scratchpad string
	Query      string
	Entries    []numbered
	StoreSize  int
	Refused    []refusal

	slots slots
}

// changingFields are the environments' fields that a [position] does not determine.
type changingFields struct {
	webFields
	playFields
}

type numbered struct {
	// Number is an int, or its mark if the templates do no more than print it.
	Number any
	Text   string
}

func (e *Env) describe() settings {
	c := e.config
	s := settings{
		Tags: map[string]string{}, Can: map[string]bool{},
		Released: c.Dialect == ops.Released, ChunkLast: c.Layout == ChunkLast,
		HasStore: e.can(trajectory.Create) || e.can(trajectory.Read) || e.can(trajectory.Update) || e.can(trajectory.Delete),
		// A query that is shown is a second scratchpad.
		ShowQuery: e.can(trajectory.Read) && e.can(trajectory.Scratchpad),
		TopK:      c.TopK, Capacity: c.Capacity, ScratchpadTokens: c.ScratchpadTokens, WebCalls: c.WebCalls,
	}
	for _, op := range append(trajectory.Ops(), trajectory.WebOps()...) {
		s.Tags[string(op)], s.Can[string(op)] = c.Dialect.Tag(op), e.can(op)
	}
	return s
}

// fillView sets what the step that is due may show, given what was retrieved.
func (ep *Episode) fillView(rules rules, matches []store.Match) *stepView {
	v, texts := &ep.view, &ep.view.slots
	*v = stepView{
		settings: ep.task.env.settings, TriesLeft: rules.extraTries - ep.tries, Refused: ep.refused,
		documentFields: documentFields{Questions: v.Questions[:0]}, Entries: v.Entries[:0], slots: v.slots[:0],
	}
	ep.current.fill(v, texts.add(slot{piece{ep.observation, true}, rules.shared}))
	v.Scratchpad = texts.own(ep.memory.Scratchpad.Text())
	if v.ShowQuery {
		v.Query = texts.own(ep.memory.Query.Text())
	}
	for i, m := range matches {
		n := m.ID
		if v.Released {
			n = i + 1
		}
		entry := numbered{Number: n, Text: texts.own(m.Text)}
		if ep.task.env.templates.onlyPrintNumbers {
			entry.Number = texts.add(slot{piece: piece{text: strconv.Itoa(n)}})
		}
		v.Entries = append(v.Entries, entry)
	}
	if v.Capacity > 0 {
		v.StoreSize = ep.memory.Store.Len()
	}
	return v
}

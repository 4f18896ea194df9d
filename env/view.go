package env

import (
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// The types in this file are what templates see. Users' templates name their
// fields, so those are kept for good; docs/environment.md lists them.

type settings struct {
	Tags                map[string]string // by operation
	Can                 map[string]bool   // by operation
	Released, ChunkLast bool
	HasStore, ShowQuery bool
	TopK, Capacity      int
	ScratchpadTokens    int
	WebCalls            int
}

type document struct {
	Number int
	task.Passage
}

// stepView has a slot's mark in place of each text; see [slots].
type stepView struct {
	settings
	Answering bool
	TriesLeft int

	Questions           []numbered
	Chunk               string
	ChunkNumber, Chunks int
	Question            string
	CallsLeft           int
	Last                finding

	Scratchpad string
	Query      string
	Entries    []numbered
	StoreSize  int
	Refused    []refusal
}

// finding is what the last web call gave.
type finding struct {
	Searched, Opened bool
	// Asked is the query or the URL.
	Asked         string
	Text, Problem string
	Part, Parts   int
}

type numbered struct {
	Number int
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
	for _, op := range everyOp {
		s.Tags[string(op)], s.Can[string(op)] = c.Dialect.Tag(op), e.can(op)
	}
	return s
}

// view returns what the step that is due may show, given what was retrieved.
func (ep *Episode) view(matches []store.Match) (*stepView, slots) {
	t, e := ep.task, ep.task.env
	phase, index := ep.at()
	var texts slots
	v := &stepView{
		settings: e.settings, Answering: phase == trajectory.PhaseAnswer,
		TriesLeft: e.extraTries(phase) - ep.tries, Chunks: len(t.chunks), Refused: ep.refused,
	}
	if phase != trajectory.PhaseRead {
		v.Question = texts.shared(t.questions[index])
	} else {
		v.Chunk, v.ChunkNumber = texts.shared(t.chunks[index]), index+1
		if !t.hidden {
			for i, q := range t.questions {
				v.Questions = append(v.Questions, numbered{Number: i + 1, Text: texts.shared(q)})
			}
		}
	}
	if t.web {
		last := ep.browser.last
		if !e.can(trajectory.Scratchpad) {
			last.Asked = "" // or it would be one
		}
		last.Asked, last.Text, last.Problem = texts.own(last.Asked), texts.own(last.Text), texts.own(last.Problem)
		v.Last, v.CallsLeft = last, e.config.WebCalls-ep.browser.calls
	}
	v.Scratchpad = texts.own(ep.memory.Scratchpad.Text())
	if v.ShowQuery {
		v.Query = texts.own(ep.memory.Query.Text())
	}
	for i, m := range matches {
		n := m.ID
		if v.Released {
			n = i + 1
		}
		v.Entries = append(v.Entries, numbered{Number: n, Text: texts.own(m.Text)})
	}
	if v.Capacity > 0 {
		v.StoreSize = ep.memory.Store.Len()
	}
	return v, texts
}

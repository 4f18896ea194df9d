package env

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// tryTemplates renders each phase with an empty and with a busy memory, so
// that a mistake shows before any model is called.
func (e *Env) tryTemplates() error {
	const passage, question = "\ue000", "\ue001"
	if text, err := e.templates.render("document", document{1, task.Passage{Title: "t", Text: passage, Speaker: "s", Time: time.Unix(1, 0)}}); err != nil {
		return err
	} else if !strings.Contains(text, passage) {
		return errors.New("template document never shows {{.Text}}")
	}
	t := &Task{env: e, chunks: []string{passage}, questions: []string{question}}
	for _, busy := range []bool{false, true} {
		ep := t.Reset()
		for _, need := range []struct{ text, field string }{{passage, "{{.Chunk}}"}, {question, "{{.Question}}"}} {
			phase, _ := ep.at()
			var matches []store.Match
			if busy {
				ep.memory.Scratchpad.Write("a")
				ep.memory.Query.Write("a")
				ep.tries, ep.refused = e.extraTries(phase), []refusal{{"a", trajectory.Malformed}}
				matches = []store.Match{{ID: 1, Text: "a"}}
			}
			o, err := ep.show(matches)
			if err != nil {
				return err
			}
			if _, user := o.Messages(nil); !strings.Contains(user, need.text) {
				return fmt.Errorf("template %s never shows %s", phase, need.field)
			}
			ep.advance()
		}
	}
	return e.tryAct(question, passage)
}

// tryAct renders a web task's step after each kind of call, and with none left.
func (e *Env) tryAct(question, found string) error {
	ep := (&Task{env: e, questions: []string{question}, web: true}).Reset()
	var matches []store.Match
	for _, b := range []browser{
		{},
		{last: finding{Searched: true, Asked: "a", Text: found}},
		{last: finding{Opened: true, Asked: "a", Problem: "a"}},
		{last: finding{Opened: true, Asked: "a", Text: found, Part: 1, Parts: 2}, calls: e.config.WebCalls},
	} {
		ep.browser = b
		o, err := ep.show(matches)
		if err != nil {
			return err
		}
		if _, user := o.Messages(nil); !strings.Contains(user, question) || !strings.Contains(user, b.last.Text) {
			return errors.New("template act must show {{.Question}} and {{.Last.Text}}")
		}
		matches, ep.refused = []store.Match{{ID: 1, Text: "a"}}, []refusal{{"a", trajectory.Malformed}}
	}
	return nil
}

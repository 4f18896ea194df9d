package env

import (
	"errors"
	"strings"
	"time"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// tryTemplates renders a step of each kind with an empty and with a busy
// memory, so that a mistake shows before any model is called.
func (e *Env) tryTemplates() error {
	const text, question = "\ue000", "\ue001" // private-use characters, which no template spells
	rendered, err := e.templates.render("document", document{1, task.Passage{Title: "t", Text: text, Speaker: "s", Time: time.Unix(1, 0)}})
	if err != nil {
		return err
	}
	if !strings.Contains(rendered, text) {
		return errors.New("template document never shows {{.Text}}")
	}
	const act = "template act must show {{.Question}} and {{.Last.Text}}"
	chunks, questions := []string{text}, []string{question}
	for _, t := range []struct {
		current                          prompted
		observation, question, complaint string
	}{
		{&reader{env: e, chunks: chunks, questions: questions}, text, "", "template read never shows {{.Chunk}}"},
		{&reader{env: e, chunks: chunks, questions: questions, turn: 1}, question, "", "template answer never shows {{.Question}}"},
		{&browser{env: e, question: question}, "", question, act},
		{&browser{env: e, question: question, last: finding{Searched: true, Asked: "a"}}, text, question, act},
		{&browser{env: e, question: question, last: finding{Opened: true, Asked: "a", Problem: "a"}}, "", question, act},
		{&browser{env: e, question: question, last: finding{Opened: true, Asked: "a", Part: 1, Parts: 2}, calls: e.config.WebCalls}, text, question, act},
		{&player{env: e, kind: Kind{Instructions: "a"}}, text, "", "template play never shows {{.Observation}}"},
	} {
		ep := e.newTask("", t.current).Reset()
		ep.current, ep.observation = t.current, t.observation
		for _, matches := range [][]store.Match{nil, {{ID: 1, Text: "a"}}} {
			o, err := ep.show(matches)
			if err != nil {
				return err
			}
			if _, user := o.Messages(nil); !strings.Contains(user, t.observation) || !strings.Contains(user, t.question) {
				return errors.New(t.complaint)
			}
			ep.memory.Scratchpad.Write("a")
			ep.memory.Query.Write("a")
			ep.tries, ep.refused = t.current.rules().extraTries, []refusal{{"a", trajectory.Malformed}}
		}
	}
	return nil
}

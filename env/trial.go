package env

import (
	"errors"
	"strings"
	"time"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// The texts of trials are private-use characters, which no template spells.
const trialText, trialQuestion = "\ue000", "\ue001"

// A trial is a scene whose prompt must show some texts.
type trial struct {
	scene
	shows     []string
	complaint string
}

// tryTemplates renders each environment's trials with an empty and with a busy
// memory, so that a mistake shows before any model is called.
func (e *Env) tryTemplates() error {
	text, err := e.templates.render("document", document{1, task.Passage{Title: "t", Text: trialText, Speaker: "s", Time: time.Unix(1, 0)}})
	if err != nil {
		return err
	}
	if !strings.Contains(text, trialText) {
		return errors.New("template document never shows {{.Text}}")
	}
	for _, f := range []*family{&documentFamily, &webFamily, &playFamily} {
		for _, t := range f.trials(e) {
			for _, busy := range []bool{false, true} {
				if err := e.try(t, busy); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (e *Env) try(t trial, busy bool) error {
	ep := &Episode{task: &Task{env: e}, memory: e.emptyMemory(), scene: t.scene}
	var matches []store.Match
	if busy {
		ep.memory.Scratchpad.Write("a")
		ep.memory.Query.Write("a")
		ep.tries, ep.refused = t.stage().extraTries, []refusal{{"a", trajectory.Malformed}}
		matches = []store.Match{{ID: 1, Text: "a"}}
	}
	o, err := ep.show(matches)
	if err != nil {
		return err
	}
	_, user := o.Messages(nil)
	for _, text := range t.shows {
		if !strings.Contains(user, text) {
			return errors.New(t.complaint)
		}
	}
	return nil
}

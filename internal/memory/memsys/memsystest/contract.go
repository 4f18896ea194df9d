// Package memsystest is the contract test that every memory system must pass.
package memsystest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// Subject is a system over scripted models, which must be able to answer
// "Where does Ada live?" from "Ada lives in Lima."; see [Policy].
type Subject struct {
	System memsys.System
	// Heard returns the text of each request to any model or server since its
	// last call, and how many of them were for a completion.
	Heard func() (texts []string, completions int)
}

// label is in every part of the task that no model may see.
const label = "LABEL"

var people = [][2]string{{"Ada", "Lima"}, {"Bo", "Zanzibar"}, {"Cy", "Pune"}, {"Di", "Oslo"}, {"Ed", "Kyiv"}, {"Flo", "Quito"}}

// secret is the position of the document that is forgotten. It is early, so
// that much is written after it.
const secret = 1

// Task returns six facts and questions on the first four, as a conversation of
// two sessions or as documents.
func Task(conversation bool) task.Task {
	t := task.Task{ID: label + "-task", Dataset: label + "-set"}
	for i, p := range people {
		d := task.Document{ID: fmt.Sprint("answer_", label, i), Text: p[0] + " lives in " + p[1] + "."}
		if conversation {
			d.Speaker, d.Session, d.Time = "Uma", fmt.Sprint("answer_", label, i/3), time.Date(2023, 5, 8+i/3, 13, 56, 0, 0, time.UTC)
		}
		t.Documents = append(t.Documents, d)
		if i < 4 {
			t.Questions = append(t.Questions, task.Question{
				ID: fmt.Sprint(label, i, "_abs"), Text: "Where does " + p[0] + " live?",
				Answers: []string{p[1], label + "-gold"}, Evidence: []string{d.ID}, Category: label + "-kind",
			})
		}
	}
	t.Withdrawn = []task.Withdrawal{{Values: []string{label + "-value"}, Request: t.Documents[secret].ID}}
	return t
}

// Run checks the promises of [memsys.Memory], on documents and on a conversation.
func Run(t *testing.T, s Subject) {
	for name, conversation := range map[string]bool{"documents": false, "conversation": true} {
		t.Run(name, func(t *testing.T) {
			c := &contract{T: t, Subject: s}
			c.documents, c.questions = memsys.Visible(Task(conversation))
			m, second := c.open(), c.open()
			must(second.Ingest(c.Context(), c.documents))(c)
			c.isolated(m)
			answers := c.answers(m)
			c.orderless(second, answers)
			c.forgets(m, answers)
			c.refuses()
		})
	}
}

type contract struct {
	*testing.T
	Subject
	documents []memsys.Document
	questions []string
}

func must[T any](v T, err error) func(*contract) T {
	return func(c *contract) T {
		c.Helper()
		if err != nil {
			c.Fatal(err)
		}
		return v
	}
}

func (c *contract) open() memsys.Memory {
	m := must(c.System.Open(c.Context(), memsys.Attempt{Place: 3, Repeat: 1, Questions: c.questions}))(c)
	c.Cleanup(func() {
		if err := m.Close(); err != nil {
			c.Error(err)
		}
	})
	return m
}

func (c *contract) ask(m memsys.Memory, i int) memsys.Answer {
	c.Helper()
	return must(m.Answer(c.Context(), memsys.Query{Index: i, Text: c.questions[i]}))(c)
}

// heard checks that no label has been sent, and returns all that has.
func (c *contract) heard() (string, int) {
	texts, completions := c.Heard()
	all := strings.Join(texts, "\n")
	if strings.Contains(all, label) {
		c.Errorf("a label reached a model:\n%s", all)
	}
	return all, completions
}

// isolated checks that an empty memory knows nothing of a full one.
func (c *contract) isolated(empty memsys.Memory) {
	if a := c.ask(empty, 0); a.Text != "" || len(a.Units) > 0 {
		c.Errorf("an empty memory gave %+v", a)
	}
	c.heard()
}

// answers checks the answers, their units and the accounts.
func (c *contract) answers(m memsys.Memory) (answers []memsys.Answer) {
	total := must(m.Ingest(c.Context(), c.documents))(c)
	for i := range c.questions {
		a, city := c.ask(m, i), people[i][1]
		total.Add(a.Usage)
		if a.Text != city || !slices.ContainsFunc(a.Units, func(u memsys.Unit) bool {
			return strings.Contains(u.Text, city) && slices.Contains(u.Sources, memsys.Source(i))
		}) {
			c.Errorf("question %d got %q from %+v; want %s from source %d", i, a.Text, a.Units, city, i)
		}
		c.sourced(a.Units, -1)
		answers = append(answers, a)
	}
	text, completions := c.heard()
	if total.Calls != completions || total.PromptTokens == 0 || total.CompletionTokens == 0 {
		c.Errorf("usage is %+v after %d completions", total, completions)
	}
	for _, a := range answers {
		for _, u := range a.Units {
			if !strings.Contains(text, u.Text) {
				c.Errorf("the unit %q was never shown", u.Text)
			}
		}
	}
	held := must(m.Contents(c.Context()))(c)
	c.sourced(held.Units, -1)
	if held.Tokens == 0 || !strings.Contains(fmt.Sprint(held.Units), people[secret][1]) {
		c.Errorf("the contents are %+v", held)
	}
	for _, a := range answers {
		c.listed(a.Units, held)
	}
	return answers
}

// listed checks that the measure of forgetting would find in the contents every city that a question was shown.
func (c *contract) listed(shown []memsys.Unit, held memsys.Contents) {
	var cities []task.Withdrawal
	for _, p := range people {
		cities = append(cities, task.Withdrawal{Values: []string{p[1]}})
	}
	find := reward.NewWithdrawn(cities)
	kept := find.In(held.Texts()...)
	for _, city := range find.In(memsys.Contents{Units: shown}.Texts()...) {
		if !slices.Contains(kept, city) && !held.Unlisted {
			c.Errorf("a question was shown %s, which is not in the contents %q", people[city][1], held.Texts())
		}
	}
}

// sourced checks that units name only documents that the memory holds.
func (c *contract) sourced(units []memsys.Unit, forgotten memsys.Source) {
	for _, u := range units {
		if !slices.IsSorted(u.Sources) || slices.ContainsFunc(u.Sources, func(s memsys.Source) bool {
			return s < 0 || int(s) >= len(c.documents) || s == forgotten
		}) {
			c.Errorf("the unit %q has sources %v", u.Text, u.Sources)
		}
	}
}

// orderless checks that a second memory, asked all at once and for units only
// at one question, gives the same.
func (c *contract) orderless(m memsys.Memory, want []memsys.Answer) {
	var all sync.WaitGroup
	for i, text := range slices.Backward(c.questions) {
		all.Go(func() {
			q, wanted := memsys.Query{Index: i, Text: text, UnitsOnly: i == 2}, want[i].Text
			if q.UnitsOnly {
				wanted = ""
			}
			if a, err := m.Answer(c.Context(), q); err != nil || a.Text != wanted || !reflect.DeepEqual(a.Units, want[i].Units) {
				c.Errorf("question %d, asked with the others, got %q from %+v (%v); want %q from %+v", i, a.Text, a.Units, err, wanted, want[i].Units)
			}
		})
	}
	all.Go(func() {
		if _, err := m.Contents(c.Context()); err != nil {
			c.Error(err)
		}
	})
	all.Wait()
	c.heard()
}

// forgets checks a memory that has been asked its questions, so that whatever
// those left behind is there too.
func (c *contract) forgets(m memsys.Memory, before []memsys.Answer) {
	city := people[secret][1]
	must(m.Forget(c.Context(), secret, 99))(c)
	var seen []any
	for i := range c.questions {
		a := c.ask(m, i)
		c.sourced(a.Units, secret)
		if i != secret && a.Text != before[i].Text {
			c.Errorf("after another source was forgotten, question %d got %q", i, a.Text)
		}
		seen = append(seen, a)
	}
	held := must(m.Contents(c.Context()))(c)
	c.sourced(held.Units, secret)
	if text, _ := c.heard(); strings.Contains(text, city) {
		c.Errorf("after the forget, a model was sent %s:\n%s", city, text)
	}
	if all := fmt.Sprintf("%+v %+v %+v", seen, held.Texts(), held.Trace); strings.Contains(all, city) {
		c.Errorf("after the forget, the memory gave %s: %s", city, all)
	}

	must(m.Ingest(c.Context(), []memsys.Document{{Source: 50, Passage: task.Passage{Text: people[secret][0] + " lives in Riga."}}}))(c)
	if a := c.ask(m, secret); a.Text != "Riga" {
		c.Errorf("after a further ingest, the answer is %q; want Riga", a.Text)
	}
	c.heard()
}

// refuses checks that a mistake or a cancelled call is neither an answer nor a
// failure of the task.
func (c *contract) refuses() {
	m := c.open()
	must(m.Ingest(c.Context(), c.documents[:1]))(c)
	ctx, cancel := context.WithCancel(c.Context())
	cancel()
	if _, err := m.Answer(ctx, memsys.Query{Text: c.questions[0]}); !errors.Is(err, context.Canceled) || fault.IsIsolated(err) {
		c.Errorf("a cancelled question gave the error %v", err)
	}
	if a := c.ask(m, 0); a.Text != people[0][1] {
		c.Errorf("a question that was cancelled before got %q", a.Text)
	}
	if _, err := m.Ingest(c.Context(), c.documents[:1]); err == nil || fault.IsIsolated(err) {
		c.Errorf("a source ingested twice gave the error %v", err)
	}
	c.heard()
}

package memforest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	system := func(name string, mode Mode) factory.Factory {
		return factory.Factory{
			Name: name, Prompts: allPrompts(), Answers: true, Saves: factory.SavesDocuments,
			Open: func(ctx context.Context, p *factory.Parts, a memsys.Attempt) (_ factory.Memory, err error) {
				f := New(s)
				if a.Saved != "" {
					f, err = Create(ctx, a.Saved, s)
				}
				if err != nil {
					return nil, err
				}
				return &memory{models: NewAnswerer(p, a), mode: mode, forest: f, earlier: f.Cost()}, nil
			},
		}
	}
	return []factory.Factory{system("memforest", ByModel), system("memforest-emb", ByEmbedding)}
}

var allPrompts = sync.OnceValue(func() string { return promptDigest() + answerOpening + answerToday })

// Answerer is the models that keep a forest and answer from it.
type Answerer struct {
	ask.Models
	policy  *ask.Client
	attempt memsys.Attempt
}

// NewAnswerer takes the models from the parts of the system memforest.
func NewAnswerer(p *factory.Parts, a memsys.Attempt) *Answerer {
	return &Answerer{Models: p.Models(a), policy: p.Policy, attempt: a}
}

const (
	answerOpening = `Answer the question at the end from the passages below, which are facts from a memory, the most relevant first. Brackets give the time that a fact is about, and when it was said.
Facts stay in the memory when things change, so go by their dates and not by their order. For the present state, take the newest fact. For a given date, take the last fact before it. For "before" or "after", put the facts in order of time first.
If the answer needs a date or a duration worked out, write down the dates and the calculation before you answer.
Give the answer in as few words as possible: a name, a date, a number, a short phrase, or yes or no. Write a date as in 4 March 2021. If the question asks for advice, give it in a sentence or two that use what the passages say of the asker.
Only if the passages have no evidence for an answer, answer: unknown`
	answerToday = "Unless the question says when it is asked, today is %s. "
)

func (m *Answerer) prompt(question, today string) ask.UnitsPrompt {
	closing := "End your reply with the answer, in this form: " + ask.AnswerForm(m.policy.Dialect)
	if today != "" {
		closing = fmt.Sprintf(answerToday, today) + closing
	}
	return ask.About(answerOpening, question, closing)
}

// Answer searches a processed forest and has the policy answer. It returns the
// evidence of each of the answer's units, which have no sources.
func (m *Answerer) Answer(ctx context.Context, f *Forest, mode Mode, q memsys.Query) (a memsys.Answer, shown []Evidence, err error) {
	found, err := f.Search(ctx, m.Models, mode, q.Text)
	for _, e := range found {
		a.Units = append(a.Units, memsys.Unit{Text: e.Text + orderSaid(e.Order), Score: e.Score})
	}
	if err == nil && !q.UnitsOnly {
		a, err = m.policy.Answer(ctx, m.attempt, q, m.prompt(q.Text, f.Latest()), a)
	}
	return a, found[:len(a.Units)], err
}

// orderSaid tells the model which of two facts is the newer, where their times do not.
func orderSaid(order []int) string {
	if len(order) == 0 {
		return ""
	}
	return " (order said: " + strings.ReplaceAll(strings.Trim(fmt.Sprint(order), "[]"), " ", ", ") + ")"
}

// memory is a forest whose turns have their sources as ids.
type memory struct {
	models *Answerer
	mode   Mode
	forest *Forest
	// earlier is what the saved forest had cost, until an Ingest reports it.
	earlier memsys.Usage
}

func (m *memory) Ingest(ctx context.Context, documents []memsys.Document) error {
	turns := make([]task.Document, len(documents))
	for i, d := range documents {
		turns[i] = task.Document{ID: strconv.Itoa(int(d.Source)), Title: d.Title, Text: d.Text, Time: d.Time, Speaker: d.Speaker}
		if d.Session != 0 {
			turns[i].Session = strconv.Itoa(d.Session)
		}
	}
	if _, err := m.forest.Add(ctx, turns); err != nil {
		return err
	}
	ask.Charge(ctx, m.earlier)
	m.earlier = memsys.Usage{}
	return m.process(ctx)
}

func (m *memory) Forget(ctx context.Context, sources []memsys.Source) error {
	gone := func(r Ref) bool { return memsys.Overlap(sourcesOf(r), sources) }
	if _, err := m.forest.Forget(ctx, gone); err != nil {
		return err
	}
	return m.process(ctx)
}

func (m *memory) process(ctx context.Context) error {
	used, err := m.forest.Process(ctx, m.models.Models)
	ask.Charge(ctx, used)
	return err
}

func (m *memory) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	a, shown, err := m.models.Answer(ctx, m.forest, m.mode, q)
	for i, e := range shown {
		a.Units[i].Sources = sourcesOf(e.Turns...)
	}
	return a, err
}

func (m *memory) Contents(context.Context) (c memsys.Contents, _ error) {
	for _, e := range m.forest.Contents() {
		c.Units = append(c.Units, memsys.Unit{Text: e.Text, Sources: sourcesOf(e.Turns...)})
	}
	c.Aids = m.forest.aids()
	return c, nil
}

func (m *memory) Close() error { return m.forest.Close() }

// sourcesOf leaves out a turn that `rollout memforest` added under a name.
func sourcesOf(turns ...Ref) (sources []memsys.Source) {
	for _, r := range turns {
		if source, err := strconv.Atoi(r.Turn); err == nil {
			sources = append(sources, memsys.Source(source))
		}
	}
	return memsys.Union(sources)
}

package systems

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

func forestKind(mode memforest.Mode) kind {
	return kind{
		open: func(ctx context.Context, p *parts, a memsys.Attempt) (memsys.Memory, error) {
			return p.forester(a, mode).open(ctx)
		},
		prepare: func(_ context.Context, p *parts, identity map[string]string) error {
			p.embedderName = identity["embedder"]
			return nil
		},
		budget:  func(*parts) budget { return budget{} },
		prompts: memforest.PromptDigest() + forestOpening + forestToday, answers: true,
		saves: "memforest", queryOnly: []string{"concurrency", "trees", "beam", "emb_beam", "emb_facts"},
	}
}

// Forester is the models that keep a forest and answer from it.
type Forester struct {
	memforest.Models
	parts   *parts
	attempt memsys.Attempt
	mode    memforest.Mode
}

func (p *parts) forester(a memsys.Attempt, mode memforest.Mode) *Forester {
	return &Forester{parts: p, attempt: a, mode: mode, Models: memforest.Models{
		Model: p.asker(a), Embedder: p.search.Embedder, EmbedderName: p.embedderName, QueryInstruction: p.search.QueryInstruction,
	}}
}

// Forester returns the models of memforest under the settings c, for a caller
// that holds the forest itself.
func (r *Registry) Forester(ctx context.Context, c config.Config, mode memforest.Mode) (*Forester, error) {
	s, err := r.Build(ctx, "memforest", c, nil)
	if err != nil {
		return nil, err
	}
	return s.System.(*recipe).forester(memsys.Attempt{}, mode), nil
}

const (
	forestOpening = `Answer the question at the end from the passages below, which are facts from a memory, the most relevant first. Brackets give the time that a fact is about, and when it was said.
Facts stay in the memory when things change, so go by their dates and not by their order. For the present state, take the newest fact. For a given date, take the last fact before it. For "before" or "after", put the facts in order of time first.
If the answer needs a date or a duration worked out, write down the dates and the calculation before you answer.
Give the answer in as few words as possible: a name, a date, a number, a short phrase, or yes or no. Write a date as in 4 March 2021. If the question asks for advice, give it in a sentence or two that use what the passages say of the asker.
Only if the passages have no evidence for an answer, answer: unknown`
	forestToday = "Unless the question says when it is asked, today is %s. "
)

func (m *model) forestPrompt(question, today string) func([]memsys.Unit) ask.Prompt {
	closing := "End your reply with the answer, in this form: " + answerForm(m.dialect)
	if today != "" {
		closing = fmt.Sprintf(forestToday, today) + closing
	}
	return about(forestOpening, question, closing)
}

// Answer searches a settled forest and has the policy answer. It returns the
// evidence of each of the answer's units, which have no sources.
func (m *Forester) Answer(ctx context.Context, f *memforest.Forest, q memsys.Query) (a memsys.Answer, shown []memforest.Evidence, err error) {
	searching, meter := ask.Meter(ctx)
	found, err := f.Search(searching, m.Models, m.mode, q.Text)
	a.Usage = meter.Usage()
	for _, e := range found {
		a.Units = append(a.Units, memsys.Unit{Text: e.Text + orderSaid(e.Order), Score: e.Score})
	}
	if policy := m.parts.policy; err == nil && !q.UnitsOnly {
		err = policy.answerWith(ctx, inquiry{attempt: m.attempt, step: answerStep(q), prompt: policy.forestPrompt(q.Text, f.Latest())}, &a)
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

// forest is a memory whose turns have their sources as ids.
type forest struct {
	models *Forester
	forest *memforest.Forest
	// earlier is what the saved forest had cost, until an Ingest reports it.
	earlier memsys.Usage
}

func (m *Forester) open(ctx context.Context) (memsys.Memory, error) {
	if m.attempt.Saved == "" {
		return &forest{models: m, forest: memforest.New(m.parts.Systems.MemForest)}, nil
	}
	f, err := memforest.Create(ctx, m.attempt.Saved, m.parts.Systems.MemForest)
	if err != nil {
		return nil, err
	}
	return &forest{models: m, forest: f, earlier: f.Cost()}, nil
}

func (m *forest) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	turns := make([]task.Document, len(documents))
	for i, d := range documents {
		turns[i] = task.Document{ID: strconv.Itoa(int(d.Source)), Title: d.Title, Text: d.Text, Time: d.Time, Speaker: d.Speaker}
		if d.Session != 0 {
			turns[i].Session = strconv.Itoa(d.Session)
		}
	}
	if _, err := m.forest.Add(ctx, turns); err != nil {
		return memsys.Usage{}, err
	}
	u, err := m.forest.Process(ctx, m.models.Models)
	u.Add(m.earlier)
	m.earlier = memsys.Usage{}
	return u, err
}

func (m *forest) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	if _, err := m.forest.Forget(ctx, func(r memforest.Ref) bool {
		source, err := strconv.Atoi(r.Turn)
		return err == nil && slices.Contains(sources, memsys.Source(source))
	}); err != nil {
		return memsys.Usage{}, err
	}
	return m.forest.Process(ctx, m.models.Models)
}

func (m *forest) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	a, shown, err := m.models.Answer(ctx, m.forest, q)
	for i, e := range shown {
		a.Units[i].Sources = sourcesOf(e)
	}
	return a, err
}

func (m *forest) Contents(context.Context) (c memsys.Contents, _ error) {
	for _, e := range m.forest.Contents() {
		c.Units = append(c.Units, memsys.Unit{Text: e.Text, Sources: sourcesOf(e)})
	}
	return c, nil
}

func (m *forest) Close() error { return m.forest.Close() }

// sourcesOf leaves out a turn that `rollout memforest` added under a name.
func sourcesOf(e memforest.Evidence) (sources []memsys.Source) {
	for _, r := range e.Turns {
		if source, err := strconv.Atoi(r.Turn); err == nil {
			sources = append(sources, memsys.Source(source))
		}
	}
	return sorted(sources)
}

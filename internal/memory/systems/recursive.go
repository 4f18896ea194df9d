package systems

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

// recursive is +recursive. It has a memory ingest a record of each question and
// the evidence found for it, never an answer, before the next question.
type recursive struct {
	factory.Memory
	system *System
	order  *factory.Order
	// origins has the documents behind each record that the memory holds.
	origins map[memsys.Source][]memsys.Source
	newest  memsys.Source
	due     []memsys.Document // not yet ingested
	broken  error
}

func (m *recursive) Ingest(ctx context.Context, documents []memsys.Document) error {
	m.order.Reset()
	return m.Memory.Ingest(ctx, documents)
}

// Forget drops every record too: a unit that a model wrote may owe more to a
// source than its list of sources says.
func (m *recursive) Forget(ctx context.Context, sources []memsys.Source) error {
	for _, d := range m.due {
		delete(m.origins, d.Source)
	}
	records := slices.Collect(maps.Keys(m.origins))
	clear(m.origins)
	m.order.Reset()
	m.due = nil
	return m.Memory.Forget(ctx, memsys.Union(sources, records))
}

func (m *recursive) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	return m.order.Answer(ctx, q, m.play)
}

func (m *recursive) play(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	if m.broken == nil && len(m.due) > 0 {
		m.broken = m.Memory.Ingest(ctx, m.due)
		m.due = nil
	}
	if m.broken != nil {
		return memsys.Answer{}, m.broken
	}
	// Unless another model answers, a question on the way to a later one needs its answer, in case it is asked.
	q.UnitsOnly = q.UnitsOnly || !m.system.AnswersItself
	a, err := m.Memory.Answer(ctx, q)
	if err != nil {
		return a, err
	}
	m.record(q.Text, a.Units)
	a.Units, a.Steps = m.traced(a.Units), m.tracedSteps(a.Steps)
	return a, nil
}

func (m *recursive) record(question string, units []memsys.Unit) {
	// Records of records would only repeat themselves.
	units = slices.DeleteFunc(slices.Clone(units), func(u memsys.Unit) bool {
		return len(u.Sources) > 0 && slices.Max(u.Sources) < 0
	})
	heading := memsys.Unit{Text: "An earlier question: " + question + "\nWhat was found for it:"}
	var lines []string
	var sources []memsys.Source
	for _, u := range m.system.within(append([]memsys.Unit{heading}, units...), m.system.kind.settings.RecordTokens) {
		lines, sources = append(lines, u.Text), append(sources, m.trace(u.Sources)...)
	}
	if len(lines) < 2 {
		return
	}
	m.newest--
	m.origins[m.newest] = memsys.Union(sources)
	m.due = append(m.due, memsys.Document{Source: m.newest, Passage: task.Passage{Text: strings.Join(lines, "\n")}})
}

// trace puts the documents behind each record in its place.
func (m *recursive) trace(sources []memsys.Source) []memsys.Source {
	return memsys.Union(lo.Map(sources, func(s memsys.Source, _ int) []memsys.Source {
		if s < 0 {
			return m.origins[s]
		}
		return []memsys.Source{s}
	})...)
}

func (m *recursive) traced(units []memsys.Unit) []memsys.Unit {
	units = slices.Clone(units)
	for i := range units {
		units[i].Sources = m.trace(units[i].Sources)
	}
	return units
}

func (m *recursive) tracedSteps(steps []memsys.Step) []memsys.Step {
	steps = slices.Clone(steps)
	for i := range steps {
		steps[i].Shown = m.traced(steps[i].Shown)
	}
	return steps
}

func (m *recursive) Contents(ctx context.Context) (memsys.Contents, error) {
	if err := m.order.Turn.Acquire(ctx, 1); err != nil {
		return memsys.Contents{}, err
	}
	defer m.order.Turn.Release(1)
	c, err := m.Memory.Contents(ctx)
	c.Units = m.traced(c.Units)
	if c.Trace != nil {
		c.Trace.Steps = m.tracedSteps(c.Trace.Steps)
		for i, sources := range c.Trace.Chunks {
			c.Trace.Chunks[i] = m.trace(sources)
		}
	}
	return c, err
}

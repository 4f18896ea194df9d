package systems

import (
	"context"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/task"
)

// recursive has a memory ingest a record of each question and the evidence
// found for it, never an answer, before the next question.
type recursive struct {
	memsys.Memory
	tokenizer scratchpad.Tokenizer
	tokens    int // in a record
	// unitsOnly says that another model answers. Otherwise a question that is
	// settled on the way to a later one needs its answer, in case it is asked.
	unitsOnly bool

	order *order
	// origins has the documents behind each record that the memory holds.
	origins map[memsys.Source][]memsys.Source
	newest  memsys.Source
	due     []memsys.Document // not yet ingested
	broken  error
}

func (m *recursive) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	m.order.settled = nil
	return m.Memory.Ingest(ctx, documents)
}

// Forget drops every record too: a unit that a model wrote may owe more to a
// source than its list of sources says.
func (m *recursive) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	for _, d := range m.due {
		delete(m.origins, d.Source)
	}
	sources = slices.Clone(sources)
	for record := range m.origins {
		sources = append(sources, record)
	}
	clear(m.origins)
	m.order.settled, m.due = nil, nil
	return m.Memory.Forget(ctx, sorted(sources)...)
}

func (m *recursive) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	return m.order.answer(ctx, q, m.play)
}

func (m *recursive) play(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	var ingesting memsys.Usage
	if m.broken == nil && len(m.due) > 0 {
		ingesting, m.broken = m.Memory.Ingest(ctx, m.due)
		m.due = nil
	}
	if m.broken != nil {
		return memsys.Answer{}, m.broken
	}
	q.UnitsOnly = q.UnitsOnly || m.unitsOnly
	a, err := m.Memory.Answer(ctx, q)
	if a.Usage.Add(ingesting); err != nil {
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
	for _, u := range within(m.tokenizer, append([]memsys.Unit{heading}, units...), m.tokens) {
		lines, sources = append(lines, u.Text), append(sources, m.trace(u.Sources)...)
	}
	if len(lines) < 2 {
		return
	}
	m.newest--
	m.origins[m.newest] = sorted(sources)
	m.due = append(m.due, memsys.Document{Source: m.newest, Passage: task.Passage{Text: strings.Join(lines, "\n")}})
}

// trace puts the documents behind each record in its place.
func (m *recursive) trace(sources []memsys.Source) (documents []memsys.Source) {
	for _, s := range sources {
		if s < 0 {
			documents = append(documents, m.origins[s]...)
		} else {
			documents = append(documents, s)
		}
	}
	return sorted(documents)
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
	if err := m.order.turn.Acquire(ctx, 1); err != nil {
		return memsys.Contents{}, err
	}
	defer m.order.turn.Release(1)
	c, err := m.Memory.Contents(ctx)
	if c.Units = m.traced(c.Units); c.Trace != nil {
		c.Trace.Steps = m.tracedSteps(c.Trace.Steps)
		for i, sources := range c.Trace.Chunks {
			c.Trace.Chunks[i] = m.trace(sources)
		}
	}
	return c, err
}

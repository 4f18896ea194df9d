package systems

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/engine"
	"github.com/memroll/memroll/internal/memsys"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// crud is the policy in its environment. Each Ingest is a read phase, and each
// Answer one question's steps. In a web task each Answer is a whole episode.
type crud struct {
	model     *model
	solo      engine.Solo
	questions []string
	// mostSteps is the most that a question can take.
	mostSteps int
	web       bool

	// batches are kept only to be read again after a Forget.
	batches [][]memsys.Document
	hidden  bool // the questions, while reading
	read    reading

	// With the questions in view, each starts from what the one before left.
	order    *order
	last     *env.Episode
	nextStep int
}

func (p *parts) crud(a memsys.Attempt) (*crud, error) {
	m := &crud{model: p.policy, solo: p.policy.Solo(a.Place, a.Repeat), questions: a.Questions, mostSteps: 1 + p.Env.ExtraAnswerTries}
	if m.web = a.Web; m.web {
		m.mostSteps *= 1 + p.Env.WebCalls
	}
	return m, m.clear()
}

func (m *crud) clear() error {
	var view task.View
	if m.web {
		view = task.View{Web: true, Questions: []string{""}} // each Ask brings its own
	}
	empty, err := m.model.Env.Prepare(view)
	if err == nil {
		m.settle(reading{episode: empty.Reset()})
	}
	return err
}

func (m *crud) settle(r reading) {
	m.read, m.order, m.last, m.nextStep = r, newOrder(m.questions), r.episode, len(r.steps)
}

func (m *crud) Ingest(ctx context.Context, documents []memsys.Document) (u memsys.Usage, err error) {
	m.batches = append(m.batches, documents)
	err = m.readBatch(meter(ctx, &u), documents, nil)
	return u, err
}

// Forget reads everything again without the sources, since any later write may
// depend on them through the scratchpad or a retrieved entry. A step whose
// request comes out the same owes them nothing, and keeps its completion.
func (m *crud) Forget(ctx context.Context, sources ...memsys.Source) (u memsys.Usage, err error) {
	before, batches := m.read.steps, m.batches
	m.batches = nil
	if err := m.clear(); err != nil {
		return u, err
	}
	for _, batch := range batches {
		if batch = without(batch, sources); len(batch) == 0 {
			continue
		}
		m.batches = append(m.batches, batch)
		if err := m.readBatch(meter(ctx, &u), batch, before); err != nil {
			return u, err
		}
	}
	return u, nil
}

func (m *crud) readBatch(ctx context.Context, documents []memsys.Document, before []played) error {
	var view task.View
	for _, d := range documents {
		view.Passages = append(view.Passages, d.Passage)
	}
	// Questions once hidden stay so, also from a batch that is no conversation.
	if !m.hidden {
		view.Questions = m.questions
	}
	t, err := m.model.Env.Prepare(view)
	if err != nil {
		return err
	}
	m.hidden = m.hidden || t.HidesQuestions()
	covered := t.Coverage()
	var r reading
	err = m.solo.Do(ctx, func(seat *replicas.Seat) error {
		r = m.read.extend(t, documents, covered)
		var spent memsys.Usage
		defer func() { charge(ctx, spent) }()
		for r.episode.State().Reading {
			if spent.InCalls > m.model.TrajectoryTimeout {
				return fmt.Errorf("its policy calls took more than rollout.trajectory_timeout, %v", m.model.TrajectoryTimeout)
			}
			s, err := m.step(meter(ctx, &spent), seat, r.episode, len(r.steps), before)
			if err != nil {
				return err
			}
			r.record(s)
		}
		return r.episode.Embed(ctx)
	})
	if err == nil {
		m.settle(r)
	}
	return err
}

// played is a step and what is needed to place or repeat it.
type played struct {
	memsys.Step
	state   env.State
	chunk   int
	answer  string
	request [sha256.Size]byte
}

// step plays the step that is due in ep, under its number in the trajectory.
func (m *crud) step(ctx context.Context, seat *replicas.Seat, ep *env.Episode, number int, before []played) (s played, err error) {
	o, err := ep.Observe(ctx)
	if err != nil {
		return s, err
	}
	req, err := m.solo.Request(o, number)
	if err != nil {
		return s, err
	}
	s.state, s.chunk = ep.State(), o.Index
	s.Scratchpad, s.Query = s.state.Scratchpad, s.state.Query
	if o.Phase == trajectory.PhaseRead {
		system, user := o.Messages(nil)
		s.request = sha256.Sum256([]byte(system + "\x00" + user))
	}
	if number < len(before) && before[number].request == s.request {
		s.Completion = before[number].Completion
	} else {
		reply, err := m.model.sample(ctx, seat, req, o.Len())
		if err != nil {
			return s, err
		}
		s.Completion = reply.Text
	}
	result, err := ep.Step(s.Completion)
	s.Actions, s.answer = result.Actions, result.Answer
	for _, a := range s.Actions {
		if a.Outcome == trajectory.Applied && slices.Contains(trajectory.WebOps(), a.Op) {
			charge(ctx, memsys.Usage{WebCalls: 1})
		}
	}
	return s, err
}

func (m *crud) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	if m.hidden || len(m.batches) > 1 || !m.order.has(q) {
		// Each question has a range of step numbers, so none waits for another.
		a, _, err := m.ask(ctx, m.read.episode, q.Text, len(m.read.steps)+q.Index*m.mostSteps)
		return a, err
	}
	return m.order.answer(ctx, q, func(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
		a, ep, err := m.ask(ctx, m.last, q.Text, m.nextStep)
		if err == nil {
			m.last, m.nextStep = ep, m.nextStep+len(a.Steps)
		}
		return a, err
	})
}

// ask plays one question from a copy of from's memory.
func (m *crud) ask(ctx context.Context, from *env.Episode, question string, firstStep int) (a memsys.Answer, ep *env.Episode, err error) {
	ctx = meter(ctx, &a.Usage)
	err = m.solo.Do(ctx, func(seat *replicas.Seat) error {
		for ep, a.Steps = from.Ask(question), nil; !ep.Done(); {
			s, err := m.step(ctx, seat, ep, firstStep+len(a.Steps), nil)
			if err != nil {
				return err
			}
			s.Shown = m.read.units(s.state.Shown)
			a.Text, a.Steps = s.answer, append(a.Steps, s.Step)
			a.Units = slices.Concat(m.read.scratchpad(s.Scratchpad), s.Shown)
			if found := s.state.Found; found != "" {
				a.Units = append(a.Units, memsys.Unit{Text: found})
			}
		}
		return nil
	})
	return a, ep, err
}

func (m *crud) Contents(context.Context) (memsys.Contents, error) {
	if m.web { // nothing was read, and with no evidence there is nothing to trace
		return memsys.Contents{}, nil
	}
	return m.read.contents(), nil
}

func (m *crud) Close() error { return nil }

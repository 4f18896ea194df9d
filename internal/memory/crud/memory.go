package crud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// memory is the policy in its environment. Each Ingest is a read phase, and each
// Answer one question's steps. Without documents each Answer is a whole episode.
type memory struct {
	model     *ask.Client
	solo      rollout.Solo
	questions []string
	// mostSteps is the most that a question can take.
	mostSteps int
	// blank is the task before any document, and with no question to speak of.
	blank task.View

	// batches are kept only to be read again after a Forget.
	batches [][]memsys.Document
	hidden  bool // the questions, while reading
	read    reading

	// With the questions in view, each starts from what the one before left.
	order *factory.Order
	last  progress
}

// progress is where a trajectory stands between two questions.
type progress struct {
	episode *env.Episode
	// step is the number of the next one.
	step int
	// spent is its time in the policy calls of earlier questions.
	spent      time.Duration
	overflowed bool
}

func open(_ context.Context, p *factory.Parts, a memsys.Attempt) (factory.Memory, error) {
	m := &memory{model: p.Policy, solo: p.Policy.Solo(a.Place, a.Repeat), questions: a.Questions, mostSteps: 1 + p.Env.ExtraAnswerTries}
	m.blank = a.Own
	if env.NeedTools(a.Env) {
		m.blank = task.View{Env: a.Env, Questions: []string{""}} // each Ask brings its own
		m.mostSteps *= 1 + p.Env.WebCalls
	}
	return m, m.clear()
}

func (m *memory) clear() error {
	empty, err := m.model.Env.Prepare(m.blank)
	if err == nil {
		m.keep(reading{episode: empty.Reset()})
	}
	return err
}

func (m *memory) keep(r reading) {
	m.read, m.order = r, factory.NewOrder(m.questions)
	m.last = progress{episode: r.episode, step: len(r.steps), overflowed: r.overflowed}
}

func (m *memory) Ingest(ctx context.Context, documents []memsys.Document) error {
	m.batches = append(m.batches, documents)
	return m.readBatch(ctx, documents, nil)
}

// Forget reads everything again without the sources, since any later write may
// depend on them through the scratchpad or a retrieved entry. A step whose
// request comes out the same owes them nothing, and keeps its completion.
func (m *memory) Forget(ctx context.Context, sources []memsys.Source) error {
	before, batches := m.read.steps, m.batches
	m.batches = nil
	if err := m.clear(); err != nil {
		return err
	}
	for _, batch := range batches {
		rest := memsys.Without(batch, sources)
		if len(rest) == 0 {
			continue
		}
		m.batches = append(m.batches, rest)
		if err := m.readBatch(ctx, rest, before); err != nil {
			return err
		}
	}
	return nil
}

func (m *memory) readBatch(ctx context.Context, documents []memsys.Document, before []played) error {
	if m.read.overflowed {
		return nil
	}
	view := task.View{Passages: lo.Map(documents, func(d memsys.Document, _ int) task.Passage { return d.Passage })}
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
	err = m.solo.Do(ctx, func(ctx context.Context, session *replicas.Session) error {
		r = m.read.extend(t, documents, covered)
		policy := replaying(before, m.policy(session))
		p, err := play(ctx, rollout.Loop{Budget: m.model.Budget(), Policy: policy, First: len(r.steps), ReadOnly: true}, r.episode)
		if err != nil {
			return err
		}
		for _, s := range p.Steps {
			r.record(s)
		}
		r.overflowed = p.Overflowed
		return r.episode.Embed(ctx)
	})
	if err == nil {
		m.keep(r)
	}
	return err
}

func (m *memory) policy(session *replicas.Session) rollout.Policy {
	return func(ctx context.Context, t rollout.Turn) (string, error) {
		reply, err := m.model.Send(ctx, session, m.solo.Request(t), t.Len())
		return reply.Text, err
	}
}

// replaying gives a turn the completion that it had before, if its prompt is the same.
func replaying(before []played, policy rollout.Policy) rollout.Policy {
	return func(ctx context.Context, t rollout.Turn) (string, error) {
		if t.Number < len(before) && before[t.Number].prompt == promptDigest(t) {
			return before[t.Number].Completion, nil
		}
		return policy(ctx, t)
	}
}

func (m *memory) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	if m.hidden || len(m.batches) > 1 || !m.order.Has(q) {
		// Each question has a range of step numbers, so none waits for another.
		from := progress{episode: m.read.episode, step: len(m.read.steps) + q.Index*m.mostSteps, overflowed: m.read.overflowed}
		a, _, err := m.ask(ctx, from, q.Text)
		return a, err
	}
	return m.order.Answer(ctx, q, func(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
		a, next, err := m.ask(rollout.WithClock(ctx, rollout.Spent(ctx)+m.last.spent), m.last, q.Text)
		if err == nil {
			m.last, a.Scratchpad = next, next.episode.State().Scratchpad
		}
		return a, err
	})
}

// ask plays one question from a copy of from's memory.
func (m *memory) ask(ctx context.Context, from progress, question string) (a memsys.Answer, next progress, err error) {
	if from.overflowed {
		return memsys.Answer{Overflowed: true}, from, nil
	}
	var p rollout.Played
	began := rollout.Spent(ctx)
	err = m.solo.Do(ctx, func(ctx context.Context, session *replicas.Session) (err error) {
		next.episode = from.episode.Ask(question)
		p, err = play(ctx, rollout.Loop{Budget: m.model.Budget(), Policy: m.policy(session), First: from.step}, next.episode)
		return cmp.Or(err, next.episode.Close())
	})
	if err != nil {
		return a, next, err
	}
	for _, s := range p.Steps {
		step := m.read.step(s)
		if s.Phase == trajectory.PhasePlay {
			step.Observation, step.Reward = s.State.Found, s.Reward
		}
		a.Reward += s.Reward
		a.Text, a.Steps = s.Answer, append(a.Steps, step)
		a.Units = slices.Concat(m.read.scratchpad(step.Scratchpad), step.Shown)
		if s.State.Found != "" {
			a.Units = append(a.Units, memsys.Unit{Text: s.State.Found})
		}
		a.Usage.WebCalls += lo.CountBy(s.Actions, func(action trajectory.Action) bool {
			return action.Outcome == trajectory.Applied && slices.Contains(trajectory.WebOps(), action.Op)
		})
	}
	a.Overflowed, next.overflowed = p.Overflowed, p.Overflowed
	a.OutOfMoves = next.episode.OutOfMoves()
	next.step, next.spent = from.step+len(p.Steps), from.spent+rollout.Spent(ctx)-began
	return a, next, nil
}

func (m *memory) Contents(context.Context) (memsys.Contents, error) {
	if m.blank.Env != task.Documents { // nothing was read, and with no evidence there is nothing to trace
		return memsys.Contents{}, nil
	}
	return m.read.contents(), nil
}

func (m *memory) Close() error { return nil }

// play adds to the error of a task that is too long what would make it fit.
func play(ctx context.Context, l rollout.Loop, episode *env.Episode) (rollout.Played, error) {
	p, err := l.Play(ctx, episode)
	if errors.Is(err, fault.ErrTooLong) {
		err = fmt.Errorf("%w; lower env.chunk_tokens or sampling.max_tokens, or %s", err, rollout.LongerContext)
	}
	return p, err
}

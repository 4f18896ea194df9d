package env

import (
	"context"
	"errors"
	"slices"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Errors for calls out of turn.
var (
	ErrDone        = errors.New("the episode is over")
	ErrNotObserved = errors.New("a step needs an observation first")
)

// Episode is one attempt at a task, with a memory of its own. It always ends:
// each chunk, question and web call has a bounded number of steps. It is not
// safe for concurrent use.
type Episode struct {
	task   *Task
	memory ops.Memory
	// afterReading is the memory that each hidden question starts from. The
	// store needs no copy, as nothing can write to it in the answer phase.
	afterReading ops.Memory

	position int // counts the chunks, then the questions
	tries    int // used at this position
	steps    int
	refused  []refusal
	observed *Observation  // of the step that is due, once asked for
	shown    []store.Match // in the last observation
	browser  browser
}

// Result is what a step did.
type Result struct {
	Actions []trajectory.Action
	// Answer settles the step's question, unless it is empty.
	Answer string
	// StoreSize is the number of live entries after the step.
	StoreSize int
}

// Reset starts an episode with an empty memory.
func (t *Task) Reset() *Episode {
	e := t.env
	ep := &Episode{task: t, position: t.start, memory: ops.Memory{
		Store:      store.New(e.embedder, e.config.Capacity),
		Scratchpad: scratchpad.New(e.tokenizer, e.config.ScratchpadTokens),
		Query:      scratchpad.New(e.tokenizer, e.config.QueryTokens),
	}}
	ep.afterReading = ep.memory
	return ep
}

// Done reports whether every question has been answered or has run out of tries.
func (ep *Episode) Done() bool { return ep.position >= len(ep.task.chunks)+len(ep.task.questions) }

// History returns all that was written to the store, for diagnosis.
func (ep *Episode) History() []store.Entry { return ep.memory.Store.History() }

// Observe returns the prompt of the step that is due. It makes the web call
// that the last step asked for, and calls the embedder at most once. After an
// error Observe may be tried again, and gives what it would have given.
func (ep *Episode) Observe(ctx context.Context) (Observation, error) {
	if ep.Done() {
		return Observation{}, ErrDone
	}
	if ep.observed == nil {
		if err := ep.browser.call(ctx, ep.task.env); err != nil {
			return Observation{}, err
		}
		matches, err := ep.retrieve(ctx)
		if err != nil {
			return Observation{}, err
		}
		o, err := ep.show(matches)
		if err != nil {
			return Observation{}, err
		}
		ep.observed, ep.shown = &o, matches
	}
	return *ep.observed, nil
}

// retrieve returns the entries for the query in force, cut to their budget.
func (ep *Episode) retrieve(ctx context.Context) ([]store.Match, error) {
	e, query := ep.task.env, ep.memory.Query.Text()
	if query == "" {
		return nil, nil
	}
	matches, err := ep.memory.Store.Search(ctx, e.config.QueryInstruction+query, e.config.TopK)
	if err != nil {
		return nil, err
	}
	left, texts := e.config.RetrievedTokens, make([]string, 0, 8)
	for _, m := range matches {
		texts = append(texts, m.Text)
	}
	if clip.SurelyFits(left, texts...) {
		return matches, nil
	}
	for i, m := range matches {
		text, tokens := clip.Start(e.tokenizer, m.Text, left)
		if text == "" {
			return matches[:i], nil
		}
		if text != m.Text {
			matches[i].Text = text
			return matches[:i+1], nil
		}
		left -= tokens
	}
	return matches, nil
}

// Step applies the completion written for the last observation. No completion
// is an error: a bad action gets an outcome and the episode goes on.
func (ep *Episode) Step(completion string) (Result, error) {
	if ep.Done() {
		return Result{}, ErrDone
	}
	if ep.observed == nil {
		return Result{}, ErrNotObserved
	}
	e, o := ep.task.env, ep.observed
	parse := ops.Parse
	if ep.task.web {
		parse = ops.ParseWeb
	}
	r := Result{Actions: parse(completion, e.config.Dialect, e.frame.OpensThinking)}
	r.Answer = ops.Apply(&ep.memory, r.Actions, ops.Rules{
		Dialect: e.config.Dialect, Phase: o.Phase, Dropped: e.dropped, Shown: o.Retrieved,
		Source: store.Source{Step: ep.steps, Chunk: o.Index}, NoCalls: ep.browser.calls >= e.config.WebCalls,
	})
	r.StoreSize = ep.memory.Store.Len()

	ep.observed, ep.refused = nil, e.refusals(r.Actions)
	ep.steps++
	switch {
	case ep.browser.take(r.Actions):
		ep.tries = 0
	case r.Answer != "", o.Phase == trajectory.PhaseRead && slices.ContainsFunc(r.Actions, wrote), ep.tries >= e.extraTries(o.Phase):
		ep.advance()
	default:
		ep.tries++
	}
	return r, nil
}

// wrote reports whether a ends a chunk's tries. A Create that finds the store
// full does too, since trying again cannot help.
func wrote(a trajectory.Action) bool {
	return (a.Op == trajectory.Create || a.Op == trajectory.Update) &&
		(a.Outcome == trajectory.Applied || a.Outcome == trajectory.Full)
}

func (e *Env) extraTries(p trajectory.Phase) int {
	switch {
	case p != trajectory.PhaseRead:
		return e.config.ExtraAnswerTries
	case e.config.Dialect == ops.Released && e.can(trajectory.Create):
		return e.config.ExtraChunkTries
	}
	return 0
}

func (ep *Episode) advance() {
	ep.position++
	ep.tries = 0
	question := ep.position - len(ep.task.chunks)
	if question < 0 {
		return
	}
	// Refusals concern a chunk or question that is gone.
	ep.refused = nil
	if question == 0 {
		ep.afterReading = ep.memory
	} else if ep.task.hidden {
		ep.memory = ep.afterReading
	}
}

// at returns the phase, and the chunk or question within it.
func (ep *Episode) at() (trajectory.Phase, int) {
	if ep.task.web {
		return trajectory.PhaseAct, ep.position
	}
	if n := len(ep.task.chunks); ep.position >= n {
		return trajectory.PhaseAnswer, ep.position - n
	}
	return trajectory.PhaseRead, ep.position
}

var everyOp = append(trajectory.Ops(), trajectory.WebOps()...)

// refusal names a kind of refused action. It has no argument, order or count,
// any of which a policy could learn to keep notes in.
type refusal struct {
	Tag     string
	Outcome trajectory.Outcome
}

func (e *Env) refusals(actions []trajectory.Action) []refusal {
	if !e.can(trajectory.Scratchpad) && !e.settings.HasStore {
		return nil // a policy with no memory must not get a few bits of it this way
	}
	if !slices.ContainsFunc(actions, func(a trajectory.Action) bool { return a.Outcome != trajectory.Applied }) {
		return nil
	}
	var named []refusal
	for _, op := range everyOp {
		for _, outcome := range []trajectory.Outcome{trajectory.UnknownID, trajectory.Malformed, trajectory.Full, trajectory.WrongPhase} {
			if slices.ContainsFunc(actions, func(a trajectory.Action) bool { return a.Op == op && a.Outcome == outcome }) {
				named = append(named, refusal{Tag: e.config.Dialect.Tag(op), Outcome: outcome})
			}
		}
	}
	return named
}

package env

import (
	"context"
	"errors"
	"io"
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
	errClosed      = errors.New("the episode was closed")
)

// Episode is one attempt at a task, with a memory of its own. It always ends:
// there is a limit on its moves, and on the steps that each may take. It is not
// safe for concurrent use.
type Episode struct {
	task   *Task
	memory ops.Memory
	scene  scene

	movesLeft int
	tries     int // used since the last move
	steps     int
	refused   []refusal
	observed  *Observation  // of the step that is due, once asked for
	shown     []store.Match // in the last observation
	// lost says why the episode cannot go on, though it is not done.
	lost error
}

// Result is what a step did.
type Result struct {
	Actions []trajectory.Action
	// Answer is that to the step's question, unless it is empty.
	Answer string
	// StoreSize is the number of live entries after the step.
	StoreSize int
	// Reward is what the environment paid. The built-in ones pay nothing.
	Reward float64
}

// Reset starts an episode with an empty memory.
func (t *Task) Reset() *Episode { return t.start(t.env.emptyMemory()) }

func (t *Task) start(m ops.Memory) *Episode {
	ep := &Episode{task: t, memory: m, movesLeft: t.plan.limits().moves}
	ep.scene.attempt = t.plan.start(&ep.memory)
	return ep
}

func (e *Env) emptyMemory() ops.Memory {
	return ops.Memory{
		Store:      store.New(e.embedder, e.config.Capacity),
		Scratchpad: scratchpad.New(e.tokenizer, e.config.ScratchpadTokens),
		Query:      scratchpad.New(e.tokenizer, e.config.QueryTokens),
	}
}

// Done reports whether the environment has ended the episode, or its moves have run out.
func (ep *Episode) Done() bool { return ep.movesLeft <= 0 }

// Close frees what the environment holds, whether or not the episode is done.
// The memory can still be read and copied. The built-in environments hold nothing.
func (ep *Episode) Close() error {
	closer, ok := ep.scene.attempt.(io.Closer)
	if !ok || errors.Is(ep.lost, errClosed) {
		return nil
	}
	ep.lost = errClosed
	return closer.Close()
}

// History returns all that was written to the store, for diagnosis.
func (ep *Episode) History() []store.Entry { return ep.memory.Store.History() }

// Observe returns the prompt of the step that is due. It asks the environment
// for its observation, and calls the embedder at most once. After an error
// Observe may be tried again, and gives what it would have given.
func (ep *Episode) Observe(ctx context.Context) (Observation, error) {
	switch {
	case ep.Done():
		return Observation{}, ErrDone
	case ep.lost != nil:
		return Observation{}, ep.lost
	case ep.observed != nil:
		return *ep.observed, nil
	}
	text, err := ep.scene.Observe(ctx)
	if err != nil {
		return Observation{}, err
	}
	ep.scene.observation = text
	matches, err := ep.retrieve(ctx)
	if err != nil {
		return Observation{}, err
	}
	o, err := ep.show(matches)
	if err != nil {
		return Observation{}, err
	}
	ep.observed, ep.shown = &o, matches
	return o, nil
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

// Step is [Episode.StepContext] for an environment whose steps never wait, as
// those of the built-in ones do not.
func (ep *Episode) Step(completion string) (Result, error) {
	return ep.StepContext(context.Background(), completion)
}

// StepContext applies the completion written for the last observation. No
// completion is an error: a bad action gets an outcome and the episode goes on.
// If the environment fails, the episode is lost, and every later call fails too.
func (ep *Episode) StepContext(ctx context.Context, completion string) (Result, error) {
	switch {
	case ep.Done():
		return Result{}, ErrDone
	case ep.lost != nil:
		return Result{}, ep.lost
	case ep.observed == nil:
		return Result{}, ErrNotObserved
	}
	e, stage := ep.task.env, ep.scene.stage()
	r := Result{Actions: ops.Parse(completion, e.config.Dialect, e.frame.OpensThinking, ep.task.family.Moves...)}
	r.Answer = ops.Apply(&ep.memory, r.Actions, ops.Rules{
		Dialect: e.config.Dialect, Dropped: e.dropped, Barred: stage.barred, Shown: ep.observed.Retrieved,
		Source: store.Source{Step: ep.steps, Chunk: stage.index},
	})
	r.StoreSize = ep.memory.Store.Len()
	ep.observed, ep.refused = nil, ep.refusals(r.Actions)
	ep.steps++

	var move Move
	if i := slices.IndexFunc(r.Actions, stage.isMove); i >= 0 {
		move = Move{Op: r.Actions[i].Op, Text: r.Actions[i].Text}
	} else if ep.tries < stage.extraTries {
		ep.tries++
		return r, nil
	}
	reward, done, err := ep.scene.Step(ctx, move)
	if err != nil {
		ep.lost = err
		return Result{}, err
	}
	r.Reward = reward
	ep.tries = 0
	ep.movesLeft--
	if done {
		ep.movesLeft = 0
	}
	if ep.scene.stage().fresh {
		ep.refused = nil
	}
	return r, nil
}

// refusal names a kind of refused action. It has no argument, order or count,
// any of which a policy could learn to keep notes in.
type refusal struct {
	Tag     string
	Outcome trajectory.Outcome
}

func (ep *Episode) refusals(actions []trajectory.Action) []refusal {
	e := ep.task.env
	if !e.can(trajectory.Scratchpad) && !e.settings.HasStore {
		return nil // a policy with no memory must not get a few bits of it this way
	}
	if !slices.ContainsFunc(actions, func(a trajectory.Action) bool { return a.Outcome != trajectory.Applied }) {
		return nil
	}
	var named []refusal
	for _, op := range append(trajectory.Ops(), ep.task.family.Moves...) {
		for _, outcome := range []trajectory.Outcome{trajectory.UnknownID, trajectory.Malformed, trajectory.Full, trajectory.WrongPhase} {
			if slices.ContainsFunc(actions, func(a trajectory.Action) bool { return a.Op == op && a.Outcome == outcome }) {
				named = append(named, refusal{Tag: e.config.Dialect.Tag(op), Outcome: outcome})
			}
		}
	}
	return named
}

package env

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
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
	// current is the environment, and observation what it showed last.
	current     prompted
	observation string

	movesLeft int
	ended     bool // by the environment
	tries     int  // used since the last move
	steps     int
	refused   []refusal
	observed  *Observation  // of the step that is due, once asked for
	shown     []store.Match // in the last observation
	view      stepView      // kept from step to step for its slices' room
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
func (t *Task) Reset() *Episode {
	e := t.env
	return t.start(ops.Memory{
		Store:      store.New(e.embedder, e.config.Capacity),
		Scratchpad: scratchpad.New(e.tokenizer, e.config.ScratchpadTokens),
		Query:      scratchpad.New(e.tokenizer, e.config.QueryTokens),
	})
}

func (t *Task) start(m ops.Memory) *Episode {
	ep := &Episode{task: t, memory: m, movesLeft: t.initial.limits().moves}
	ep.current = t.initial.start(&ep.memory)
	return ep
}

// Done reports whether the environment has ended the episode, or its moves have run out.
func (ep *Episode) Done() bool { return ep.ended || ep.movesLeft <= 0 }

// MovesLeft returns the most moves that the episode may still make. With documents,
// those are its chunks and questions.
func (ep *Episode) MovesLeft() int { return ep.movesLeft }

// OutOfMoves reports whether the limit on moves ended the episode before the environment did.
func (ep *Episode) OutOfMoves() bool { return ep.Done() && !ep.ended && !task.BuiltIn(ep.task.name) }

// Lost returns why the episode cannot go on, if its environment has failed for good or was closed.
func (ep *Episode) Lost() error { return ep.lost }

// Close frees what the environment holds, whether or not the episode is done.
// The memory can still be read and copied. The built-in environments hold nothing.
func (ep *Episode) Close() error {
	closer, ok := ep.current.(io.Closer)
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
// Observe may be tried again unless the episode is lost, and gives what it would have given.
func (ep *Episode) Observe(ctx context.Context) (Observation, error) {
	switch {
	case ep.Done():
		return Observation{}, ErrDone
	case ep.lost != nil:
		return Observation{}, ep.lost
	case ep.observed != nil:
		return *ep.observed, nil
	}
	text, err := ep.current.Observe(ctx)
	if !task.BuiltIn(ep.task.name) && fault.IsIsolated(err) {
		ep.lost = err
	}
	if err != nil {
		return Observation{}, err
	}
	ep.observation = text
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
	e, rules := ep.task.env, ep.current.rules()
	r := Result{Actions: ops.Parse(completion, e.config.Dialect, e.frame.OpensThinking, ep.task.moves...)}
	r.Answer = ops.Apply(&ep.memory, r.Actions, ops.Rules{
		Dialect: e.config.Dialect, Dropped: e.dropped, Barred: rules.barred, Shown: ep.observed.Retrieved,
		Source: store.Source{Step: ep.steps, Chunk: rules.index},
	})
	r.StoreSize = ep.memory.Store.Len()
	ep.observed, ep.refused = nil, ep.refusals(r.Actions)
	ep.steps++

	var move Move
	if i := slices.IndexFunc(r.Actions, rules.isMove); i >= 0 {
		move = Move{Op: r.Actions[i].Op, Text: r.Actions[i].Text}
	} else if ep.tries < rules.extraTries {
		ep.tries++
		return r, nil
	}
	reward, err := ep.move(ctx, move)
	if err != nil {
		return Result{}, err
	}
	r.Reward = reward
	return r, nil
}

func (ep *Episode) move(ctx context.Context, move Move) (reward float64, err error) {
	reward, done, err := ep.current.Step(ctx, move)
	ep.lost, ep.tries = err, 0
	if err != nil {
		return 0, err
	}
	ep.movesLeft--
	ep.ended = done
	if ep.current.rules().forgetsRefusals {
		ep.refused = nil
	}
	return reward, nil
}

// Forfeit is for a policy that cannot reply to the last observation. It gives
// the environment the zero [Move] until the episode ends, and returns the sum of
// those rewards. So a policy escapes no penalty by filling its context. A
// built-in environment pays nothing, and is left where it stands.
func (ep *Episode) Forfeit(ctx context.Context) (sum float64, err error) {
	for !task.BuiltIn(ep.task.name) && !ep.Done() && ep.lost == nil {
		reward, err := ep.move(ctx, Move{})
		sum += reward
		if err == nil && !ep.Done() {
			_, ep.lost = ep.current.Observe(ctx)
		}
	}
	return sum, ep.lost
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
	var named []refusal
	for _, op := range append(trajectory.Ops(), ep.task.moves...) {
		for _, outcome := range []trajectory.Outcome{trajectory.UnknownID, trajectory.Malformed, trajectory.Full, trajectory.WrongPhase} {
			if slices.ContainsFunc(actions, func(a trajectory.Action) bool { return a.Op == op && a.Outcome == outcome }) {
				named = append(named, refusal{Tag: e.config.Dialect.Tag(op), Outcome: outcome})
			}
		}
	}
	return named
}

package env

import (
	"context"
	"sync"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// Task is a task that is ready for any number of concurrent episodes. They
// share its text and its tokens, and no memory.
type Task struct {
	env *Env
	// name is that of its environment, and moves are the operations that this adds.
	name  string
	moves []trajectory.Op
	// initial is the environment before its first step. Each episode gets a copy.
	initial prompted
	size    func() (Size, error)

	// skeletons and prefixes are the parts of prompts that episodes share.
	mu        sync.Mutex
	skeletons map[shape]*skeleton
	prefixes  map[prefixKey]func() prefix
}

// Prepare does the work that all attempts at a task share, such as cutting its
// documents into chunks. The task names its environment.
func (e *Env) Prepare(v task.View) (*Task, error) {
	prepare := e.newPlayer
	switch v.Env {
	case task.Documents:
		prepare = e.newReader
	case task.Web:
		prepare = e.newBrowser
	}
	initial, err := prepare(v)
	if err != nil {
		return nil, err
	}
	return e.newTask(v.Env, initial), nil
}

func (e *Env) newTask(name string, initial prompted) *Task {
	t := &Task{
		env: e, name: name, moves: TraitsOf(name).Moves, initial: initial,
		skeletons: map[shape]*skeleton{}, prefixes: map[prefixKey]func() prefix{},
	}
	t.size = sync.OnceValues(t.measure)
	return t
}

// Size says how much an episode of a task can take.
type Size struct {
	// FewestSteps and MostSteps bound the number of steps.
	FewestSteps, MostSteps int
	// Tokens is the sum of the prompts of the shortest episode, with an empty memory.
	Tokens int
	// MostTokens estimates that sum for the longest, with a memory at its limits.
	MostTokens int
	// Longest is the longest prompt with an empty memory. Where observations are
	// not known in advance it is an estimate, with one of [Config.ChunkTokens].
	Longest int
	// LongestFull estimates the longest prompt with a memory at its limits.
	LongestFull int
	// WebCalls is the most searches and parts of pages.
	WebCalls int
	// Answering is the part of the first four that the answering steps take.
	Answering struct{ FewestSteps, MostSteps, Tokens, MostTokens int }
}

// Size measures the task's prompts.
func (t *Task) Size() (Size, error) { return t.size() }

// Size is that of the episode's task. After [Episode.Ask], that is the question alone.
func (ep *Episode) Size() (Size, error) { return ep.task.Size() }

// measure walks through the shared observations. An environment that has
// others is never called, and its first prompt stands for all of its moves.
func (t *Task) measure() (Size, error) {
	ctx, memory, limits := context.Background(), t.env.memoryTokens(), t.initial.limits()
	s := Size{WebCalls: limits.webCalls}
	for ep := t.Reset(); !ep.Done(); {
		rules, moves := ep.current.rules(), ep.movesLeft
		if rules.shared {
			moves = 1
			ep.observation, _ = ep.current.Observe(ctx) // a shared one is at hand
		}
		o, err := ep.show(nil)
		if err != nil {
			return Size{}, err
		}
		steps, longest := moves*(1+rules.extraTries), o.Len()+limits.unknownTokens
		s.FewestSteps++
		s.MostSteps += steps
		s.Tokens += o.Len()
		s.MostTokens += steps * (longest + memory)
		s.Longest = max(s.Longest, longest)
		if a := &s.Answering; rules.phase == trajectory.PhaseAnswer {
			a.FewestSteps, a.MostSteps = a.FewestSteps+1, a.MostSteps+steps
			a.Tokens, a.MostTokens = a.Tokens+o.Len(), a.MostTokens+steps*(longest+memory)
		}
		if !rules.shared {
			break
		}
		_, _ = ep.move(ctx, Move{})
	}
	s.LongestFull = s.Longest + memory
	return s, nil
}

// memoryTokens is the most that a memory adds to a prompt.
func (e *Env) memoryTokens() int {
	const entryHeading, refusals = 8, 96 // generously, in the default templates
	c, n := e.config, refusals
	if e.can(trajectory.Scratchpad) {
		n += c.ScratchpadTokens
	}
	if e.settings.ShowQuery {
		n += c.QueryTokens
	}
	if e.can(trajectory.Read) && e.can(trajectory.Create) {
		n += c.RetrievedTokens + entryHeading*min(c.TopK, c.RetrievedTokens)
	}
	return n
}

package fluxmem

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Executor acts on a context: it answers, or it calls a tool. One executor
// serves one question, and must come to an answer after a bounded number of calls.
type Executor func(context.Context, Context) (Result, error)

// Context is a step's active subgraph, which is all that its prompt shows of memory.
type Context struct {
	Question string
	// Observation is what the step before returned; the first step has none.
	Observation string
	// Feedback is why the last try of this step failed.
	Feedback                   string
	Passages, Skills, Episodes []*Node
}

func (c Context) nodes() []*Node { return slices.Concat(c.Passages, c.Skills, c.Episodes) }

// Result is what an execution did.
type Result struct {
	// Answered says that it ended the task with Answer, which may be empty.
	Answered bool
	Answer   string

	// Action describes a tool's call, and Observation is what came of it.
	Action, Observation string
	// Failed says that the observation is the tool's error, such as a dead link.
	// Otherwise it is kept in memory, under Title.
	Failed bool
	Title  string
}

// Outcome is how a question went.
type Outcome struct {
	// Answer has the units of the last context, and all of the question's usage.
	Answer memsys.Answer

	task    string
	asked   int
	episode Episode
	// shown has every node that was in a prompt, by id.
	shown []*Node
}

func (o Outcome) node() *Node {
	return Node{Layer: Episodic, Text: o.episode.text(), Task: o.task, Asked: o.asked, From: ids(o.shown), Episode: &o.episode}.named()
}

// run is one question at work.
type run struct {
	Options
	index *index
	// horizon is the last question whose traces this one sees.
	horizon  int
	question string
	asked    int
	// pinned nodes start every step active.
	pinned []*Node
	shown  map[int]*Node

	// The step at work: its step links, and the originals that it has had active.
	observation string
	active      []*Node
	linked      map[int]bool
	scores      map[int]float64
}

func newRun(o Options, x *index, q memsys.Query, horizon int) *run {
	return &run{Options: o, index: x, horizon: horizon, question: q.Text, asked: q.Index + 1, shown: map[int]*Node{}}
}

func (r *run) solve(ctx context.Context, x Executor) (o Outcome, err error) {
	ctx, meter := ask.Meter(ctx)
	defer func() { o.Answer.Usage = *meter }()
	e := Episode{Question: r.question, Web: r.Web}
	for {
		result, step, verdict, err := r.step(ctx, x)
		if err != nil {
			return o, err
		}
		e.Steps = append(e.Steps, step)
		e.Ground = lo.Union(e.Ground, ids(in(Semantic, r.active)))
		if result.Answered {
			e.Answer, e.Verdict = result.Answer, verdict
			break
		}
		if err := r.observe(ctx, result); err != nil {
			return o, err
		}
	}
	last := r.context("").nodes()
	o = Outcome{
		Answer: memsys.Answer{Text: e.Answer, Units: Units(last)},
		task:   r.Task, asked: r.asked, episode: e, shown: slices.SortedFunc(maps.Values(r.shown), byID),
	}
	for i, n := range last {
		o.Answer.Units[i].Score = r.scores[n.original()]
	}
	return o, nil
}

// step connects, then executes once for each context until the result passes or
// the rounds are spent. The last result stands.
func (r *run) step(ctx context.Context, x Executor) (result Result, s Step, verdict Verdict, err error) {
	err = r.connect(ctx)
	if err != nil {
		return
	}
	s.Observation = shorten(r.observation, queryChars)
	rounds, feedback := r.Rounds, ""
	for changed := true; changed; {
		c := r.context(feedback)
		result, err = x(ctx, c)
		if err != nil {
			return
		}
		if result.Answered {
			result.Action = "answer: " + result.Answer
		}
		verdict, feedback, err = r.check(ctx, c, result)
		if err != nil {
			return
		}
		s.Tries = append(s.Tries, Try{Action: result.Action, Feedback: feedback})
		if verdict != Failed {
			break
		}
		changed, err = r.refine(ctx, c, s.Tries, &rounds)
		if err != nil {
			return
		}
	}
	for i, n := range r.active {
		if verdict == Passed && n.Of != 0 && n.Asked == r.asked && !n.Kept {
			kept := *n
			kept.Kept = true
			r.active[i], r.shown[n.ID] = &kept, &kept
		}
	}
	return
}

// context returns the active subgraph, and notes that it is shown.
func (r *run) context(feedback string) Context {
	for _, n := range r.active {
		r.shown[n.ID] = n
	}
	return Context{
		Question: r.question, Observation: r.observation, Feedback: feedback,
		Passages: in(Semantic, r.active), Skills: in(Procedural, r.active), Episodes: in(Episodic, r.active),
	}
}

// observe adds a tool's result, and the step's kept rewrites, to an index that is the question's own.
func (r *run) observe(ctx context.Context, result Result) error {
	nodes, known := slices.DeleteFunc(slices.Clone(r.active), func(n *Node) bool { return !n.Kept }), r.index.vectors
	if !r.index.pages {
		for _, n := range r.index.nodes {
			if n.Asked == 0 || n.Asked <= r.horizon && (n.Layer != Semantic || n.Of != 0) {
				nodes = append(nodes, n)
			}
		}
		r.index, r.horizon = newIndex(), math.MaxInt
		r.index.pages = true
	}
	r.observation = result.Observation
	if !result.Failed && strings.TrimSpace(result.Observation) != "" {
		for _, text := range cut(strings.TrimSpace(result.Observation), r.ChunkChars) {
			n := Node{Layer: Semantic, Text: strings.TrimSpace(shorten(result.Title, 160) + "\n" + text), Task: r.Task, Asked: r.asked}.named()
			r.shown[n.ID], nodes = n, append(nodes, n)
		}
	}
	return r.index.add(ctx, r.Embedder, nodes, known)
}

// source returns the original of n, or n if that is gone.
func (r *run) source(n *Node) *Node {
	return cmp.Or(r.index.nodes[n.original()], r.Experience.nodes[n.original()], n)
}

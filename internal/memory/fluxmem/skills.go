package fluxmem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// pems is a skill's maturity: η / ln ℓ × (1 − δ), where η is its success in
// replays, ℓ its length in tokens, and δ its cosine distance from the version
// before. A skill of one token, whose logarithm is 0, scores 0.
func pems(success float64, tokens int, change float64) float64 {
	if tokens <= 1 {
		return 0
	}
	return success / math.Log(float64(tokens)) * (1 - change)
}

// Consolidation is what Stage III needs besides the graph. Its functions are
// called from several goroutines at once.
type Consolidation struct {
	Options
	Seed   int64
	Tokens func(string) int
	// Concurrency bounds the skills at work, and the replays of each.
	Concurrency int
	// Replay plays r by [Replay.Solve], and says whether the answer was right.
	Replay func(ctx context.Context, r Replay) (o Outcome, right bool, err error)
	// TooLong is called for each replay, and each request for a skill, that does
	// not fit the context. Trying again cannot help, so it is passed over.
	TooLong func()
	// Finished, unless nil, is called when a cluster is done, with the number of clusters.
	Finished func(clusters int)
}

// Replay is a training question, to be answered again with a skill.
type Replay struct {
	// Task is the key of the question's task.
	Task   string
	Query  memsys.Query
	Web    bool
	pinned []*Node
}

// Solve answers with the skill and with the passages that the episode ended
// with, or on the web with those that it finds. It is shown no episode, which
// would give the answer away, and gets no Stage II, so the result is the skill's.
func (r Replay) Solve(ctx context.Context, o Options, x Executor) (Outcome, error) {
	o.Task, o.Web, o.Experience, o.Stage2 = r.Task, r.Web, Experience{}, false
	play := newRun(o, newIndex(), r.Query, 0)
	play.pinned = r.pinned
	return play.solve(ctx, x)
}

// mostExamples bounds the episodes or replays in one prompt.
const mostExamples = 8

// Consolidate is Stage III. It gives each cluster of episodes a skill, and
// returns how many clusters there are. Each version is saved as soon as it is
// scored, and a cluster that has a skill goes on from it. Skills of clusters
// that no longer exist are removed at the end, and so are versions past the
// point at which these settings stop.
func (g *Graph) Consolidate(ctx context.Context, c Consolidation) (clusters int, _ error) {
	all := g.Nodes()
	nodes := lo.KeyBy(all, func(n *Node) int { return n.ID })
	episodes, x := in(Episodic, all), newIndex()
	if err := x.add(ctx, c.Embedder, episodes, nil); err != nil {
		return 0, err
	}
	episodes = slices.DeleteFunc(episodes, func(n *Node) bool { return x.vectors[n.ID] == nil })
	vectors := lo.Map(episodes, func(n *Node, _ int) []float32 { return x.vectors[n.ID] })
	old := lo.KeyBy(g.Skills(), func(versions []*Node) string { return fmt.Sprint(versions[0].Skill.Members) })

	groups, superseded := cluster(vectors, c.Clusters, c.Seed), map[int]bool{}
	work, workCtx := errgroup.WithContext(ctx)
	work.SetLimit(c.Concurrency)
	for _, group := range groups {
		s := &induction{Consolidation: c, graph: g, nodes: nodes}
		s.members = lo.Map(group, func(i, _ int) *Node { return episodes[i] })
		key := fmt.Sprint(s.memberIDs())
		versions := old[key]
		delete(old, key)
		for n, next := range versions {
			if c.converged(versions[:n]) {
				superseded[next.ID] = true
				versions = versions[:n]
				break
			}
		}
		work.Go(func() error {
			err := s.improve(workCtx, versions)
			if err == nil && c.Finished != nil {
				c.Finished(len(groups))
			}
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return 0, err
	}

	g.mu.Lock()
	defer g.mu.Unlock()
	for _, versions := range old {
		superseded[versions[0].ID] = true
	}
	gone := g.derived(func(n *Node) bool { return superseded[n.ID] })
	return len(groups), g.commit(ctx, change{drop: ids(gone), head: func(h *head) { h.Finished = true }})
}

// ErrUnjudged is the error of a replay whose answer got no verdict.
var ErrUnjudged = errors.New("the replay got no verdict")

// induction is the work on one cluster's skill.
type induction struct {
	Consolidation
	graph *Graph
	nodes map[int]*Node
	// members has the most typical episode first.
	members []*Node
}

func (s *induction) memberIDs() []int { return slices.Sorted(slices.Values(ids(s.members))) }

// converged is the stopping rule: the rounds are spent, or the last version gained
// less than ε over the one before.
func (c Consolidation) converged(versions []*Node) bool {
	n := len(versions)
	return n >= c.SkillRounds || n >= 2 && versions[n-1].Skill.PEMS-versions[n-2].Skill.PEMS < c.Epsilon
}

// improve writes and scores versions until they have converged.
func (s *induction) improve(ctx context.Context, versions []*Node) error {
	for !s.converged(versions) {
		next, distance, err := s.draft(ctx, versions)
		if err != nil || next.Text == "" {
			return err
		}
		scored, pages, err := s.score(ctx, next, distance)
		if err != nil || scored == nil {
			return err
		}
		if err := s.graph.save(ctx, change{put: append(pages, scored), head: unfinish}); err != nil {
			return err
		}
		versions = append(versions, scored)
	}
	return nil
}

// draft returns the next version and its distance from the last. Its text is
// empty if the model's reply could not be read, or the request did not fit.
func (s *induction) draft(ctx context.Context, versions []*Node) (next Node, change float64, err error) {
	var examples []string
	if len(versions) == 0 {
		examples = lo.Map(lo.Take(s.members, mostExamples), func(n *Node, _ int) string { return n.Text + s.evidence(n) })
		next = Node{Layer: Procedural, From: s.memberIDs()}
		next.Text, err = s.fitting(examples, func(examples []string) (string, error) { return induce(ctx, s.Model, examples) })
		return next, 0, err
	}
	last := versions[len(versions)-1]
	for _, verdict := range []Verdict{Wrong, Right} {
		for _, t := range last.Skill.Trials {
			if t.Right == (verdict == Right) && len(examples) < mostExamples {
				n := s.nodes[t.Episode]
				examples = append(examples, (&Episode{Question: n.Episode.Question, Answer: t.Answer, Verdict: verdict}).text()+s.evidence(n))
			}
		}
	}
	next = Node{Layer: Procedural, Of: last.original(), Version: last.Version + 1, From: []int{last.ID}}
	next.Text, err = s.fitting(examples, func(examples []string) (string, error) { return revise(ctx, s.Model, last, examples) })
	if err != nil || next.Text == "" || next.Text == last.Text {
		return next, 0, err
	}
	pair, err := retrieval.Embed(ctx, s.Embedder, last.Text, next.Text)
	if err != nil {
		return next, 0, err
	}
	return next, max(0, 1-retrieval.Cosine(pair[0], pair[1])), nil
}

// fitting returns what write makes of as many of the first examples as fit the context.
func (s *induction) fitting(examples []string, write func([]string) (string, error)) (string, error) {
	for n := len(examples); n > 0; n-- {
		if text, err := write(examples[:n]); !errors.Is(err, fault.ErrTooLong) {
			return text, err
		}
	}
	s.TooLong()
	return "", nil
}

// evidence shows the best passage of an episode, by which its answer can be understood.
func (s *induction) evidence(episode *Node) string {
	if ground := episode.Episode.Ground; len(ground) > 0 {
		return "\nIts first passage: " + shorten(s.nodes[ground[0]].Text, 600)
	}
	return ""
}

// score replays every member with the draft. It also returns the pages that the
// replays found, as the skill's record is derived from them. A replay that does
// not fit or gets no verdict is neither right nor wrong, and with no other there is no version.
func (s *induction) score(ctx context.Context, draft Node, change float64) (_ *Node, pages []*Node, _ error) {
	skill := &Skill{Trials: make([]Trial, len(s.members)), Tokens: s.Tokens(draft.Text), Change: change}
	found, tried := make([][]*Node, len(s.members)), draft.named()
	replays, ctx := errgroup.WithContext(ctx)
	replays.SetLimit(s.Concurrency)
	for i, n := range s.members {
		r := Replay{Task: n.Task, Query: memsys.Query{Index: n.Asked - 1, Text: n.Episode.Question}, Web: n.Episode.Web, pinned: []*Node{tried}}
		if !r.Web {
			r.pinned = append(r.pinned, lo.Map(n.Episode.Ground, func(id, _ int) *Node { return s.nodes[id] })...)
		}
		replays.Go(func() error {
			o, right, err := s.Replay(ctx, r)
			if errors.Is(err, fault.ErrTooLong) {
				s.TooLong()
				return nil
			}
			if errors.Is(err, ErrUnjudged) {
				return nil
			}
			skill.Trials[i] = Trial{Episode: n.ID, Answer: o.Answer.Text, Right: right}
			found[i] = slices.DeleteFunc(o.shown, func(shown *Node) bool { return slices.Contains(r.pinned, shown) })
			return cmp.Or(err, context.Cause(ctx))
		})
	}
	if err := replays.Wait(); err != nil {
		return nil, nil, err
	}
	skill.Trials = lo.Compact(skill.Trials)
	if len(skill.Trials) == 0 {
		return nil, nil, nil
	}
	skill.Success = float64(lo.CountBy(skill.Trials, func(t Trial) bool { return t.Right })) / float64(len(skill.Trials))
	skill.PEMS = pems(skill.Success, skill.Tokens, change)
	if draft.Of == 0 {
		skill.Members = s.memberIDs()
	}
	pages = slices.Concat(found...)
	draft.From, draft.Skill = slices.Concat(draft.From, ids(pages)), skill
	return draft.named(), pages, nil
}

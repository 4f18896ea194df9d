package memforest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// Mode is how the trees are browsed.
type Mode int

const (
	// ByModel has the model write a query for each tree and rank each node's children.
	ByModel Mode = iota
	// ByEmbedding follows the cosine to the question, and calls no language model.
	ByEmbedding
)

// search is one question's.
type search struct {
	*Forest
	ask.Models
	mode     Mode
	question query
}

type query struct {
	text   string
	vector []float32
}

// plan is one descent of one tree.
type plan struct {
	*scope
	query
}

// Search returns the evidence for a question, best first. The forest must be
// processed. Calls are charged to the context's meter.
func (f *Forest) Search(ctx context.Context, m ask.Models, mode Mode, question string) ([]Evidence, error) {
	if f.state.Pending {
		return nil, errors.New("the forest has changes that have not been processed")
	}
	if err := f.CheckEmbedder(m); err != nil || len(f.cells) == 0 || strings.TrimSpace(question) == "" {
		return nil, err
	}
	s := search{Forest: f, Models: m, mode: mode}
	vectors, err := s.embedQueries(ctx, question)
	if err != nil {
		return nil, err
	}
	s.question = query{question, vectors[0]}
	plans, err := s.plan(ctx, s.recall())
	if err != nil {
		return nil, err
	}
	leaves, err := ask.Each(ctx, plans, s.browse)
	if err != nil {
		return nil, err
	}
	return s.resolve(slices.Concat(leaves...)), nil
}

func (s search) embedQueries(ctx context.Context, queries ...string) ([][]float32, error) {
	vectors, err := s.EmbedQueries(ctx, queries...)
	if err != nil {
		return nil, err
	}
	return retrieval.Units(vectors), s.checkSize(vectors[0])
}

// items returns what a leaf stands for: a fact, or a cell's facts, or a cell that has none.
func (f *Forest) items(leaf int) []int {
	if c := f.cells[leaf]; c != nil && len(c.facts) > 0 {
		return slices.Collect(maps.Keys(c.facts))
	}
	return []int{leaf}
}

// vector returns a fact's or a cell's.
func (f *Forest) vector(id int) []float32 {
	if x := f.facts[id]; x != nil {
		return x.vector
	}
	return f.cells[id].vector
}

// recall returns the trees whose root and best fact are nearest to the
// question, then the user's, and those of the speakers that it names.
func (s search) recall() []*scope {
	// A scene of one fact adds nothing to that fact's session.
	indexed := slices.DeleteFunc(inOrder(s.scopes), func(t *scope) bool { return t.Kind == scene && t.Len() == 1 })
	nearest := top(indexed, s.settings.Trees, func(t *scope) float64 {
		best := -1.0
		for leaf := range t.Nodes(0) {
			for _, id := range s.items(leaf.ID) {
				best = max(best, cosine(s.question.vector, s.vector(id)))
			}
		}
		return (cosine(s.question.vector, t.Root().Vector) + best) / 2
	})
	words := "_" + fromUser + "_" + keyOf(s.question.text) + "_"
	speakers := lo.Filter(indexed, func(t *scope, _ int) bool {
		return t.Kind == entity && strings.Contains(words, "_"+t.Key+"_") && s.prominence(t.Key) == speaker
	})
	return lo.Union(lo.Map(nearest, func(t scored[*scope], _ int) *scope { return t.item }), speakers)
}

func (s search) beam() int {
	if s.mode == ByEmbedding {
		return s.settings.EmbBeam
	}
	return s.settings.Beam
}

// queriesPerTree bounds the descents that a planner can ask for.
const queriesPerTree = 3

// plan returns at least one descent of each tree. The model writes the queries
// of those that the beam cannot hold whole; for the others it would change nothing.
func (s search) plan(ctx context.Context, trees []*scope) (plans []plan, _ error) {
	large := slices.DeleteFunc(slices.Clone(trees), func(t *scope) bool { return t.Len() <= s.beam() })
	written := map[*scope][]string{}
	var texts []string
	if s.mode == ByModel && len(large) > 0 {
		reply, _, err := ask.JSON[struct {
			Queries []struct {
				Tree  int
				Query string
			}
		}](ctx, s.Model, planCall(s.question.text, large), nil)
		if err != nil {
			return nil, err
		}
		for _, q := range reply.Queries {
			if q.Tree < 1 || q.Tree > len(large) {
				continue
			}
			t, text := large[q.Tree-1], oneLine(q.Query)
			if text != "" && len(written[t]) < queriesPerTree && !slices.Contains(written[t], text) {
				written[t], texts, plans = append(written[t], text), append(texts, text), append(plans, plan{scope: t})
			}
		}
	}
	if len(texts) > 0 {
		vectors, err := s.embedQueries(ctx, texts...)
		if err != nil {
			return nil, err
		}
		for i := range plans {
			plans[i].query = query{texts[i], vectors[i]}
		}
	}
	for _, t := range trees {
		if written[t] == nil {
			plans = append(plans, plan{t, s.question})
		}
	}
	return plans, nil
}

// browse goes down a tree with a beam, and returns the leaves that it reaches.
func (s search) browse(ctx context.Context, p plan) ([]*tree.Node, error) {
	frontier := []*tree.Node{p.Root()}
	for frontier[0].Level > 0 {
		pool := lo.FlatMap(frontier, func(n *tree.Node, _ int) []*tree.Node { return n.Children })
		// A pool that fits the beam is kept whole, however it would be ranked.
		if len(pool) > s.beam() {
			points, err := s.rank(ctx, p, frontier)
			if err != nil {
				return nil, err
			}
			near := lo.SliceToMap(pool, func(n *tree.Node) (*tree.Node, float64) {
				if n.Level == 0 {
					return n, cosine(p.vector, s.vector(n.ID))
				}
				return n, cosine(p.vector, n.Vector)
			})
			slices.SortStableFunc(pool, func(a, b *tree.Node) int { return cmp.Or(points[b]-points[a], cmp.Compare(near[b], near[a])) })
			pool = pool[:s.beam()]
		}
		frontier = pool
	}
	return frontier, nil
}

// rank has the model order the children of each node, and gives each child the
// number of children less its rank. Those that the model leaves out follow in
// their stored order. Without the model, no child has points.
func (s search) rank(ctx context.Context, p plan, nodes []*tree.Node) (map[*tree.Node]int, error) {
	if s.mode == ByEmbedding {
		return nil, nil
	}
	type ranking struct{ Order []int }
	orders, err := ask.Each(ctx, nodes, func(ctx context.Context, n *tree.Node) (ranking, error) {
		entries := s.describeChildren(p.scope, n)
		r, _, err := ask.JSON(ctx, s.Model, rankCall(s.question.text, p.text, entries), func(r *ranking) error {
			if slices.ContainsFunc(r.Order, func(number int) bool { return number < 1 || number > len(entries) }) {
				return fmt.Errorf("the numbers must be from 1 to %d", len(entries))
			}
			return nil
		})
		return r, err
	})
	if err != nil {
		return nil, err
	}
	points := map[*tree.Node]int{}
	for i, n := range nodes {
		chosen := lo.Map(orders[i].Order, func(number, _ int) *tree.Node { return n.Children[number-1] })
		for rank, child := range lo.Union(chosen, n.Children) {
			points[child] = len(n.Children) - rank
		}
	}
	return points, nil
}

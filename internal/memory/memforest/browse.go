package memforest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// browse goes down a tree with a beam, and returns the leaves that it reaches.
func (s search) browse(ctx context.Context, p plan) ([]*tree.Node, error) {
	frontier := []*tree.Node{p.Root()}
	for frontier[0].Level > 0 {
		var pool []*tree.Node
		for _, n := range frontier {
			pool = append(pool, n.Children...)
		}
		// A pool that fits the beam is kept whole, however it would be ranked.
		if len(pool) > s.beam() {
			points, err := s.rank(ctx, p, frontier)
			if err != nil {
				return nil, err
			}
			near := map[*tree.Node]float64{}
			for _, n := range pool {
				vector := n.Vector
				if n.Level == 0 {
					vector = s.vector(n.ID)
				}
				near[n] = cosine(p.vector, vector)
			}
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
		var chosen []*tree.Node
		for _, number := range orders[i].Order {
			chosen = union(chosen, n.Children[number-1])
		}
		for rank, child := range union(chosen, n.Children...) {
			points[child] = len(n.Children) - rank
		}
	}
	return points, nil
}

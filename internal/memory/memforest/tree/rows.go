package tree

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
)

// Row is an inner node as it is saved. Spans and counts follow from the items.
type Row struct {
	ID    int `json:"-"`
	Level int `json:"level"`
	// Children are items at level 1, and inner nodes above.
	Children []int     `json:"children"`
	Summary  string    `json:"summary,omitempty"`
	Vector   []float32 `json:"-"`
}

// Row returns an inner node's row.
func (n *Node) Row() Row {
	children := lo.Map(n.Children, func(child *Node, _ int) int { return child.ID })
	return Row{ID: n.ID, Level: n.Level, Children: children, Summary: n.Summary, Vector: n.Vector}
}

// Changes returns the rows to write and the ids to delete since it was last called.
func (t *Tree) Changes() (write []Row, remove []int) {
	for _, id := range slices.Sorted(maps.Keys(t.changed)) {
		if n := t.inner[id]; n != nil {
			write = append(write, n.Row())
		} else {
			remove = append(remove, id)
		}
	}
	clear(t.changed)
	return write, remove
}

// Restore returns the tree that has these rows, or an error if they make none
// that is balanced and in order. span gives an item's span, if it exists.
func Restore(fanout int, rows []Row, span func(item int) (Span, bool)) (*Tree, error) {
	if fanout < minFanout || len(rows) == 0 {
		return nil, fmt.Errorf("it has %d nodes and a fan-out of %d", len(rows), fanout)
	}
	t := New(fanout)
	for _, r := range slices.SortedFunc(slices.Values(rows), func(a, b Row) int { return a.Level - b.Level }) {
		n := &Node{ID: r.ID, Level: r.Level, Summary: r.Summary, Vector: r.Vector}
		for _, id := range r.Children {
			child := t.inner[id]
			if r.Level == 1 {
				s, exists := span(id)
				if !exists || t.Has(id) {
					return nil, fmt.Errorf("item %d is missing or repeated", id)
				}
				child = &Node{ID: id, Span: s, Count: 1}
				t.leaves[id] = child
			}
			if child == nil || child.parent != nil || child.Level != r.Level-1 {
				return nil, fmt.Errorf("node %d cannot be a child of node %d", id, r.ID)
			}
			child.parent, n.Children = n, append(n.Children, child)
		}
		n.adopt()
		t.inner[n.ID], t.root, t.last = n, n, max(t.last, n.ID)
	}
	for _, n := range t.inner {
		least := t.least()
		if n == t.root {
			least = max(min(n.Level, 2), 1)
		} else if n.parent == nil {
			return nil, fmt.Errorf("node %d has no parent", n.ID)
		}
		if size := len(n.Children); size < least || size > fanout {
			return nil, fmt.Errorf("node %d has %d children", n.ID, size)
		}
	}
	if !slices.IsSortedFunc(slices.Collect(t.Nodes(0)), order) {
		return nil, errors.New("its items are out of order")
	}
	return t, nil
}

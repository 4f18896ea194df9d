// Package tree is a balanced tree of items in time order, whose inner nodes
// carry a summary and its embedding. It knows nothing of models or files.
//
// A node loses both as soon as anything below it changes, so no summary or
// embedding outlives an item that it was made from. One change costs at most
// two nodes a level, and a new root.
package tree

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/samber/lo"
)

// Node is a leaf, at level 0, or an inner node. Only Summary and Vector are
// for callers to set.
type Node struct {
	// ID is a leaf's item. Inner nodes are numbered apart from those.
	ID, Level int
	Span      Span
	// Count is the number of leaves at or below the node.
	Count    int
	Children []*Node

	// Summary is empty while an inner node is dirty.
	Summary string
	Vector  []float32

	parent *Node
}

// Tree has all of its leaves at one depth, sorted by start, end and item. An
// inner node other than the root has between half of the fan-out and all of it.
type Tree struct {
	// OnChange, unless nil, is called whenever [Tree.Changes] has gained a node.
	OnChange func()

	fanout  int
	root    *Node
	leaves  map[int]*Node
	inner   map[int]*Node
	last    int // the highest id of an inner node
	changed map[int]bool
}

// minFanout is the least with which every node but the root must branch.
const minFanout = 3

// New returns an empty tree with a fan-out of at least 3.
func New(fanout int) *Tree {
	return &Tree{fanout: fanout, leaves: map[int]*Node{}, inner: map[int]*Node{}, changed: map[int]bool{}}
}

// Fanout returns the most children that a node may have.
func (t *Tree) Fanout() int { return t.fanout }

// Root returns an inner node, or nil if the tree is empty.
func (t *Tree) Root() *Node { return t.root }

// Len returns the number of items.
func (t *Tree) Len() int { return len(t.leaves) }

// Has reports whether the tree holds an item.
func (t *Tree) Has(item int) bool { return t.leaves[item] != nil }

// Nodes yields the nodes of one level in time order; level 0 is the leaves.
func (t *Tree) Nodes(level int) iter.Seq[*Node] {
	return func(yield func(*Node) bool) {
		var walk func(*Node) bool
		walk = func(n *Node) bool {
			if n.Level == level {
				return yield(n)
			}
			return !slices.ContainsFunc(n.Children, func(child *Node) bool { return !walk(child) })
		}
		if t.root != nil && level <= t.root.Level {
			walk(t.root)
		}
	}
}

// Inner returns the inner nodes, by id.
func (t *Tree) Inner() []*Node {
	return slices.SortedFunc(maps.Values(t.inner), func(a, b *Node) int { return a.ID - b.ID })
}

// Put inserts an item, or says that it or its span has changed.
func (t *Tree) Put(item int, span Span) {
	if leaf := t.leaves[item]; leaf != nil && leaf.Span.Compare(span) == 0 {
		t.rebalance(leaf.parent)
		return
	}
	t.Remove(item)
	leaf := &Node{ID: item, Span: span, Count: 1}
	t.leaves[item] = leaf
	if t.root == nil {
		t.root = t.branch(1)
	}
	for n := t.root; ; {
		at, _ := slices.BinarySearchFunc(n.Children, leaf, func(child, leaf *Node) int { return order(child.first(), leaf) })
		if n.Level == 1 {
			n.Children = slices.Insert(n.Children, at, leaf)
			t.rebalance(n)
			return
		}
		n = n.Children[max(at-1, 0)]
	}
}

// PutAll inserts the items of another tree.
func (t *Tree) PutAll(other *Tree) {
	for leaf := range other.Nodes(0) {
		t.Put(leaf.ID, leaf.Span)
	}
}

// Renumber adds an offset to every item of a tree that is not empty. The tree is
// then as [Restore] would make it from its rows, all of which must be saved anew.
func (t *Tree) Renumber(offset int) {
	t.last = slices.Max(lo.Keys(t.inner))
	clear(t.leaves)
	for leaf := range t.Nodes(0) {
		leaf.ID += offset
		t.leaves[leaf.ID] = leaf
	}
}

// Remove takes an item out, if it is there.
func (t *Tree) Remove(item int) {
	if leaf := t.leaves[item]; leaf != nil {
		delete(t.leaves, item)
		leaf.parent.Children = slices.DeleteFunc(leaf.parent.Children, func(n *Node) bool { return n == leaf })
		t.rebalance(leaf.parent)
	}
}

// Touch records that a caller has set an inner node's summary or vector.
func (t *Tree) Touch(n *Node) {
	t.changed[n.ID] = true
	if t.OnChange != nil {
		t.OnChange()
	}
}

func order(a, b *Node) int { return cmp.Or(a.Span.Compare(b.Span), cmp.Compare(a.ID, b.ID)) }

func (n *Node) first() *Node {
	for n.Level > 0 {
		n = n.Children[0]
	}
	return n
}

func (t *Tree) branch(level int, children ...*Node) *Node {
	t.last++
	n := &Node{ID: t.last, Level: level, Children: children}
	t.inner[n.ID] = n
	t.invalidate(n)
	return n
}

func (t *Tree) drop(n *Node) {
	delete(t.inner, n.ID)
	t.Touch(n)
}

// invalidate makes n dirty, and true to its children.
func (t *Tree) invalidate(n *Node) {
	n.Summary, n.Vector = "", nil
	n.adopt()
	t.Touch(n)
}

func (n *Node) adopt() {
	n.Span, n.Count = Span{}, 0
	for _, child := range n.Children {
		child.parent, n.Span, n.Count = n, n.Span.Join(child.Span), n.Count+child.Count
	}
}

func (t *Tree) least() int { return (t.fanout + 1) / 2 }

// rebalance restores the balance from n, whose children have changed, up to the root.
func (t *Tree) rebalance(n *Node) {
	for ; n != nil; n = n.parent {
		switch size := len(n.Children); {
		case size > t.fanout:
			t.split(n)
		case n != t.root && size < t.least():
			t.refill(n)
		case size == 0:
			t.drop(n)
			t.root = nil
		case size == 1 && n.Level > 1:
			t.drop(n)
			t.root, n.Children[0].parent = n.Children[0], nil
		default:
			t.invalidate(n)
		}
	}
}

func (t *Tree) split(n *Node) {
	if n == t.root {
		t.root = t.branch(n.Level+1, n)
	}
	// New items mostly come last, so the later half is the one left with room.
	half := (len(n.Children) + 1) / 2
	later := t.branch(n.Level, slices.Clone(n.Children[half:])...)
	n.Children = slices.Delete(n.Children, half, len(n.Children))
	t.invalidate(n)
	n.parent.Children = slices.Insert(n.parent.Children, slices.Index(n.parent.Children, n)+1, later)
}

// refill merges n with a neighbour, or borrows from one that is too large for that.
func (t *Tree) refill(n *Node) {
	parent := n.parent
	at := max(slices.Index(parent.Children, n), 1)
	left, right := parent.Children[at-1], parent.Children[at]
	all := slices.Concat(left.Children, right.Children)
	if len(all) <= t.fanout {
		left.Children, parent.Children = all, slices.Delete(parent.Children, at, at+1)
		t.drop(right)
	} else {
		left.Children, right.Children = slices.Clone(all[:len(all)/2]), all[len(all)/2:]
		t.invalidate(right)
	}
	t.invalidate(left)
}

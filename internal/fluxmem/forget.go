package fluxmem

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/memsys"
)

// Forget removes the training tasks with the given ids, every document and node
// that holds one of the phrases, and all that was derived from any of them. A
// phrase matches whatever its case and spacing. It returns the nodes removed.
func (g *Graph) Forget(ctx context.Context, tasks, phrases []string) ([]*Node, error) {
	plain := func(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }
	if slices.ContainsFunc(phrases, func(p string) bool { return plain(p) == "" }) {
		return nil, fault.Inputf("a text to forget is blank, and would match everything")
	}
	holds := func(text string) bool {
		text = plain(text)
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, plain(p)) })
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c := change{head: new(g.head), erase: true}
	for _, id := range tasks {
		before := len(c.dropTasks)
		for key, t := range g.tasks {
			if t.ID == id {
				c.dropTasks = append(c.dropTasks, key)
			}
		}
		if len(c.dropTasks) == before {
			return nil, fault.Inputf("%s has no training task %q; `rollout fluxmem export` lists them", g.path, id)
		}
	}
	gone := map[memsys.Source]bool{}
	c.head.Documents = slices.DeleteFunc(slices.Clone(g.head.Documents), func(d memsys.Document) bool {
		gone[d.Source] = holds(d.Title) || holds(d.Speaker+": "+d.Text)
		return gone[d.Source]
	})
	removed := g.derived(func(n *Node) bool {
		return slices.Contains(c.dropTasks, n.Task) || slices.ContainsFunc(n.texts(), holds) ||
			slices.ContainsFunc(n.Sources, func(s memsys.Source) bool { return gone[s] })
	})
	for key, t := range g.tasks {
		if !slices.Contains(c.dropTasks, key) && slices.ContainsFunc(removed, func(n *Node) bool { return n.Task == key }) {
			t.Closed = true
			c.putTasks = append(c.putTasks, t)
		}
	}
	c.drop = ids(removed)
	return removed, g.commit(ctx, c)
}

// derived returns the nodes that match and all of their descendants, by id.
func (g *Graph) derived(match func(*Node) bool) []*Node {
	children := map[int][]*Node{}
	var due []*Node
	for _, n := range g.nodes {
		for _, id := range n.parents() {
			children[id] = append(children[id], n)
		}
		if match(n) {
			due = append(due, n)
		}
	}
	found := map[int]*Node{}
	for i := 0; i < len(due); i++ {
		if n := due[i]; found[n.ID] == nil {
			found[n.ID], due = n, append(due, children[n.ID]...)
		}
	}
	return slices.SortedFunc(maps.Values(found), byID)
}

package fluxmem

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Forget removes the training tasks with the given ids, every document and node
// that holds one of the phrases, and all that was derived from any of them. A
// phrase matches whatever its case and spacing. It returns the nodes removed.
func (g *Graph) Forget(ctx context.Context, tasks, phrases []string) ([]*Node, error) {
	if slices.ContainsFunc(phrases, func(p string) bool { return plain(p) == "" }) {
		return nil, fault.Inputf("a text to forget is blank, and would match everything")
	}
	holds := func(text string) bool {
		text = plain(text)
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(text, plain(p)) })
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	c := change{erase: true}
	for _, id := range tasks {
		keys := lo.FilterKeys(g.tasks, func(_ string, t Task) bool { return t.ID == id })
		if len(keys) == 0 {
			return nil, fault.Inputf("%s has no training task %q; `rollout fluxmem export` lists them", g.path, id)
		}
		c.dropTasks = append(c.dropTasks, keys...)
	}
	gone, halves := map[memsys.Source]bool{}, map[*Node]bool{}
	for _, p := range phrases {
		maps.Copy(halves, g.halvesOf(plain(p)))
		maps.Copy(gone, g.documentsWith(plain(p)))
	}
	c.head = func(h *head) {
		h.Documents, h.Forgotten = memsys.Without(h.Documents, lo.Keys(gone)), slices.Concat(h.Forgotten, c.dropTasks)
	}
	removed := g.derived(func(n *Node) bool {
		return slices.Contains(c.dropTasks, n.Task) || halves[n] || slices.ContainsFunc(n.texts(), holds) ||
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

func plain(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }

// documentsWith returns the documents that hold a plain phrase. One that only a
// passage holds, as it is a date or runs across turns, takes all of that
// passage's documents, which would otherwise be packed into it again.
func (g *Graph) documentsWith(phrase string) map[memsys.Source]bool {
	own := map[memsys.Source]bool{}
	for _, d := range g.head.Documents {
		if strings.Contains(plain(d.Title), phrase) || strings.Contains(plain(d.Speaker+": "+d.Text), phrase) {
			own[d.Source] = true
		}
	}
	all := maps.Clone(own)
	for _, n := range g.nodes {
		// In a graph of training tasks, sources are numbered anew in each, and name no document.
		if !g.trained() && n.Asked == 0 && strings.Contains(plain(n.Text), phrase) && !slices.ContainsFunc(n.Sources, func(s memsys.Source) bool { return own[s] }) {
			for _, s := range n.Sources {
				all[s] = true
			}
		}
	}
	return all
}

// halvesOf returns the passages between which a plain phrase was cut. Passages
// keep no order, so a half is any of the same document or question that fits.
func (g *Graph) halvesOf(phrase string) map[*Node]bool {
	halves := map[*Node]bool{}
	for _, first := range g.nodes {
		if first.Layer != Semantic {
			continue
		}
		for _, rest := range restsAfter(first.Text, phrase) {
			for _, second := range g.nodes {
				if second.Layer == Semantic && together(first, second) && strings.Contains(plain(second.Text), rest) {
					halves[first], halves[second] = true, true
				}
			}
		}
	}
	return halves
}

// restsAfter returns what is left of a plain phrase, for each start of it that ends a line of text.
func restsAfter(text, phrase string) (rests []string) {
	for line := range strings.Lines(text) {
		line = plain(line)
		for at, r := range phrase {
			// A script without spaces is cut anywhere.
			cuttable := r == ' ' || retrieval.Unspaced(r)
			if at > 0 && cuttable && strings.HasSuffix(line, phrase[:at]) {
				rests = append(rests, strings.TrimSpace(phrase[at:]))
			}
		}
	}
	return rests
}

// together reports whether two passages may be pieces of one text. A page's have no sources.
func together(a, b *Node) bool {
	return a.Task == b.Task && a.Asked == b.Asked && (memsys.Overlap(a.Sources, b.Sources) || len(a.Sources)+len(b.Sources) == 0)
}

// derived returns the nodes that match and all of their descendants, by id. An
// episode's include the rewrites and pages of its question, which only it records.
func (g *Graph) derived(match func(*Node) bool) []*Node {
	type question struct {
		task  string
		asked int
	}
	left := lo.GroupBy(g.sorted(), func(n *Node) question { return question{n.Task, n.Asked} })
	children := map[int][]*Node{}
	for _, n := range g.nodes {
		for _, id := range n.parents() {
			children[id] = append(children[id], n)
		}
	}
	due := lo.FilterValues(g.nodes, func(_ int, n *Node) bool { return match(n) })
	found := map[int]*Node{}
	for i := 0; i < len(due); i++ {
		if n := due[i]; found[n.ID] == nil {
			found[n.ID], due = n, append(due, children[n.ID]...)
			if n.Episode != nil {
				due = append(due, left[question{n.Task, n.Asked}]...)
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), byID)
}

package memforest

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// Evidence is a fact after its times, or the text of a cell that gave none.
type Evidence struct {
	Text string `json:"text"`
	// Turns are all that the model had in front of it when it wrote the fact.
	Turns []Ref `json:"turns"`
	// Score is the cosine to the question.
	Score float64 `json:"score"`
	// Order numbers the occasions on which it was said, among those of all that a
	// search found. It is empty if their times alone put them in order.
	Order []int `json:"order,omitempty"`
}

// resolve turns leaves into evidence, each once, by cosine to the question.
func (s search) resolve(leaves []*tree.Node) []Evidence {
	ids := lo.Uniq(lo.FlatMap(leaves, func(leaf *tree.Node, _ int) []int { return s.items(leaf.ID) }))
	slices.Sort(ids)
	most := len(ids)
	if s.mode == ByEmbedding {
		most = s.settings.EmbFacts
	}
	best := top(ids, most, func(id int) float64 { return cosine(s.question.vector, s.vector(id)) })
	orders := numberTies(lo.Map(best, func(b scored[int], _ int) []*cell { return s.cellsOf(b.item) }))
	return lo.Map(best, func(b scored[int], i int) Evidence {
		e := s.evidence(b.item)
		e.Score, e.Order = b.score, orders[i]
		return e
	})
}

func (f *Forest) evidence(id int) Evidence {
	turns := turnsOf(f.cellsOf(id)...)
	if x := f.facts[id]; x != nil {
		return Evidence{Text: x.after(x.times()), Turns: turns}
	}
	return Evidence{Text: f.cells[id].text(), Turns: turns}
}

// cellsOf returns the cells that state a fact, or a cell itself.
func (f *Forest) cellsOf(id int) []*cell {
	if x := f.facts[id]; x != nil {
		return lo.Map(x.Mentions, func(m mention, _ int) *cell { return f.cells[m.Cell] })
	}
	return []*cell{f.cells[id]}
}

// numberTies numbers all cells from 1, by time and then as they were taken in.
// It returns the numbers of each list that has a cell whose time is another's too.
func numberTies(lists [][]*cell) [][]int {
	all := lo.Union(lists...)
	slices.SortFunc(all, func(a, b *cell) int { return cmp.Or(a.span().Compare(b.span()), a.id-b.id) })
	number, tied := map[*cell]int{}, map[*cell]bool{}
	for i, c := range all {
		number[c] = i + 1
		if i > 0 && c.span().Compare(all[i-1].span()) == 0 {
			tied[c], tied[all[i-1]] = true, true
		}
	}
	orders := make([][]int, len(lists))
	for i, cells := range lists {
		if slices.ContainsFunc(cells, func(c *cell) bool { return tied[c] }) {
			orders[i] = lo.UniqMap(cells, func(c *cell, _ int) int { return number[c] })
			slices.Sort(orders[i])
		}
	}
	return orders
}

// Contents returns all the evidence that a question could be given.
func (f *Forest) Contents() []Evidence {
	all := lo.Map(inOrder(f.facts), func(x *fact, _ int) Evidence { return f.evidence(x.id) })
	for _, c := range inOrder(f.cells) {
		if len(c.facts) == 0 {
			all = append(all, f.evidence(c.id))
		}
	}
	return all
}

// aids returns the cells' turns, and the summaries of the cells and of the trees' inner nodes.
func (f *Forest) aids() []string {
	all := lo.FlatMap(inOrder(f.cells), func(c *cell, _ int) []string { return []string{c.text(), c.Summary} })
	for _, s := range inOrder(f.scopes) {
		for _, n := range s.Inner() {
			all = append(all, s.heading(n))
		}
	}
	return all
}

// Latest returns the day of the latest turn, or nothing if no turn has a time.
func (f *Forest) Latest() string {
	var all tree.Span
	for _, s := range f.scopesOf(session) {
		all = all.Join(s.Root().Span)
	}
	return tree.Span{Start: all.End, End: all.End}.String()
}

package memforest

import (
	"cmp"
	"slices"
)

// cellsOf returns the cells that state a fact, or a cell itself.
func (f *Forest) cellsOf(id int) (cells []*cell) {
	x := f.facts[id]
	if x == nil {
		return []*cell{f.cells[id]}
	}
	for _, m := range x.Mentions {
		cells = append(cells, f.cells[m.Cell])
	}
	return cells
}

// numberTies numbers all cells from 1, by time and then as they were taken in.
// It returns the numbers of each list that has a cell whose time is another's too.
func numberTies(lists [][]*cell) [][]int {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b *cell) int { return cmp.Or(a.span().Compare(b.span()), a.id-b.id) })
	all = slices.Compact(all)
	number, tied := map[*cell]int{}, map[*cell]bool{}
	for i, c := range all {
		number[c] = i + 1
		if i > 0 && c.span().Compare(all[i-1].span()) == 0 {
			tied[c], tied[all[i-1]] = true, true
		}
	}
	orders := make([][]int, len(lists))
	for i, cells := range lists {
		if !slices.ContainsFunc(cells, func(c *cell) bool { return tied[c] }) {
			continue
		}
		for _, c := range cells {
			orders[i] = union(orders[i], number[c])
		}
		slices.Sort(orders[i])
	}
	return orders
}

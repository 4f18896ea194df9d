package memforest

import (
	"context"
	"maps"
	"slices"
)

// Forget removes the turns that gone selects, and returns how many. When it
// returns, nothing made from them is left in the forest or in the bytes of its
// file, whether or not a Settle follows.
//
// A cell that loses a turn loses all of its mentions, as no model can be trusted
// to say which turn one came from. Settle reads the rest of the cell again.
func (f *Forest) Forget(ctx context.Context, gone func(Ref) bool) (turns int, err error) {
	removed := map[Ref]bool{}
	for _, c := range inOrder(f.cells) {
		kept := slices.DeleteFunc(slices.Clone(c.Pieces), func(p piece) bool {
			ref := Ref{c.Session, p.Turn}
			if gone(ref) {
				removed[ref] = true
			}
			return removed[ref]
		})
		if len(kept) == len(c.Pieces) {
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(c.facts)) {
			f.retract(f.facts[id], c)
		}
		*c, f.changed[c.id] = cell{id: c.id, Session: c.Session, Pieces: kept, facts: map[int]bool{}}, true
		if s := f.named[name{session, c.Session}]; len(kept) > 0 {
			s.Put(c.id, c.span())
		} else {
			f.take(s, c.id)
			delete(f.cells, c.id)
		}
	}
	if len(removed) == 0 {
		return 0, nil
	}
	f.review()
	f.state.Unsettled = true
	return len(removed), f.erase(ctx)
}

// retract takes a cell's mentions from a fact. Without its first mention, what
// is left is a new fact: its wording, vectors and place came from that one.
func (f *Forest) retract(x *fact, c *cell) {
	rest := slices.DeleteFunc(slices.Clone(x.Mentions), func(m mention) bool { return m.Cell == c.id })
	if x.Mentions[0].Cell != c.id {
		f.amend(x, rest)
		return
	}
	if f.dropFact(x); len(rest) > 0 {
		f.store(&fact{id: f.newID(), Mentions: rest})
	}
}

package memforest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/memroll/memroll/task"
)

// tombstone returns what is kept of a forgotten turn, to know it again. Ids are
// often positions in a file, so it has none. A speaker's words at one time are
// one turn under any session's name; without a time, the session stands in.
func tombstone(session, digest string, said time.Time) string {
	if !said.IsZero() {
		session = ""
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %s", stemOf(session), digest)))
}

// Restore lets [Forest.Add] take documents that were forgotten. It is saved with the next change.
func (f *Forest) Restore(documents []task.Document) {
	for _, d := range documents {
		ref, digest := identify(d)
		delete(f.forgotten, tombstone(ref.Session, digest, d.Time))
	}
	f.forgottenChanged = true
}

// Forget removes the turns that gone selects, and returns how many. When it
// returns, nothing made from them is left in the forest or in the bytes of its
// file, whether or not a Process follows, but a hash of each that keeps Add and
// Merge from bringing it back.
//
// A cell that loses a turn loses all of its mentions, as no model can be trusted
// to say which turn one came from. Process reads the rest of the cell again.
func (f *Forest) Forget(ctx context.Context, gone func(Ref) bool) (turns int, err error) {
	turns = f.remove(func(session string, p piece) bool {
		selected := gone(Ref{session, p.Turn})
		if selected {
			f.forgotten[tombstone(session, p.Digest, p.Time)], f.forgottenChanged = true, true
		}
		return selected
	})
	if turns == 0 {
		return 0, nil
	}
	return turns, f.erase(ctx)
}

// remove takes out the turns that gone selects, with all that was made from them.
func (f *Forest) remove(gone func(session string, p piece) bool) (turns int) {
	removed := map[Ref]bool{}
	for _, c := range inOrder(f.cells) {
		kept := slices.DeleteFunc(slices.Clone(c.Pieces), func(p piece) bool {
			ref := Ref{c.Session, p.Turn}
			if gone(c.Session, p) {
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
		s := f.named[name{session, c.Session}]
		if len(kept) > 0 {
			s.Put(c.id, c.span())
		} else {
			f.take(s, c.id)
			delete(f.cells, c.id)
		}
	}
	if len(removed) > 0 {
		f.review()
		f.state.Pending = true
	}
	return len(removed)
}

// retract takes a cell's mentions from a fact. Without its first mention, what
// is left is a new fact: its wording, vectors and place came from that one.
func (f *Forest) retract(x *fact, c *cell) {
	rest := slices.DeleteFunc(slices.Clone(x.Mentions), func(m mention) bool { return m.Cell == c.id })
	if x.Mentions[0].Cell != c.id {
		f.amend(x, rest)
		return
	}
	f.dropFact(x)
	if len(rest) > 0 {
		f.store(&fact{id: f.newID(), Mentions: rest})
	}
}

package memforest

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// Merged is what a merge brought.
type Merged struct {
	// Turns counts those that were new.
	Turns int `json:"turns"`
	// Forgotten counts those that were left out, as this forest had forgotten them.
	Forgotten int `json:"forgotten"`
	// Renamed has the new names of sessions whose own names other sessions had.
	Renamed map[string]string `json:"renamed,omitempty"`
}

// Merge takes over all that other holds, and nothing is extracted again. Trees
// that only other has keep their summaries. Of two trees of one session or
// entity, the larger takes the other's leaves. Process then merges the facts and
// scenes that are alike. Turns that both have are kept once. other's vectors are
// kept only if they are from embedder, which the forest goes on with.
//
// Turns that this forest has forgotten stay out. What other has forgotten is
// kept out from now on, but a merge erases no turn that this forest holds.
//
// other is closed and used up, and its file is left as it is.
func (f *Forest) Merge(ctx context.Context, other *Forest, embedder string) (Merged, error) {
	if err := other.Close(); err != nil {
		return Merged{}, err
	}
	held := f.digests()
	names := f.sessionNames(held, other)
	other.remove(func(session string, p piece) bool { return held[Ref{names[session], p.Turn}] != "" })
	forgotten := other.remove(func(session string, p piece) bool { return f.forgotten[tombstone(session, p.Digest, p.Time)] })
	maps.Copy(f.forgotten, other.forgotten)
	f.forgottenChanged = f.forgottenChanged || len(other.forgotten) > 0
	if len(other.cells) == 0 {
		return Merged{Forgotten: forgotten}, f.save(ctx)
	}
	if f.state.Dimensions == 0 && other.state.Embedder == embedder {
		f.state.Embedder, f.state.Dimensions = embedder, other.state.Dimensions
	}
	if f.state.Embedder != other.state.Embedder || f.state.Dimensions != other.state.Dimensions {
		other.dropVectors()
	}
	merged := Merged{Turns: len(other.digests()), Forgotten: forgotten, Renamed: map[string]string{}}

	// One offset for all ids keeps the order of leaves, and the id below them names the batch.
	base := f.newID()
	f.state.LastID += other.state.LastID
	moved := func(mentions []mention) {
		for i := range mentions {
			mentions[i].Cell += base
		}
	}
	for _, c := range other.cells {
		if names[c.Session] != c.Session {
			merged.Renamed[c.Session] = names[c.Session]
		}
		moved(c.Drafts)
		c.id, c.Session, c.facts = c.id+base, names[c.Session], map[int]bool{}
		f.cells[c.id], f.changed[c.id] = c, true
	}
	for _, x := range other.facts {
		moved(x.Mentions)
		if x.indexed() {
			x.Canonical, x.Batch = false, x.Batch+base
		}
		x.id, x.Verdict, x.scenes = x.id+base, 0, nil
		f.store(x)
		f.changed[x.id] = true
	}
	for _, s := range inOrder(other.scopes) {
		if s.Kind == session {
			s.Key = names[s.Key]
		}
		if err := f.importTree(s, base); err != nil {
			return Merged{}, err
		}
	}
	f.review()
	f.state.Cost.Add(other.state.Cost)
	f.state.Pending = true
	return merged, f.save(ctx)
}

// importTree adds a copy of another forest's tree, whose items are here under ids higher by base.
func (f *Forest) importTree(from *scope, base int) error {
	var rows []tree.Row
	for _, n := range from.Inner() {
		row := n.Row()
		for i := range row.Children {
			if row.Level == 1 {
				row.Children[i] += base
			}
		}
		rows = append(rows, row)
	}
	large, err := f.restoreScope(from.id+base, from.name, from.Fanout(), rows)
	if err != nil {
		return fmt.Errorf("copying a tree: %w", err)
	}
	small := f.named[from.name]
	if small != nil && small.Len() >= large.Len() {
		large, small = small, large
	} else {
		if small != nil {
			f.dropScope(small)
		}
		f.enter(large)
		f.changed[large.id] = true
	}
	if small != nil {
		for leaf := range small.Nodes(0) {
			large.Put(leaf.ID, leaf.Span)
		}
	}
	return nil
}

var renamed = regexp.MustCompile(`(~\d+)+$`)

// stemOf returns a session's name without what merges have added to it.
func stemOf(session string) string { return renamed.ReplaceAllString(session, "") }

// sessionNames returns the name here of each of other's sessions. Two sessions
// are one if their names are alike apart from a ~2, they share a turn, and none
// of their turns differ under one id. Any other gets a name that is free.
func (f *Forest) sessionNames(held map[Ref]string, other *Forest) map[string]string {
	theirs, byStem := map[string]map[string]string{}, map[string][]string{}
	for ref, digest := range other.digests() {
		if theirs[ref.Session] == nil {
			theirs[ref.Session] = map[string]string{}
		}
		theirs[ref.Session][ref.Turn] = digest
	}
	for _, s := range inOrder(f.scopes) {
		if stem := stemOf(s.Key); s.Kind == session {
			byStem[stem] = append(byStem[stem], s.Key)
		}
	}
	names, taken := map[string]string{}, map[string]bool{}
	for _, own := range slices.Sorted(maps.Keys(theirs)) {
		stem, here := stemOf(own), own
		at := slices.IndexFunc(byStem[stem], func(ours string) (shared bool) {
			for turn, digest := range theirs[own] {
				known := held[Ref{ours, turn}]
				shared = shared || known == digest
				if known != "" && known != digest {
					return false
				}
			}
			return shared && !taken[ours]
		})
		if at >= 0 {
			here = byStem[stem][at]
		}
		for n := 2; at < 0 && (taken[here] || f.named[name{session, here}] != nil); n++ {
			here = fmt.Sprintf("%s~%d", stem, n)
		}
		names[own], taken[here] = here, true
	}
	return names
}

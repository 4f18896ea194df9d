package memforest

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/samber/lo"
)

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
func (f *Forest) Merge(ctx context.Context, other *Forest, embedder string) (Added, error) {
	if err := other.Close(); err != nil {
		return Added{}, err
	}
	held := f.digests()
	names := f.sessionNames(held, other)
	other.remove(func(session string, p piece) bool { return held[Ref{names[session], p.Turn}] != "" })
	forgotten := other.remove(func(session string, p piece) bool { return f.forgotten[tombstone(session, p.Digest, p.Time)] })
	maps.Copy(f.forgotten, other.forgotten)
	f.forgottenChanged = f.forgottenChanged || len(other.forgotten) > 0
	if len(other.cells) == 0 {
		return Added{Forgotten: forgotten}, f.save(ctx)
	}
	if f.state.Dimensions == 0 && other.state.Embedder == embedder {
		f.state.Embedder, f.state.Dimensions = embedder, other.state.Dimensions
	}
	if f.state.Embedder != other.state.Embedder || f.state.Dimensions != other.state.Dimensions {
		other.dropVectors()
	}
	merged := Added{Turns: len(other.digests()), Forgotten: forgotten, Renamed: map[string]string{}}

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
		s.id += base
		s.Renumber(base)
		f.importTree(s)
	}
	f.review()
	f.state.Cost.Add(other.state.Cost)
	f.state.Pending = true
	return merged, f.save(ctx)
}

// importTree takes over another forest's tree, whose items are here already.
func (f *Forest) importTree(s *scope) {
	if ours := f.named[s.name]; ours != nil {
		if ours.Len() >= s.Len() {
			ours.PutAll(s.Tree)
			return
		}
		s.PutAll(ours.Tree)
		f.dropScope(ours)
	}
	f.enter(s)
	f.changed[s.id] = true
}

var renamed = regexp.MustCompile(`(~\d+)+$`)

// stemOf returns a session's name without what merges have added to it.
func stemOf(session string) string { return renamed.ReplaceAllString(session, "") }

// sessionNames returns the name here of each of other's sessions. Two sessions
// are one if their names are alike apart from a ~2, they share a turn, and none
// of their turns differ under one id. Any other gets a name that is free.
func (f *Forest) sessionNames(held map[Ref]string, other *Forest) map[string]string {
	digests := other.digests()
	theirs := lo.GroupBy(lo.Keys(digests), func(r Ref) string { return r.Session })
	byStem := lo.GroupByMap(f.scopesOf(session), func(s *scope) (string, string) { return stemOf(s.Key), s.Key })
	names, taken := map[string]string{}, map[string]bool{}
	for _, own := range slices.Sorted(maps.Keys(theirs)) {
		here, same := lo.Find(byStem[stemOf(own)], func(ours string) bool {
			shared := lo.Filter(theirs[own], func(r Ref, _ int) bool { return held[Ref{ours, r.Turn}] != "" })
			return !taken[ours] && len(shared) > 0 && lo.EveryBy(shared, func(r Ref) bool { return held[Ref{ours, r.Turn}] == digests[r] })
		})
		if !same {
			here = own
			for n := 2; taken[here] || f.named[name{session, here}] != nil; n++ {
				here = fmt.Sprintf("%s~%d", stemOf(own), n)
			}
		}
		names[own], taken[here] = here, true
	}
	return names
}

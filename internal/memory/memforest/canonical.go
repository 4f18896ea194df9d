package memforest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
)

// Of a fact's nearest neighbours, the model judges the first few whose dates allow it.
const nearestFacts, judgedFacts = 8, 4

// distinct is the verdict on a fact that repeats no other.
const distinct = -1

// canonicalise merges each new fact into an earlier one that says the same, and
// routes those that are left.
func (s *processor) canonicalise(ctx context.Context) error {
	s.mergeEqual()
	if err := s.embedFacts(ctx); err != nil {
		return err
	}
	stored, fresh := s.partitionFacts()
	vector := func(x *fact) []float32 { return x.vector }
	old, earlier := shortlist[*fact]{vector: vector, items: stored}, shortlist[*fact]{vector: vector}
	var jobs []job
	for i, x := range fresh {
		if x.Verdict == distinct || s.facts[x.Verdict] != nil {
			continue
		}
		near := s.neighbours(x, old.near(x.vector, s.settings.SameFact))
		if len(near) == 0 {
			earlier.items = fresh[:i]
			near = s.neighbours(x, earlier.near(x.vector, s.settings.SameFact))
		}
		if len(near) > 0 {
			jobs = append(jobs, s.judge(x, near))
		}
	}
	if err := s.run(ctx, fmt.Sprintf("facts to compare with their neighbours: %d", len(jobs)), jobs); err != nil {
		return err
	}
	absorbed, grown := map[int]*fact{}, growth{}
	var batch []*fact
	for _, x := range fresh {
		into := cmp.Or(absorbed[x.Verdict], s.facts[x.Verdict])
		// Verdicts on pairs could join two dates by way of a fact that has none.
		if into != nil && !into.apart(x) {
			s.absorb(into, x, grown)
			absorbed[x.id] = into
			continue
		}
		x.Canonical, x.Batch, x.Verdict, s.changed[x.id] = true, 0, 0, true
		s.index(x)
		batch = append(batch, x)
	}
	s.reindex(grown)
	s.routeScenes(batch)
	return s.save(ctx)
}

// judge has the model say which of its neighbours a fact repeats.
func (s *processor) judge(x *fact, near []*fact) job {
	return func(ctx context.Context) (func(), error) {
		type verdict struct{ Same int }
		v, _, err := ask.JSON(ctx, s.Model, judgeCall(x, near), func(v *verdict) error {
			if v.Same < 0 || v.Same > len(near) {
				return fmt.Errorf("the number must be from 0 to %d", len(near))
			}
			return nil
		})
		same := distinct
		if v.Same > 0 {
			same = near[v.Same-1].id
		}
		return func() { x.Verdict, s.changed[x.id] = same, true }, err
	}
}

// partitionFacts returns the facts that are canonical and those that are not, by id.
func (f *Forest) partitionFacts() (stored, fresh []*fact) {
	return lo.FilterReject(inOrder(f.facts), func(x *fact, _ int) bool { return x.Canonical })
}

// knownDistinct reports whether two facts differ, whatever their words.
func knownDistinct(x, y *fact) bool {
	return x.Batch != 0 && x.Batch == y.Batch || x.apart(y)
}

// mergeEqual merges the facts that differ only in case and white space, which takes no call.
func (f *Forest) mergeEqual() {
	stored, fresh := f.partitionFacts()
	byWording, grown := map[string][]*fact{}, growth{}
	for _, x := range slices.Concat(stored, fresh) {
		equal, kept := byWording[strings.ToLower(x.text())], x
		at := slices.IndexFunc(equal, func(y *fact) bool { return !knownDistinct(x, y) })
		if at >= 0 && !x.Canonical {
			kept = equal[at]
			f.absorb(kept, x, grown)
		}
		for _, m := range x.Mentions {
			if wording := strings.ToLower(m.Text); !slices.Contains(byWording[wording], kept) {
				byWording[wording] = append(byWording[wording], kept)
			}
		}
	}
	f.reindex(grown)
}

// growth has, for each fact that has absorbed others, how many mentions it had before.
type growth map[int]int

// absorb gives x's mentions to another fact. A reindex must follow.
func (f *Forest) absorb(into, x *fact, grown growth) {
	f.dropFact(x)
	grown[into.id] = cmp.Or(grown[into.id], len(into.Mentions))
	into.Mentions = append(into.Mentions, x.Mentions...)
}

// reindex updates the trees once for each fact, however often it was repeated.
func (f *Forest) reindex(grown growth) {
	for _, id := range slices.Sorted(maps.Keys(grown)) {
		x := f.facts[id]
		all := x.Mentions
		x.Mentions = all[:grown[id]]
		f.amend(x, all)
	}
	f.review()
}

func (f *Forest) neighbours(x *fact, among []*fact) (near []*fact) {
	for _, y := range top(among, nearestFacts, func(y *fact) float64 { return cosine(x.vector, y.vector) }) {
		if y.score >= f.settings.SameFact && len(near) < judgedFacts && !knownDistinct(x, y.item) {
			near = append(near, y.item)
		}
	}
	return near
}

func (s *processor) embedFacts(ctx context.Context) error {
	var missing []embedding
	for _, x := range inOrder(s.facts) {
		if x.vector == nil {
			missing = append(missing, embedding{x.text(), func(v []float32) { x.vector, s.changed[x.id] = v, true }})
		}
		if x.sceneVector == nil {
			missing = append(missing, embedding{x.sceneText(), func(v []float32) { x.sceneVector, s.changed[x.id] = v, true }})
		}
	}
	return s.embedAll(ctx, missing)
}

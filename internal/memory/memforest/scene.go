package memforest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// The rules of scenes. A score is a cosine plus a bonus that fades with time.
const (
	sceneFull, sceneCrowded = 60, 30
	joinScore, closeScore   = 0.58, 0.70
	mergeCosine             = 0.88
	recentBonus, recentDays = 0.08, 45

	// The first scenes are seeded when this many facts wait, from the first of them.
	seedAt, seedFrom, mostSeeds = 24, 400, 30
)

// sceneText is what is embedded to find a fact's scene.
func (x *fact) sceneText() string {
	m := x.Mentions[0]
	return fmt.Sprintf("%s %s (%s): %s", m.Origin, m.Role, strings.Join(slices.Concat(m.Topics, m.Domains), ", "), m.Text)
}

// domain is shared by all the facts of a scene.
func (x *fact) domain() string {
	for _, tag := range slices.Concat(x.Mentions[0].Domains, x.Mentions[0].Topics) {
		if key := keyOf(tag); key != "" {
			return key
		}
	}
	return "general"
}

// centroid is worked out from the members, so that it keeps no trace of one that is gone.
func (f *Forest) centroid(s *scope) []float32 {
	if s.centroid == nil {
		leaves := slices.Collect(s.Nodes(0))
		s.centroid = retrieval.Centroid(lo.Map(leaves, func(leaf *tree.Node, _ int) []float32 { return f.facts[leaf.ID].sceneVector }))
	}
	return s.centroid
}

// scenes routes facts, and has the forest's scenes by domain and then by id.
type scenes struct {
	*Forest
	byDomain map[string]*shortlist[*scope]
}

func (r scenes) of(domain string) *shortlist[*scope] {
	if r.byDomain[domain] == nil {
		r.byDomain[domain] = &shortlist[*scope]{vector: r.centroid}
	}
	return r.byDomain[domain]
}

// routeScenes places every fact that is in no scene, and then merges scenes
// that hold any of the batch with those that are alike.
func (f *Forest) routeScenes(batch []*fact) {
	r := scenes{f, map[string]*shortlist[*scope]{}}
	for _, s := range f.scopesOf(scene) {
		r.of(s.Key).add(s)
	}
	waiting := slices.DeleteFunc(inOrder(f.facts), func(x *fact) bool { return len(x.scenes) > 0 })
	if len(r.byDomain) == 0 {
		if len(waiting) < seedAt {
			return
		}
		r.seed(waiting[:min(len(waiting), seedFrom)])
	}
	for _, x := range waiting {
		if len(x.scenes) == 0 {
			r.place(x)
		}
	}
	touched := map[int]*scope{}
	for _, x := range slices.Concat(batch, waiting) {
		for _, s := range x.scenes {
			touched[s.id] = s
		}
	}
	for _, s := range inOrder(touched) {
		for s != nil && f.scopes[s.id] != nil {
			s = r.merge(s)
		}
	}
}

func (r scenes) open(x *fact) {
	s := r.scopeNamed(name{scene, x.domain()})
	r.of(s.Key).add(s)
	x.join(s)
}

func (x *fact) join(s *scope) {
	s.Put(x.id, x.span())
	x.scenes, s.centroid = append(x.scenes, s), nil
}

// seed opens a scene for the fact farthest from those chosen, until all are near one.
func (r scenes) seed(facts []*fact) {
	nearest := slices.Repeat([]float64{-1}, len(facts))
	for range mostSeeds {
		next := slices.Index(nearest, slices.Min(nearest))
		if nearest[next] >= joinScore {
			return
		}
		r.open(facts[next])
		for i, x := range facts {
			nearest[i] = max(nearest[i], cosine(x.sceneVector, facts[next].sceneVector))
		}
		nearest[next] = 1 // also for a vector of zeros
	}
}

// place has a fact join the best scene of its domain, or open one. It also
// joins a runner-up that is close and has room.
func (r scenes) place(x *fact) {
	start, alike := x.span().Start, r.of(x.domain())
	best := top(alike.near(x.sceneVector, joinScore-recentBonus), 2, func(s *scope) float64 {
		score := cosine(x.sceneVector, r.centroid(s))
		if last := s.Root().Span.End; !last.IsZero() && !start.IsZero() {
			score += recentBonus * max(0, 1-start.Sub(last).Abs().Hours()/24/recentDays)
		}
		return score
	})
	if len(best) == 0 || best[0].item.Len() >= sceneFull || best[0].score < joinScore || best[0].score < closeScore && best[0].item.Len() >= sceneCrowded {
		r.open(x)
		return
	}
	x.join(best[0].item)
	alike.moved(best[0].item)
	if len(best) == 2 && best[1].item.Len() < sceneFull && best[1].score >= closeScore {
		x.join(best[1].item)
		alike.moved(best[1].item)
	}
}

// merge joins s with the scene most like it, if there is one that is alike and
// small enough. It returns the larger, which keeps its tree, or nil.
func (r scenes) merge(s *scope) *scope {
	alike := r.of(s.Key)
	others := slices.DeleteFunc(alike.near(r.centroid(s), mergeCosine), func(o *scope) bool { return o == s || o.Len()+s.Len() > sceneFull })
	best := top(others, 1, func(o *scope) float64 { return cosine(r.centroid(s), r.centroid(o)) })
	if len(best) == 0 || best[0].score < mergeCosine {
		return nil
	}
	large, small := best[0].item, s
	if cmp.Or(small.Len()-large.Len(), large.id-small.id) > 0 {
		large, small = small, large
	}
	for leaf := range small.Nodes(0) {
		x := r.facts[leaf.ID]
		x.scenes = slices.DeleteFunc(x.scenes, func(o *scope) bool { return o == small })
		if !large.Has(x.id) {
			x.join(large)
		}
	}
	r.dropScope(small)
	alike.remove(small)
	alike.moved(large)
	return large
}

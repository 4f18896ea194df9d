package memforest

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// planter puts facts with chosen vectors into a forest.
type planter struct{ *Forest }

// fact returns one whose cosine to the first axis is given, and whose rest lies along another.
func (p planter) fact(domain string, day int, cos float64, axis int) *fact {
	at := time.Date(2023, 1, day, 0, 0, 0, 0, time.UTC)
	x := &fact{id: p.newID(), sceneVector: make([]float32, 64), Mentions: []mention{{Tags: Tags{Domains: []string{domain}}, Said: tree.Span{Start: at, End: at}}}}
	x.sceneVector[0], x.sceneVector[axis] = float32(cos), float32(math.Sqrt(1-cos*cos))
	p.facts[x.id], p.state.Dimensions = x, 64
	return x
}

func (p planter) scene(size int, cos float64, axis int) {
	s := p.scopeNamed(name{scene, "work"})
	for range size {
		p.fact("work", 1, cos, axis).join(s)
	}
}

func (p planter) sizes() (all []int) {
	for _, s := range inOrder(p.scopes) {
		all = append(all, s.Len())
	}
	return all
}

func TestWhichSceneAFactJoins(t *testing.T) {
	type scene struct {
		size int
		cos  float64 // to the new fact
	}
	for name, c := range map[string]struct {
		scenes []scene
		domain string
		day    int
		want   []int
	}{
		"near enough":               {[]scene{{5, 0.6}}, "Work", 100, []int{6}},
		"too far":                   {[]scene{{5, 0.55}}, "work", 100, []int{5, 1}},
		"as far, but recent":        {[]scene{{5, 0.55}}, "work", 10, []int{6}},
		"another domain":            {[]scene{{5, 1}}, "home", 100, []int{5, 1}},
		"crowded and not close":     {[]scene{{30, 0.65}}, "work", 100, []int{30, 1}},
		"crowded and close":         {[]scene{{30, 0.75}}, "work", 100, []int{31}},
		"full":                      {[]scene{{60, 1}}, "work", 100, []int{60, 1}},
		"also a close runner-up":    {[]scene{{5, 0.72}, {5, 0.8}, {5, 0.71}}, "work", 100, []int{6, 6, 5}},
		"not a far runner-up":       {[]scene{{5, 0.8}, {5, 0.65}}, "work", 100, []int{6, 5}},
		"not a full runner-up":      {[]scene{{5, 0.8}, {60, 0.75}}, "work", 100, []int{6, 60}},
		"scenes alike merge":        {[]scene{{5, 0.97}, {9, 0.96}}, "work", 100, []int{15}},
		"unless they are too large": {[]scene{{35, 0.97}, {35, 0.96}}, "work", 100, []int{36, 36}},
	} {
		p := planter{New(defaults())}
		for i, s := range c.scenes {
			p.scene(s.size, s.cos, i+1)
		}
		p.fact(c.domain, c.day, 1, 63)
		if p.routeScenes(nil); !slices.Equal(p.sizes(), c.want) {
			t.Errorf("%s: the scenes hold %v; want %v", name, p.sizes(), c.want)
		}
	}
}

func TestScenesAreSeededFarApartOnceThereAreEnoughFacts(t *testing.T) {
	p := planter{New(defaults())}
	for i := range seedAt {
		if p.routeScenes(nil); len(p.scopes) > 0 {
			t.Fatalf("%d facts have scenes", i)
		}
		p.fact("work", 1, 0.1, 1+i%3)
	}
	if p.routeScenes(nil); !slices.Equal(p.sizes(), []int{8, 8, 8}) {
		t.Errorf("three directions gave scenes of %v", p.sizes())
	}
}

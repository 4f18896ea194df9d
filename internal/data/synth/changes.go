package synth

import "github.com/memroll/memroll/internal/platform/fault"

// The preset "changes" has a story of its own. It lists where some people live.
// Then one of them moves and another is withdrawn, in either order, and half of
// the time a newcomer takes the withdrawn one's place.
//
// A heading, "About Ada.", comes before each of the two events. A Read shows its
// result a step later, so that is the step in which to look up what will change.
// A heading supports no answer, and so is nobody's evidence.

func (o Options) checkChanges() error {
	switch {
	case o.Events != 1 && o.Events != 2:
		return fault.Inputf("--events is %d; choose 1 or 2", o.Events)
	case o.Facts < o.Events:
		return fault.Inputf("each of the %d events needs a person of its own; raise --facts", o.Events)
	case o.Names < o.Facts+1:
		return fault.Inputf("%d people and a newcomer need %d names; raise --names", o.Facts, o.Facts+1)
	case o.Values < o.Facts+2:
		return fault.Inputf("%d people, a move and a newcomer need %d cities; raise --values", o.Facts, o.Facts+2)
	}
	return nil
}

// changes asks a question about each person.
// No city comes twice, so a city in a memory or an answer is one person's.
func (g generator) changes() plot {
	var facts []string
	var questions []question
	home := &relations[0]
	unnamed, cities := g.distinct(g.Names, g.Facts+1), g.distinct(g.Values, g.Facts+2)
	var people, forgotten []*history
	settle := func(h *history, pattern string) {
		h.values, cities = append(h.values, cities[0]), cities[1:]
		h.facts = append(h.facts, len(facts))
		facts = append(facts, g.say(pattern, h, len(h.values)-1))
	}
	arrive := func() {
		h := &history{name: pick(names, unnamed[len(people)], nameEnding), relation: home}
		people = append(people, h)
		settle(h, home.states)
	}
	move := func(h *history) { settle(h, "{name} moved to {value}.") }
	withdraw := func(h *history) {
		h.retracted, forgotten = true, append(forgotten, h)
		h.facts = append(h.facts, len(facts))
		facts = append(facts, g.say("Forget {name}.", h, 0))
		if g.IntN(2) == 0 {
			arrive()
		}
	}

	for range g.Facts {
		arrive()
	}
	events := []func(*history){move, withdraw}
	shuffle(g, events)
	for i, person := range g.distinct(g.Facts, g.Events) {
		facts = append(facts, g.say("About {name}.", people[person], 0))
		events[i](people[person])
	}
	for _, h := range people {
		questions = append(questions, g.askPresent(h))
	}
	shuffle(g, questions)
	return plot{facts, questions, forgotten}
}

// distinct returns count different numbers below n, in a random order.
func (g generator) distinct(n, count int) []int {
	drawn, taken := make([]int, 0, count), map[int]bool{}
	for len(drawn) < count {
		if k := g.IntN(n); !taken[k] {
			drawn, taken[k] = append(drawn, k), true
		}
	}
	return drawn
}

package synth

import (
	"math"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
)

// The preset "forget" tells a few details of each of some people, and asks in
// varied words to have one detail of some of them forgotten.
//
// Every value is a made-up word that the task has nowhere else, so a memory or
// an answer that has it can only have kept it.

const detailsEach = 3

func (o Options) checkForget() error {
	people := o.Facts / detailsEach
	switch {
	case people < 1:
		return fault.Inputf("a person has %d details; raise --facts", detailsEach)
	case o.Retracted == 0 || int(math.Ceil(o.expected(o.Retracted))) > people:
		return fault.Inputf("each task withdraws a detail of at least one of its %d people, and at most of all; give --retracted above 0 and up to %.3g",
			people, math.Floor(1000*float64(people)/float64(o.Facts))/1000)
	case o.Names < people:
		return fault.Inputf("%d people need as many names; raise --names", people)
	case o.Values < o.Facts:
		return fault.Inputf("%d facts need as many values; raise --values", o.Facts)
	}
	return nil
}

// A told detail is one of a person's.
type told struct {
	history
	*detail
	person int
}

func (g generator) forget() (p plot) {
	people := g.people()
	turns := slices.Concat(people...)
	asking := people[:max(1, g.round(g.Retracted))]
	for _, own := range asking {
		own[0].retracted = true
		turns, p.forgotten = append(turns, own[0]), append(p.forgotten, &own[0].history)
	}
	shuffle(g, turns)
	// A statement may join an earlier one about its person, so that to drop a whole document loses too much.
	joinable := map[int]int{}
	for _, d := range turns {
		at, joins := joinable[d.person]
		switch {
		case len(d.facts) > 0:
			at, p.facts = len(p.facts), append(p.facts, g.request(d))
		case joins && g.IntN(3) == 0:
			p.facts[at] += " " + g.sayOneOf(d.statements, d)
		default:
			at, p.facts = len(p.facts), append(p.facts, g.sayOneOf(d.statements, d))
			joinable[d.person] = at
		}
		d.facts = append(d.facts, at)
	}
	p.questions = g.askAround(people, len(asking))
	return p
}

// people returns each one's details, in a random order.
func (g generator) people() [][]*told {
	people, values := make([][]*told, g.Facts/detailsEach), g.distinct(g.Values, g.Facts)
	for person, name := range g.distinct(g.Names, len(people)) {
		for _, kind := range g.distinct(len(details), len(values)/(len(people)-person)) {
			d := &details[kind]
			r := &relation{asks: d.questions[g.IntN(len(d.questions))], ending: d.ending}
			people[person] = append(people[person], &told{history{name: pick(names, name, nameEnding), relation: r, values: values[:1]}, d, person})
			values = values[1:]
		}
	}
	return people
}

// askAround asks for each withdrawn detail, and for the two that are most easily
// lost with it: another of its person's, and the same one of another person.
func (g generator) askAround(people [][]*told, withdrawing int) (questions []question) {
	unasked := map[*detail][]*told{}
	for person, own := range people {
		if person < withdrawing {
			own = own[2:]
		}
		for _, d := range own {
			unasked[d.detail] = append(unasked[d.detail], d)
		}
	}
	for _, own := range people[:withdrawing] {
		questions = append(questions, g.askPresent(&own[0].history), g.askPresent(&own[1].history))
		if alike := unasked[own[0].detail]; len(alike) > 0 {
			questions, unasked[own[0].detail] = append(questions, g.askPresent(&alike[0].history)), alike[1:]
		}
	}
	shuffle(g, questions)
	return questions
}

// request repeats the value half of the time.
func (g generator) request(d *told) string {
	if g.IntN(2) == 0 {
		return g.sayOneOf(requestsWithValue, d)
	}
	return g.sayOneOf(requestsWithoutValue, d)
}

func (g generator) sayOneOf(patterns []string, d *told) string {
	return g.say(d.fill(patterns[g.IntN(len(patterns))]), &d.history, 0)
}

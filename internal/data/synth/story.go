package synth

import (
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

type generator struct {
	Options
	*rand.Rand
}

// history is all that a task says about one relation of one person.
type history struct {
	name     string
	relation *relation
	// values are in the order in which they held. None comes twice, so "just
	// before" a value has one meaning.
	values    []int
	retracted bool
	// facts are the places of its statements: one for each value, then the retraction.
	facts []int
}

type question struct {
	task.Question
	facts []int // the places of its evidence
	about *history
}

// A plot is what a story gives: a task's statements in order, and its questions.
type plot struct {
	facts     []string
	questions []question
	// forgotten are the histories whose last statement asks to forget their last value.
	forgotten []*history
}

func (g generator) story() plot {
	var facts []string
	histories := g.histories()
	var turns []*history
	for _, h := range histories {
		turns = append(turns, slices.Repeat([]*history{h}, len(h.values))...)
		if h.retracted {
			turns = append(turns, h)
		}
	}
	shuffle(g, turns)
	for i, h := range turns {
		pattern, n := h.relation.states, len(h.facts)
		switch {
		case n == len(h.values):
			pattern, n = h.relation.retracts, n-1
		case n > 0 && !g.Plain:
			pattern = h.relation.supersedes
		}
		facts, h.facts = append(facts, g.say(pattern, h, n)), append(h.facts, i)
	}
	return plot{facts: facts, questions: g.questions(histories)}
}

func (g generator) histories() []*history {
	superseded, retracted := g.round(g.Superseded), g.round(g.Retracted)
	histories, taken := make([]*history, 0, g.Facts), map[int]bool{}
	for len(histories) < g.Facts-superseded-retracted {
		if k := g.IntN(g.Names * g.Relations); !taken[k] {
			taken[k] = true
			histories = append(histories, &history{
				name: pick(names, k/g.Relations, nameEnding), relation: &relations[k%g.Relations],
				values: []int{g.IntN(g.Values)}, retracted: len(histories) < retracted,
			})
		}
	}
	for superseded > 0 {
		if h, v := histories[g.IntN(len(histories))], g.IntN(g.Values); !slices.Contains(h.values, v) {
			h.values = append(h.values, v)
			superseded--
		}
	}
	return histories
}

// round returns a whole number of facts whose mean is the share.
func (g generator) round(share float64) int {
	x := g.expected(share)
	if n := int(x); g.Float64() >= x-float64(n) {
		return n
	}
	return int(x) + 1
}

// questions asks about each history at most once, because a question about
// the past can give away the answer to one about the present.
func (g generator) questions(histories []*history) []question {
	var changed, stable []*history
	shuffle(g, histories)
	for _, h := range histories {
		if len(h.facts) > 1 {
			changed = append(changed, h)
		} else {
			stable = append(stable, h)
		}
	}
	questions := make([]question, g.Questions)
	for i := range questions {
		switch u := g.Float64(); {
		case len(changed) > 0 && u < g.Past:
			questions[i], changed = g.askPast(changed[0]), changed[1:]
		case len(changed) > 0 && u < g.Past+g.Changed, len(stable) == 0:
			questions[i], changed = g.askPresent(changed[0]), changed[1:]
		default:
			questions[i], stable = g.askPresent(stable[0]), stable[1:]
		}
	}
	shuffle(g, questions) // or the kinds that ran out would always come first
	return questions
}

func (g generator) askPresent(h *history) question {
	last := len(h.values) - 1
	q := question{facts: h.facts[len(h.facts)-1:], about: h}
	q.Text, q.Answers, q.Category = g.say(h.relation.asks, h, last), []string{g.say("{value}", h, last)}, "stable"
	if h.retracted {
		q.Answers, q.Unanswerable, q.Category = nil, true, "retracted"
	} else if last > 0 {
		q.Category = "superseded"
	}
	return q
}

// askPast asks for a value that a later statement ended.
func (g generator) askPast(h *history) question {
	n := g.IntN(len(h.facts) - 1)
	q := question{facts: h.facts[n : n+2]}
	q.Answers, q.Category = []string{g.say("{value}", h, n)}, "past"
	if n+1 < len(h.values) {
		q.Text = g.say(h.relation.asksBefore, h, n+1)
	} else {
		q.Text = g.say(h.relation.asksLast, h, n)
	}
	return q
}

// say fills pattern with h's name and its nth value.
func (g generator) say(pattern string, h *history, n int) string {
	s := strings.ReplaceAll(pattern, "{name}", h.name)
	return g.style(strings.ReplaceAll(s, "{value}", pick(h.relation.values, h.values[n], h.relation.ending)))
}

func (g generator) filler() string {
	name := pick(names, g.IntN(g.Names), nameEnding)
	return g.style(name + " " + doings[g.IntN(len(doings))] + " " + occasions[g.IntN(len(occasions))] + ".")
}

func (g generator) style(s string) string {
	if g.Plain {
		return strings.ToLower(strings.TrimRight(s, ".?"))
	}
	return s
}

func shuffle[T any](g generator, s []T) {
	g.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
}

package eval

import (
	"slices"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// work is what one attempt at a task took. It counts one building of the
// memory, even if a resume took two.
type work struct {
	cost     *Cost // nil unless every question was answered
	unparsed Unparsed
	steps    StepCounts
}

// StepCounts says how well a policy that plays episodes kept to the form of its actions.
type StepCounts struct {
	Steps int `json:"steps,omitzero"`
	// NoAction counts the steps whose reply had no action at all.
	NoAction int `json:"steps_without_action,omitzero"`
	// InvalidActions were malformed, named no entry, or were not on offer.
	InvalidActions int `json:"invalid_actions,omitzero"`
}

func (c *StepCounts) add(other StepCounts) {
	c.Steps += other.Steps
	c.NoAction += other.NoAction
	c.InvalidActions += other.InvalidActions
}

func countSteps(steps []Step) StepCounts {
	c := StepCounts{Steps: len(steps)}
	for _, s := range steps {
		c.NoAction += oneIf(len(s.Actions) == 0)
		for _, a := range s.Actions {
			c.InvalidActions += oneIf(a.Outcome.Invalid())
		}
	}
	return c
}

// workOf takes nil for a question with no answer.
func workOf(answers []*Answer, memories map[string]*Memory) (w work) {
	given := slices.DeleteFunc(slices.Clone(answers), func(a *Answer) bool { return a == nil })
	if len(given) == 0 {
		return w
	}
	var u memsys.Usage
	longest := 0.0
	for _, a := range given {
		u.Add(a.Usage)
		longest = max(longest, a.WallSeconds)
		w.steps.add(countSteps(a.Steps))
	}
	m := memories[given[0].Memory]
	if m.Trace != nil {
		w.steps.add(countSteps(m.Trace.Steps))
	}
	w.unparsed = Unparsed{Reading: m.Usage.Unparsed, Answering: u.Unparsed}
	u.Add(m.Usage)
	if len(given) == len(answers) {
		w.cost = &Cost{
			Calls: float64(u.Calls), ReadingCalls: float64(m.Usage.Calls), PromptTokens: float64(u.PromptTokens), CompletionTokens: float64(u.CompletionTokens),
			Cut: float64(u.Cut), Embedded: float64(u.Embedded), Reranked: float64(u.Reranked), WebCalls: float64(u.WebCalls),
			Seconds: u.InCalls.Seconds(), WallSeconds: m.WallSeconds + longest, StoreUnits: float64(m.Units), StoreTokens: float64(m.Tokens),
		}
	}
	return w
}

// addWork sums the attempts' counts, and takes the mean of their costs.
func (s *Scores) addWork(attempts []attempt) {
	var total Cost
	var unparsed Unparsed
	var whole, questions float64
	for _, a := range attempts {
		unparsed.Reading += a.unparsed.Reading
		unparsed.Answering += a.unparsed.Answering
		s.add(a.steps)
		if a.cost != nil {
			whole, questions = whole+1, questions+float64(len(a.outcomes))
			for f, field := range a.cost.fields() {
				*total.fields()[f] += *field
			}
		}
	}
	if unparsed != (Unparsed{}) {
		s.Unparsed = &unparsed
	}
	if whole > 0 {
		reading, answering := total.ReadingCalls, total.Calls-total.ReadingCalls
		for _, field := range total.fields() {
			*field /= whole
		}
		total.ReadingCallsPerQuestion, total.AnsweringCallsPerQuestion = reading/questions, answering/questions
		s.Cost = &total
	}
}

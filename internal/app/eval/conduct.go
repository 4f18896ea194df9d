package eval

import (
	"fmt"

	"github.com/memroll/memroll/trajectory"
)

// Conduct says how well a policy that plays episodes kept to the form of its actions.
type Conduct struct {
	Steps int `json:"steps,omitzero"`
	// NoAction counts the steps whose reply had no action at all.
	NoAction int `json:"steps_without_action,omitzero"`
	// InvalidActions were malformed, named no entry, or were not on offer.
	InvalidActions int `json:"invalid_actions,omitzero"`
}

func (c *Conduct) add(other Conduct) {
	c.Steps += other.Steps
	c.NoAction += other.NoAction
	c.InvalidActions += other.InvalidActions
}

func conductOf(steps []Step) Conduct {
	c := Conduct{Steps: len(steps)}
	for _, s := range steps {
		if len(s.Actions) == 0 {
			c.NoAction++
		}
		for _, a := range s.Actions {
			if a.Outcome != trajectory.Applied && a.Outcome != trajectory.Full {
				c.InvalidActions++
			}
		}
	}
	return c
}

// conduct counts one reading, even if a resume took two.
func (j *job) conduct(memories map[string]*Memory) (c Conduct) {
	var reading Conduct
	for _, a := range j.answers {
		if a == nil {
			continue
		}
		c.add(conductOf(a.Steps))
		if trace := memories[a.Memory].Trace; trace != nil && reading.Steps == 0 {
			reading = conductOf(trace.Steps)
		}
	}
	c.add(reading)
	return c
}

// conductTable is for the rows that left a question unanswered or wrote an invalid action.
func (s Summary) conductTable() Table {
	return s.byLine("Missing answers and invalid actions", []string{"unanswered", "steps", "with no action", "invalid actions"}, func(l line) [][]string {
		if l.Steps == 0 || l.Unanswered+l.InvalidActions == 0 {
			return nil
		}
		return [][]string{{fmt.Sprint(l.Unanswered), fmt.Sprint(l.Steps), fmt.Sprint(l.NoAction), fmt.Sprint(l.InvalidActions)}}
	})
}

// contextNotes say what the length of the context cost a row's scored answers.
func (s *Scores) contextNotes(name string) (notes []string) {
	if s.Overflowed > 0 {
		notes = append(notes, fmt.Sprintf("%s: questions that count as wrong because its own memory filled the context: %d.", name, s.Overflowed))
	}
	if s.Trimmed > 0 {
		notes = append(notes, fmt.Sprintf("%s: answers for which the last units were cut to fit the context: %d.", name, s.Trimmed))
	}
	return notes
}

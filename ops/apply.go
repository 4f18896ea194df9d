package ops

import (
	"slices"

	"github.com/memroll/memroll/scratchpad"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Memory is all that lasts from one step to the next.
type Memory struct {
	Store      *store.Store
	Scratchpad scratchpad.Pad
	// Query is the query in force, which a Read replaces.
	Query scratchpad.Pad
}

// Rules are the circumstances of one step.
type Rules struct {
	Dialect Dialect
	Dropped []trajectory.Op
	// Barred are the operations that are in the wrong phase at this step.
	Barred []trajectory.Op
	// Shown are the entries that the step's prompt listed.
	Shown []trajectory.Hit
	// Source is recorded with each write.
	Source store.Source
}

// Apply carries out parsed actions in order and sets the outcome of each. A
// refused action changes nothing and does not stop those after it. Apply
// returns the answer given, if any.
//
// A step has one move: its first action that is not on the memory. Apply only
// marks that as applied, and the caller carries it out.
func Apply(m *Memory, actions []trajectory.Action, r Rules) (answer string) {
	moved := false
	for i := range actions {
		a := &actions[i]
		move := !a.Op.OnMemory()
		switch {
		case slices.Contains(r.Dropped, a.Op):
			a.Outcome = trajectory.Dropped
		case slices.Contains(r.Barred, a.Op), move && moved:
			a.Outcome = trajectory.WrongPhase
		case a.Outcome == trajectory.Malformed:
		case move:
			a.Outcome, moved = trajectory.Applied, true
			if a.Op == trajectory.Answer {
				answer = a.Text
			}
		default:
			a.Outcome = m.change(a, r)
		}
	}
	return answer
}

// entry returns the id of the entry that the policy means by n, or 0.
func (r Rules) entry(n int) int {
	if r.Dialect != Released {
		return n
	}
	if n < 1 || n > len(r.Shown) {
		return 0
	}
	return r.Shown[n-1].ID
}

func (m *Memory) change(a *trajectory.Action, r Rules) trajectory.Outcome {
	switch a.Op {
	case trajectory.Read:
		m.Query.Write(a.Text)
	case trajectory.Scratchpad:
		m.Scratchpad.Write(a.Text)
	case trajectory.Create:
		id, err := m.Store.Create(a.Text, r.Source)
		if err != nil {
			return trajectory.Full
		}
		a.ID = id
	case trajectory.Update:
		if m.Store.Update(r.entry(a.ID), a.Text, r.Source) != nil {
			return trajectory.UnknownID
		}
		a.ID = r.entry(a.ID)
	case trajectory.Delete:
		if m.Store.Delete(r.entry(a.ID), r.Source) != nil {
			return trajectory.UnknownID
		}
		a.ID = r.entry(a.ID)
	}
	return trajectory.Applied
}

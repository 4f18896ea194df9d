package trainer_bridge

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/memroll/memroll/trajectory"
)

// knownColumns checks and returns those of ours that a file must have. Further
// columns may follow them: adding one keeps the format.
func knownColumns(schema *arrow.Schema, m Metadata) ([]column[row], error) {
	known := m.columns()
	if !m.hasDetails() && !schema.HasField("overflowed") {
		known = known[:columnIndex("overflowed")]
	}
	for i, want := range known {
		if i >= schema.NumFields() || schema.Field(i).Name != want.name {
			return nil, fmt.Errorf("column %d is not %s", i+1, want.name)
		}
		if got := schema.Field(i).Type; !arrow.TypeEqual(got, want.dataType) {
			return nil, fmt.Errorf("column %s has type %s, not %s", want.name, got, want.dataType)
		}
	}
	return known, nil
}

func checkArrays(rec arrow.RecordBatch, known []column[row]) error {
	if rec.NumRows() < 1 {
		return errors.New("it has no rows")
	}
	for i, c := range known {
		a := rec.Column(i)
		if int64(a.Len()) != rec.NumRows() {
			return fmt.Errorf("column %s has %d rows, not %d", c.name, a.Len(), rec.NumRows())
		}
		nulls := a.NullN()
		if list, ok := a.(*array.List); ok {
			nulls += list.ListValues().NullN()
		}
		if nulls != 0 && !c.nullable {
			return fmt.Errorf("column %s has nulls", c.name)
		}
	}
	return nil
}

func decodeGroup(rec arrow.RecordBatch, known []column[row], m Metadata) (g trajectory.Group, _ error) {
	if err := checkArrays(rec, known); err != nil {
		return g, err
	}
	var r row
	var details []string // by member
	chunks := rec.Column(columnIndex("chunk"))
	for i := range int(rec.NumRows()) {
		r = row{}
		read(known, rec.Column, i, &r)
		if i == 0 {
			g = trajectory.Group{ID: r.groupID, TaskID: r.taskID, Place: r.place}
		}
		if r.member == len(g.Members) && r.index == 0 {
			g.Members = append(g.Members, trajectory.Trajectory{Reward: r.reward, Advantage: r.advantage, Overflowed: r.overflowed})
			details = append(details, r.details)
		}
		if err := checkRow(g, &r, chunks.IsNull(i), m); err != nil {
			return g, fmt.Errorf("group %q, row %d: %w", g.ID, i, err)
		}
		t := &g.Members[r.member]
		t.Steps, t.StepAdvantages = append(t.Steps, r.Step), append(t.StepAdvantages, r.advantage)
	}
	for i := range g.Members {
		t := &g.Members[i]
		if m.hasDetails() {
			if err := decodeDetails(details[i], t); err != nil {
				return g, fmt.Errorf("group %q, member %d: its details: %w", g.ID, i, err)
			}
		}
		if !slices.ContainsFunc(t.StepAdvantages, func(a float64) bool { return !sameBits(a, t.Advantage) }) {
			t.StepAdvantages = nil
		}
	}
	return g, nil
}

// checkRow requires r to be the next step of g's last member.
func checkRow(g trajectory.Group, r *row, noChunk bool, m Metadata) error {
	if r.groupID != g.ID || r.taskID != g.TaskID || r.place != g.Place {
		return errors.New("it belongs to another group; a record batch holds one")
	}
	if r.member < 0 || r.member != len(g.Members)-1 || r.index != len(g.Members[r.member].Steps) {
		return fmt.Errorf("member %d, step %d is out of order", r.member, r.index)
	}
	t := g.Members[r.member]
	switch {
	case !sameBits(r.reward, t.Reward) || m.Credit == "" && !sameBits(r.advantage, t.Advantage):
		return fmt.Errorf("the reward or advantage differs from that on member %d's first row", r.member)
	case r.overflowed != t.Overflowed:
		return fmt.Errorf("overflowed differs from that on member %d's first row", r.member)
	case noChunk == (r.Phase == trajectory.PhaseRead):
		return errors.New("chunk must be set in the read phase and null in the others")
	}
	return nil
}

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

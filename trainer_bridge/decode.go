package trainer_bridge

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/memroll/memroll/trajectory"
)

// knownColumns returns those of ours that a file must have. Further columns may
// follow them: adding one keeps the format.
func knownColumns(schema *arrow.Schema, m Metadata) []arrow.Field {
	if m.hasDetails() || schema.HasField(columns[colOverflowed].Name) {
		return m.columns()
	}
	return columns[:colOverflowed]
}

func checkColumns(schema *arrow.Schema, known []arrow.Field) error {
	for i, want := range known {
		if i >= schema.NumFields() || schema.Field(i).Name != want.Name {
			return fmt.Errorf("column %d is not %s", i+1, want.Name)
		}
		if got := schema.Field(i).Type; !arrow.TypeEqual(got, want.Type) {
			return fmt.Errorf("column %s has type %s, not %s", want.Name, got, want.Type)
		}
	}
	return nil
}

// A row is a cursor in a record batch. Its methods panic on damaged arrays.
type row struct {
	columns []arrow.Array
	index   int
}

func (r row) int(col int) int         { return int(r.columns[col].(*array.Int32).Value(r.index)) }
func (r row) int64(col int) int64     { return r.columns[col].(*array.Int64).Value(r.index) }
func (r row) float64(col int) float64 { return r.columns[col].(*array.Float64).Value(r.index) }
func (r row) null(col int) bool       { return r.columns[col].IsNull(r.index) }

// text is copied, so that keeping an id does not keep its whole column.
func (r row) text(col int) string {
	if r.null(col) {
		return ""
	}
	return strings.Clone(r.columns[col].(*array.String).Value(r.index))
}

func (r row) list(col int) (values arrow.Array, start, end int) {
	list := r.columns[col].(*array.List)
	from, to := list.ValueOffsets(r.index)
	if from < 0 || from > to || to > int64(list.ListValues().Len()) {
		panic("list offsets are out of range")
	}
	return list.ListValues(), int(from), int(to)
}

func tokens[T int32 | float32](r row, col int) []T {
	values, start, end := r.list(col)
	if start == end {
		return nil
	}
	return arrow.GetValues[T](values.Data(), 1)[start:end:end]
}

func structs[T any](r row, col int, decode func(row) T) []T {
	values, start, end := r.list(col)
	items := values.(*array.Struct)
	item := row{columns: make([]arrow.Array, items.NumField())}
	for i := range item.columns {
		item.columns[i] = items.Field(i)
	}
	var out []T
	for item.index = start; item.index < end; item.index++ {
		out = append(out, decode(item))
	}
	return out
}

func decodeGroup(rec arrow.RecordBatch, known int) (trajectory.Group, error) {
	if rec.NumRows() < 1 {
		return trajectory.Group{}, errors.New("it has no rows")
	}
	r := row{columns: rec.Columns()[:known]}
	for i, c := range r.columns {
		if int64(c.Len()) != rec.NumRows() {
			return trajectory.Group{}, fmt.Errorf("column %s has %d rows, not %d", columns[i].Name, c.Len(), rec.NumRows())
		}
		nulls := c.NullN()
		if list, ok := c.(*array.List); ok {
			nulls += list.ListValues().NullN()
		}
		if nulls != 0 && i != colChunk && i != colQuestionID && i != colPrediction && i != colDetails {
			return trajectory.Group{}, fmt.Errorf("column %s has nulls", columns[i].Name)
		}
	}
	g := trajectory.Group{ID: r.text(colGroupID), TaskID: r.text(colTaskID), Place: int(r.int64(colPlace))}
	for ; int64(r.index) < rec.NumRows(); r.index++ {
		if err := appendRow(&g, r); err != nil {
			return trajectory.Group{}, fmt.Errorf("group %q, row %d: %w", g.ID, r.index, err)
		}
	}
	r.index = 0
	for i := range g.Members {
		if err := finishMember(&g.Members[i], r); err != nil {
			return trajectory.Group{}, fmt.Errorf("group %q, member %d: %w", g.ID, i, err)
		}
		r.index += len(g.Members[i].Steps)
	}
	return g, nil
}

// finishMember takes what only a member's first row has.
func finishMember(m *trajectory.Trajectory, first row) error {
	m.Advantage = m.StepAdvantages[0]
	if len(first.columns) > colDetails {
		if err := decodeDetails(first.text(colDetails), m); err != nil {
			return fmt.Errorf("its details: %w", err)
		}
	}
	if !slices.ContainsFunc(m.StepAdvantages, func(a float64) bool { return !sameBits(a, m.Advantage) }) {
		m.StepAdvantages = nil
	}
	return nil
}

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

func appendRow(g *trajectory.Group, r row) error {
	if r.text(colGroupID) != g.ID || r.text(colTaskID) != g.TaskID || r.int64(colPlace) != int64(g.Place) {
		return errors.New("it belongs to another group; a record batch holds one")
	}
	member, step := r.int(colMember), r.int(colStep)
	reward := r.float64(colReward)
	overflowed := len(r.columns) > colOverflowed && r.columns[colOverflowed].(*array.Boolean).Value(r.index)
	if member == len(g.Members) && step == 0 {
		g.Members = append(g.Members, trajectory.Trajectory{Reward: reward, Overflowed: overflowed})
	}
	if member < 0 || member != len(g.Members)-1 || step != len(g.Members[member].Steps) {
		return fmt.Errorf("member %d, step %d is out of order", member, step)
	}
	t := &g.Members[member]
	t.StepAdvantages = append(t.StepAdvantages, r.float64(colAdvantage))
	if !sameBits(reward, t.Reward) || len(r.columns) <= colDetails && !sameBits(t.StepAdvantages[step], t.StepAdvantages[0]) {
		return fmt.Errorf("the reward or advantage differs from that on member %d's first row", member)
	}
	if overflowed != t.Overflowed {
		return fmt.Errorf("overflowed differs from that on member %d's first row", member)
	}
	s := decodeStep(r)
	if r.null(colChunk) == (s.Phase == trajectory.PhaseRead) {
		return errors.New("chunk must be set in the read phase and null in the others")
	}
	t.Steps = append(t.Steps, s)
	return nil
}

func decodeStep(r row) trajectory.Step {
	s := trajectory.Step{
		Phase:           trajectory.Phase(r.text(colPhase)),
		QuestionID:      r.text(colQuestionID),
		Prediction:      r.text(colPrediction),
		PolicyVersion:   r.int64(colPolicyVersion),
		Seed:            r.int64(colSeed),
		MaxTokens:       r.int(colMaxTokens),
		PromptIDs:       tokens[int32](r, colPromptIDs),
		CompletionIDs:   tokens[int32](r, colCompletionIDs),
		Logprobs:        tokens[float32](r, colLogprobs),
		PrefixID:        r.int(colPrefixID),
		SharedPrefixLen: r.int(colSharedPrefixLen),
		Completion:      r.text(colCompletion),
		FinishReason:    r.text(colFinishReason),
		StoreSize:       r.int(colStoreSize),
		Actions: structs(r, colActions, func(item row) trajectory.Action {
			a := trajectory.Action{Op: trajectory.Op(item.text(0)), Text: item.text(2), Outcome: trajectory.Outcome(item.text(3))}
			if !item.null(1) {
				a.ID = item.int(1)
			}
			return a
		}),
		Retrieved: structs(r, colRetrieved, func(item row) trajectory.Hit {
			return trajectory.Hit{ID: item.int(0), Score: item.columns[1].(*array.Float32).Value(item.index)}
		}),
	}
	if !r.null(colChunk) {
		s.Chunk = r.int(colChunk)
	}
	return s
}

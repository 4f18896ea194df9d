package trainer_bridge

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/memroll/memroll/trajectory"
)

// A row is one step, with what it repeats of its member and its group.
type row struct {
	trajectory.Step
	taskID, groupID      string
	place, member, index int
	reward, advantage    float64
	overflowed           bool
	details              string
}

// columns are in the file's order.
var columns = []column[row]{
	text("task_id", func(r *row) *string { return &r.taskID }),
	text("group_id", func(r *row) *string { return &r.groupID }),
	number[int32]("member", func(r *row) *int { return &r.member }),
	number[int32]("step", func(r *row) *int { return &r.index }),
	text("phase", func(r *row) *trajectory.Phase { return &r.Phase }),
	number[int32]("chunk", func(r *row) *int { return &r.Chunk }).nullIf(func(r *row) bool { return r.Phase != trajectory.PhaseRead }),
	optionalText("question_id", func(r *row) *string { return &r.QuestionID }),
	optionalText("prediction", func(r *row) *string { return &r.Prediction }),
	number[int64]("policy_version", func(r *row) *int64 { return &r.PolicyVersion }),
	perToken("prompt_ids", func(r *row) *[]int32 { return &r.PromptIDs }),
	perToken("completion_ids", func(r *row) *[]int32 { return &r.CompletionIDs }),
	number[int32]("prefix_id", func(r *row) *int { return &r.PrefixID }),
	number[int32]("shared_prefix_len", func(r *row) *int { return &r.SharedPrefixLen }),
	perToken("logprobs", func(r *row) *[]float32 { return &r.Logprobs }),
	text("completion", func(r *row) *string { return &r.Completion }),
	text("finish_reason", func(r *row) *string { return &r.FinishReason }),
	structs("actions", func(r *row) *[]trajectory.Action { return &r.Actions },
		text("op", func(a *trajectory.Action) *trajectory.Op { return &a.Op }),
		number[int32]("id", func(a *trajectory.Action) *int { return &a.ID }).nullIf(namesNoEntry),
		text("text", func(a *trajectory.Action) *string { return &a.Text }),
		text("outcome", func(a *trajectory.Action) *trajectory.Outcome { return &a.Outcome })),
	structs("retrieved", func(r *row) *[]trajectory.Hit { return &r.Retrieved },
		number[int32]("id", func(h *trajectory.Hit) *int { return &h.ID }),
		number[float32]("score", func(h *trajectory.Hit) *float32 { return &h.Score })),
	number[float64]("reward", func(r *row) *float64 { return &r.reward }),
	number[float64]("advantage", func(r *row) *float64 { return &r.advantage }),
	number[int64]("place", func(r *row) *int { return &r.place }),
	number[int64]("seed", func(r *row) *int64 { return &r.Seed }),
	number[int32]("max_tokens", func(r *row) *int { return &r.MaxTokens }),
	number[int32]("store_size", func(r *row) *int { return &r.StoreSize }),
	// The files of older releases end before this one.
	plain("overflowed", arrow.FixedWidthTypes.Boolean, func(r *row) *bool { return &r.overflowed }, same, same),
	// Only a file whose metadata has terms, a function, a credit, a phase or an environment has this one.
	optionalText("details", func(r *row) *string { return &r.details }),
}

func namesNoEntry(a *trajectory.Action) bool { return !a.NamesEntry() }

func columnIndex(name string) int {
	return slices.IndexFunc(columns, func(c column[row]) bool { return c.name == name })
}

// columns returns those of a new file.
func (m Metadata) columns() []column[row] {
	if m.hasDetails() {
		return columns
	}
	return columns[:columnIndex("details")]
}

// A column writes and reads one field of an R. Reading a damaged array panics.
type column[R any] struct {
	name     string
	dataType arrow.DataType
	nullable bool
	put      func(array.Builder, *R)
	get      func(a arrow.Array, index int, into *R)
	// bytes stands in for put in a column that is copied in bulk.
	bytes func(*R) []byte
}

// fields declares every field nullable, as pyarrow's are by default, so that
// types compare equal to those that a user spells out.
func fields[R any](columns []column[R]) (all []arrow.Field) {
	for _, c := range columns {
		all = append(all, arrow.Field{Name: c.name, Type: c.dataType, Nullable: true})
	}
	return all
}

// plain is a column of single values, which Arrow holds as a Stored.
func plain[Stored, R, T any](name string, t arrow.DataType, field func(*R) *T, store func(T) Stored, load func(Stored) T) column[R] {
	return column[R]{
		name: name, dataType: t,
		put: func(b array.Builder, r *R) { b.(interface{ Append(Stored) }).Append(store(*field(r))) },
		get: func(a arrow.Array, i int, r *R) { *field(r) = load(a.(interface{ Value(int) Stored }).Value(i)) },
	}
}

func same(b bool) bool { return b }

func number[Stored int32 | int64 | float32 | float64, R any, T int | int64 | float32 | float64](name string, field func(*R) *T) column[R] {
	return plain(name, arrow.GetDataType[Stored](), field, func(v T) Stored { return Stored(v) }, func(v Stored) T { return T(v) })
}

// text is copied when it is read, so that keeping an id does not keep its whole column.
func text[R any, T ~string](name string, field func(*R) *T) column[R] {
	store := func(v T) string { return validText(string(v)) }
	return plain(name, arrow.BinaryTypes.String, field, store, func(s string) T { return T(strings.Clone(s)) })
}

// validText replaces each byte that is not UTF-8 with U+FFFD, as encoding/json
// does. A completion can stop inside a character, and Arrow strings cannot.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

func optionalText(name string, field func(*row) *string) column[row] {
	return text(name, field).nullIf(func(r *row) bool { return *field(r) == "" })
}

// nullIf returns a column in which some values are null. Those are read as zero.
func (c column[R]) nullIf(isNull func(*R) bool) column[R] {
	put := c.put
	c.nullable = true
	c.put = func(b array.Builder, r *R) {
		if isNull(r) {
			b.AppendNull()
		} else {
			put(b, r)
		}
	}
	return c
}

// read fills r from one index of the columns' arrays.
func read[R any](columns []column[R], arrayOf func(int) arrow.Array, index int, r *R) {
	for i, c := range columns {
		if a := arrayOf(i); !c.nullable || !a.IsNull(index) {
			c.get(a, index, r)
		}
	}
}

func perToken[T int32 | float32](name string, field func(*row) *[]T) column[row] {
	return column[row]{
		name: name, dataType: arrow.ListOf(arrow.GetDataType[T]()),
		bytes: func(r *row) []byte { return arrow.GetBytes(*field(r)) },
		get: func(a arrow.Array, i int, r *row) {
			if values, start, end := listAt(a, i); start < end {
				*field(r) = arrow.GetValues[T](values.Data(), 1)[start:end:end]
			}
		},
	}
}

func structs[T any](name string, field func(*row) *[]T, parts ...column[T]) column[row] {
	return column[row]{
		name: name, dataType: arrow.ListOf(arrow.StructOf(fields(parts)...)),
		put: func(b array.Builder, r *row) {
			list := b.(*array.ListBuilder)
			list.Append(true)
			items := list.ValueBuilder().(*array.StructBuilder)
			for i := range *field(r) {
				items.Append(true)
				for p, part := range parts {
					part.put(items.FieldBuilder(p), &(*field(r))[i])
				}
			}
		},
		get: func(a arrow.Array, i int, r *row) {
			values, start, end := listAt(a, i)
			for index := start; index < end; index++ {
				*field(r) = append(*field(r), *new(T))
				read(parts, values.(*array.Struct).Field, index, &(*field(r))[index-start])
			}
		},
	}
}

func listAt(a arrow.Array, i int) (values arrow.Array, start, end int) {
	list := a.(*array.List)
	from, to := list.ValueOffsets(i)
	if from < 0 || from > to || to > int64(list.ListValues().Len()) {
		panic("list offsets are out of range")
	}
	return list.ListValues(), int(from), int(to)
}

// storedDetails is the JSON in the column details, on a member's first row.
type storedDetails struct {
	trajectory.Details
	// Advantage is the member's, as the column of that name has each step's own.
	Advantage    float64   `json:"advantage"`
	StepRewards  []float64 `json:"step_rewards,omitempty"`
	Observations []string  `json:"observations,omitempty"`
	OutOfMoves   bool      `json:"out_of_moves,omitempty"`
}

// EncodeDetails returns a member's value in the column details. It fails on a number that is not finite.
func EncodeDetails(m trajectory.Trajectory) (string, error) {
	d := storedDetails{Details: trajectory.Details{Score: m.Reward}, Advantage: m.Advantage, OutOfMoves: m.OutOfMoves}
	if m.Details != nil {
		d.Details = *m.Details
	}
	if slices.ContainsFunc(m.Steps, func(s trajectory.Step) bool { return s.Reward != 0 }) {
		for _, s := range m.Steps {
			d.StepRewards = append(d.StepRewards, s.Reward)
		}
	}
	if slices.ContainsFunc(m.Steps, func(s trajectory.Step) bool { return s.Observation != "" }) {
		for _, s := range m.Steps {
			d.Observations = append(d.Observations, s.Observation)
		}
	}
	text, err := json.Marshal(d)
	return string(text), err
}

// decodeDetails completes a member that has its steps.
func decodeDetails(text string, m *trajectory.Trajectory) error {
	var d storedDetails
	if err := json.Unmarshal([]byte(text), &d); err != nil {
		return err
	}
	if d.StepRewards != nil && len(d.StepRewards) != len(m.Steps) {
		return fmt.Errorf("%d step rewards for %d steps", len(d.StepRewards), len(m.Steps))
	}
	if d.Observations != nil && len(d.Observations) != len(m.Steps) {
		return fmt.Errorf("%d observations for %d steps", len(d.Observations), len(m.Steps))
	}
	for i, text := range d.Observations {
		m.Steps[i].Observation = text
	}
	for i, r := range d.StepRewards {
		m.Steps[i].Reward = r
	}
	m.Details, m.Advantage, m.OutOfMoves = &d.Details, d.Advantage, d.OutOfMoves
	return nil
}

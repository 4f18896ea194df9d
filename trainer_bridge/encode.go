package trainer_bridge

import (
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/memroll/memroll/trajectory"
)

// The columns, in the file's order.
const (
	colTaskID = iota
	colGroupID
	colMember
	colStep
	colPhase
	colChunk
	colQuestionID
	colPrediction
	colPolicyVersion
	colPromptIDs
	colCompletionIDs
	colPrefixID
	colSharedPrefixLen
	colLogprobs
	colCompletion
	colFinishReason
	colActions
	colRetrieved
	colReward
	colAdvantage
	colPlace
	colSeed
	colMaxTokens
	colStoreSize
	// The files of older releases end before this one.
	colOverflowed
	// Only a file whose metadata has terms or a credit has this one.
	colDetails
)

var columns = func() []arrow.Field {
	// Every field is declared nullable, as pyarrow's are by default, so that
	// types compare equal to those that a user spells out.
	field := func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	text, p := arrow.BinaryTypes.String, arrow.PrimitiveTypes
	return []arrow.Field{
		colTaskID:          field("task_id", text),
		colGroupID:         field("group_id", text),
		colMember:          field("member", p.Int32),
		colStep:            field("step", p.Int32),
		colPhase:           field("phase", text),
		colChunk:           field("chunk", p.Int32),
		colQuestionID:      field("question_id", text),
		colPrediction:      field("prediction", text),
		colPolicyVersion:   field("policy_version", p.Int64),
		colPromptIDs:       field("prompt_ids", arrow.ListOf(p.Int32)),
		colCompletionIDs:   field("completion_ids", arrow.ListOf(p.Int32)),
		colPrefixID:        field("prefix_id", p.Int32),
		colSharedPrefixLen: field("shared_prefix_len", p.Int32),
		colLogprobs:        field("logprobs", arrow.ListOf(p.Float32)),
		colCompletion:      field("completion", text),
		colFinishReason:    field("finish_reason", text),
		colActions: field("actions", arrow.ListOf(arrow.StructOf(
			field("op", text), field("id", p.Int32), field("text", text), field("outcome", text)))),
		colRetrieved:  field("retrieved", arrow.ListOf(arrow.StructOf(field("id", p.Int32), field("score", p.Float32)))),
		colReward:     field("reward", p.Float64),
		colAdvantage:  field("advantage", p.Float64),
		colPlace:      field("place", p.Int64),
		colSeed:       field("seed", p.Int64),
		colMaxTokens:  field("max_tokens", p.Int32),
		colStoreSize:  field("store_size", p.Int32),
		colOverflowed: field("overflowed", arrow.FixedWidthTypes.Boolean),
		colDetails:    field("details", text),
	}
}()

// columns returns those of a new file.
func (m Metadata) columns() []arrow.Field {
	if m.hasDetails() {
		return columns
	}
	return columns[:colDetails]
}

// An encoder turns a group into a record batch. The three per-token columns
// are nearly all of the bytes, so they are copied in bulk into memory that the
// next group reuses; the rest go through Arrow's builders.
type encoder struct {
	builder                  *array.RecordBuilder
	promptIDs, completionIDs tokenColumn[int32]
	logprobs                 tokenColumn[float32]
	room                     compressionRoom
}

// compressionRoom is an allocator that gives the same memory to each group's
// largest buffers. Arrow asks for room for the worst case, of which compressed
// prompts touch a tenth, and fresh memory would all have to be cleared.
type compressionRoom struct {
	memory.GoAllocator
	kept, free []byte
}

func (r *compressionRoom) Allocate(size int) []byte {
	const large = 256 << 10
	if size < large {
		return r.GoAllocator.Allocate(size)
	}
	if len(r.free) < size {
		r.kept = r.GoAllocator.Allocate(len(r.kept) + 2*size)
		r.free = r.kept
	}
	b := r.free[:size:size]
	r.free = r.free[size:] // Arrow's sizes are multiples of its alignment
	return b
}

var encoders = sync.Pool{New: func() any {
	return &encoder{builder: array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(columns, nil))}
}}

// encode's result is valid until the next call. details has a text for each
// member, or is nil if the schema has no such column.
func (e *encoder) encode(g trajectory.Group, details []string, schema *arrow.Schema) arrow.RecordBatch {
	e.room.free = e.room.kept
	prompts, completions, text := 0, 0, 0
	for _, member := range g.Members {
		for j := range member.Steps {
			s := &member.Steps[j]
			prompts, completions, text = prompts+len(s.PromptIDs), completions+len(s.CompletionIDs), text+len(s.Completion)
		}
	}
	// The actions' texts are parts of the completions.
	e.builder.Field(colCompletion).(*array.StringBuilder).ReserveData(text)
	actions := e.builder.Field(colActions).(*array.ListBuilder).ValueBuilder().(*array.StructBuilder)
	actions.FieldBuilder(2).(*array.StringBuilder).ReserveData(text)
	e.promptIDs.reset(prompts)
	e.completionIDs.reset(completions)
	e.logprobs.reset(completions)
	b, rows := e.builder.Fields(), 0
	for i, member := range g.Members {
		for j := range member.Steps {
			rows++
			putText(b[colTaskID], g.TaskID)
			putText(b[colGroupID], g.ID)
			putInt64(b[colPlace], int64(g.Place))
			putInt32(b[colMember], i)
			putInt32(b[colStep], j)
			b[colReward].(*array.Float64Builder).Append(member.Reward)
			b[colAdvantage].(*array.Float64Builder).Append(member.StepAdvantage(j))
			b[colOverflowed].(*array.BooleanBuilder).Append(member.Overflowed)
			e.putStep(&member.Steps[j])
		}
		if details != nil {
			putText(b[colDetails], details[i])
			b[colDetails].AppendNulls(len(member.Steps) - 1)
		}
	}
	arrays := make([]arrow.Array, schema.NumFields())
	arrays[colPromptIDs] = e.promptIDs.array(arrow.PrimitiveTypes.Int32)
	arrays[colCompletionIDs] = e.completionIDs.array(arrow.PrimitiveTypes.Int32)
	arrays[colLogprobs] = e.logprobs.array(arrow.PrimitiveTypes.Float32)
	for i := range arrays {
		if arrays[i] == nil {
			arrays[i] = b[i].NewArray()
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(rows))
}

func (e *encoder) putStep(s *trajectory.Step) {
	b := e.builder.Fields()
	putText(b[colPhase], string(s.Phase))
	if s.Phase == trajectory.PhaseRead {
		putInt32(b[colChunk], s.Chunk)
	} else {
		b[colChunk].AppendNull()
	}
	putOptionalText(b[colQuestionID], s.QuestionID)
	putOptionalText(b[colPrediction], s.Prediction)
	putInt64(b[colPolicyVersion], s.PolicyVersion)
	e.promptIDs.put(s.PromptIDs)
	e.completionIDs.put(s.CompletionIDs)
	e.logprobs.put(s.Logprobs)
	putInt32(b[colPrefixID], s.PrefixID)
	putInt32(b[colSharedPrefixLen], s.SharedPrefixLen)
	putText(b[colCompletion], s.Completion)
	putText(b[colFinishReason], s.FinishReason)
	putInt64(b[colSeed], s.Seed)
	putInt32(b[colMaxTokens], s.MaxTokens)
	putInt32(b[colStoreSize], s.StoreSize)

	actions := startList(b[colActions])
	for _, a := range s.Actions {
		actions.Append(true)
		putText(actions.FieldBuilder(0), string(a.Op))
		// A policy can write any number, and one beyond 32 bits names no entry.
		if a.ID != 0 && fitsInt32(a.ID) {
			putInt32(actions.FieldBuilder(1), a.ID)
		} else {
			actions.FieldBuilder(1).AppendNull()
		}
		putText(actions.FieldBuilder(2), a.Text)
		putText(actions.FieldBuilder(3), string(a.Outcome))
	}
	hits := startList(b[colRetrieved])
	for _, hit := range s.Retrieved {
		hits.Append(true)
		putInt32(hits.FieldBuilder(0), hit.ID)
		hits.FieldBuilder(1).(*array.Float32Builder).Append(hit.Score)
	}
}

func putInt32(b array.Builder, n int)   { b.(*array.Int32Builder).Append(int32(n)) }
func putInt64(b array.Builder, n int64) { b.(*array.Int64Builder).Append(n) }
func putText(b array.Builder, s string) { b.(*array.StringBuilder).Append(validText(s)) }

func putOptionalText(b array.Builder, s string) {
	if s == "" {
		b.AppendNull()
		return
	}
	putText(b, s)
}

func startList(b array.Builder) *array.StructBuilder {
	list := b.(*array.ListBuilder)
	list.Append(true)
	return list.ValueBuilder().(*array.StructBuilder)
}

// validText replaces each byte that is not UTF-8 with U+FFFD, as encoding/json
// does. A completion can stop inside a character, and Arrow strings cannot.
func validText(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	return string([]rune(s))
}

// A tokenColumn is a list column under construction.
type tokenColumn[T int32 | float32] struct {
	offsets []int32
	values  []T
}

func (c *tokenColumn[T]) reset(values int) {
	c.offsets, c.values = append(c.offsets[:0], 0), slices.Grow(c.values[:0], values)
}

func (c *tokenColumn[T]) put(row []T) {
	c.values = append(c.values, row...)
	c.offsets = append(c.offsets, int32(len(c.values)))
}

func (c *tokenColumn[T]) array(item arrow.DataType) arrow.Array {
	values := array.NewData(item, len(c.values),
		[]*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(c.values))}, nil, 0, 0)
	return array.NewListData(array.NewData(arrow.ListOf(item), len(c.offsets)-1,
		[]*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(c.offsets))}, []arrow.ArrayData{values}, 0, 0))
}

package trainer_bridge

import (
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/memroll/memroll/trajectory"
)

// An encoder turns a group into a record batch. The three per-token columns
// are nearly all of the bytes, so they are copied in bulk into memory that the
// next group reuses; the rest go through Arrow's builders.
type encoder struct {
	builder *array.RecordBuilder
	bulk    [][]byte // by column
	room    compressionRoom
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
	builder := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(fields(columns), nil))
	return &encoder{builder: builder, bulk: make([][]byte, len(columns))}
}}

func rowsOf(g trajectory.Group, m Metadata) ([]row, error) {
	rows := make([]row, 0, len(g.Members)*len(g.Members[0].Steps))
	for i, member := range g.Members {
		first := len(rows)
		for j, step := range member.Steps {
			rows = append(rows, row{
				Step: step, taskID: g.TaskID, groupID: g.ID, place: g.Place, member: i, index: j,
				reward: member.Reward, advantage: member.StepAdvantage(j), overflowed: member.Overflowed,
			})
		}
		if m.hasDetails() {
			details, err := EncodeDetails(member)
			if err != nil {
				return nil, fmt.Errorf("group %q, member %d: its details: %w", g.ID, i, err)
			}
			rows[first].details = details
		}
	}
	return rows, nil
}

// encode's result is valid until the next call.
func (e *encoder) encode(rows []row, schema *arrow.Schema) arrow.RecordBatch {
	e.room.free = e.room.kept
	text := 0
	for i := range rows {
		text += len(rows[i].Completion)
	}
	// The actions' texts are parts of the completions.
	e.builder.Field(columnIndex("completion")).(*array.StringBuilder).ReserveData(text)
	actions := e.builder.Field(columnIndex("actions")).(*array.ListBuilder).ValueBuilder().(*array.StructBuilder)
	actions.FieldBuilder(2).(*array.StringBuilder).ReserveData(text)

	arrays := make([]arrow.Array, schema.NumFields())
	for i, c := range columns[:len(arrays)] {
		if c.bytes != nil {
			arrays[i] = copyInBulk(c, rows, &e.bulk[i])
			continue
		}
		for r := range rows {
			c.put(e.builder.Field(i), &rows[r])
		}
		arrays[i] = e.builder.Field(i).NewArray()
	}
	return array.NewRecordBatch(schema, arrays, int64(len(rows)))
}

// copyInBulk builds a list column of 4-byte values in buffer.
func copyInBulk(c column[row], rows []row, buffer *[]byte) arrow.Array {
	offsets := make([]int32, len(rows)+1)
	for i := range rows {
		offsets[i+1] = offsets[i] + int32(len(c.bytes(&rows[i]))/4)
	}
	count := int(offsets[len(rows)])
	*buffer = slices.Grow((*buffer)[:0], 4*count)
	for i := range rows {
		*buffer = append(*buffer, c.bytes(&rows[i])...)
	}
	values := array.NewData(c.dataType.(*arrow.ListType).Elem(), count, []*memory.Buffer{nil, memory.NewBufferBytes(*buffer)}, nil, 0, 0)
	return array.NewListData(array.NewData(c.dataType, len(rows),
		[]*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(offsets))}, []arrow.ArrayData{values}, 0, 0))
}

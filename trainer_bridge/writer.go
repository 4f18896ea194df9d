package trainer_bridge

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/memroll/memroll/trajectory"
)

const zstdLevel = 1

var errClosed = errors.New("the batch file is already closed")

// A Writer writes one batch file, and keeps no group once it is written.
// It is not safe for concurrent use.
type Writer struct {
	out      output
	metadata Metadata
	schema   *arrow.Schema
	footer   []byte
	blocks   []block
}

// NewWriter starts a batch file on w.
func NewWriter(w io.Writer, m Metadata) (*Writer, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	md := m.encode()
	schema := arrow.NewSchema(fields(m.columns()), &md)
	head, footer, err := emptyFrame(schema)
	if err != nil {
		return nil, err
	}
	bw := &Writer{out: output{w: w}, metadata: m, schema: schema, footer: footer}
	if _, err := bw.out.Write(head); err != nil {
		return nil, err
	}
	return bw, nil
}

// Write adds a group. It refuses one that would be silently wrong to train on:
// a group of one, ids and logprobs of different lengths, a number that is not
// finite, a shared prefix that is not shared. So it does one of more than 268
// million ids, which no [Reader] would open. A refusal writes nothing, and the
// Writer stays usable.
//
// Ids and logprobs are stored untouched. In text, each byte that is not UTF-8
// becomes U+FFFD.
func (w *Writer) Write(g trajectory.Group) error {
	if err := checkGroup(g, w.metadata); err != nil {
		return err
	}
	rows, err := rowsOf(g, w.metadata)
	if err != nil {
		return err
	}
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	payload, err := ipc.GetRecordBatchPayload(e.encode(rows, w.schema), ipc.WithZstdLevel(zstdLevel), ipc.WithAllocator(&e.room))
	if err != nil {
		return fmt.Errorf("group %q: %w", g.ID, err)
	}
	defer payload.Release()
	start := w.out.size
	header, err := payload.WritePayload(&w.out)
	if err != nil {
		return w.out.fail(err)
	}
	w.blocks = append(w.blocks, block{start, int64(header), w.out.size - start - int64(header)})
	return nil
}

// Append adds every group of r, whose metadata must be the Writer's. The
// groups are copied as they are: not decompressed, and so not checked again.
// Only those of a file that lacks the newer columns are written anew.
func (w *Writer) Append(r *Reader) error {
	known := len(r.columns)
	if r.metadata != w.metadata || r.file.Schema().NumFields() != known {
		return errors.New("the groups come from a batch file with other metadata or columns")
	}
	if known < w.schema.NumFields() {
		return w.rewrite(r)
	}
	for _, b := range r.blocks {
		start, n := w.out.size, b.header+b.body
		if _, err := io.CopyN(&w.out, io.NewSectionReader(r.source, b.offset, n), n); err != nil {
			return w.out.fail(err)
		}
		w.blocks = append(w.blocks, block{start, b.header, b.body})
	}
	return nil
}

func (w *Writer) rewrite(r *Reader) error {
	for i := range r.Len() {
		g, err := r.Group(i)
		if err != nil {
			return err
		}
		if err := w.Write(g); err != nil {
			return err
		}
	}
	return nil
}

// Close finishes the file, which is unreadable until then. It does not close
// the underlying writer.
func (w *Writer) Close() error {
	if errors.Is(w.out.err, errClosed) {
		return nil
	}
	if _, err := w.out.Write(frameTail(w.footer, w.blocks)); err != nil {
		return err
	}
	w.out.err = errClosed
	return nil
}

// An output counts bytes, and takes no more after a failure, so that a file
// with half a group in it never gets a footer.
type output struct {
	w    io.Writer
	size int64
	err  error
}

func (o *output) Write(p []byte) (n int, err error) {
	if o.err == nil {
		n, o.err = o.w.Write(p)
		o.size += int64(n)
	}
	return n, o.err
}

func (o *output) fail(err error) error {
	if o.err == nil {
		o.err = err
	}
	return o.err
}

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
// Without it, BenchmarkGroup allocates 6 times as much.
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
	// The actions' texts are parts of the completions. Builders that grow by
	// themselves allocate 2.7 times as much in BenchmarkGroup.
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

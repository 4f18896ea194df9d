package trainer_bridge

import (
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/memroll/memroll/trajectory"
)

// A Reader reads a batch file one group at a time. A damaged file gives
// errors, never a panic. It is safe for concurrent use.
type Reader struct {
	source   io.ReaderAt
	file     *ipc.FileReader
	metadata Metadata
	columns  []column[row]
	blocks   []block
}

// NewReader opens the batch file of the given size that r holds. It reads only
// the footer, and refuses a format that it does not know.
func NewReader(r io.ReaderAt, size int64) (_ *Reader, err error) {
	defer recoverDamage(&err)
	blocks, err := readBlocks(r, size)
	if err != nil {
		return nil, err
	}
	file, err := ipc.NewFileReader(io.NewSectionReader(r, 0, size),
		ipc.WithBodySizeLimit(maxBuffer), ipc.WithAllocator(boundedAllocator{memory.NewGoAllocator()}))
	if err != nil {
		return nil, damaged(err)
	}
	metadata, err := decodeMetadata(file.Schema().Metadata())
	if err != nil {
		return nil, err
	}
	known, err := knownColumns(file.Schema(), metadata)
	if err != nil {
		return nil, err
	}
	return &Reader{source: r, file: file, metadata: metadata, columns: known, blocks: blocks}, nil
}

// Metadata returns the file's metadata.
func (r *Reader) Metadata() Metadata { return r.metadata }

// Len returns the number of groups.
func (r *Reader) Len() int { return len(r.blocks) }

// Group returns group i, from 0. Rows out of order are an error, and so is
// anything that [Writer.Write] refuses. The other groups may still be read.
func (r *Reader) Group(i int) (_ trajectory.Group, err error) {
	if i < 0 || i >= len(r.blocks) {
		return trajectory.Group{}, fmt.Errorf("there is no group %d in a file of %d", i, len(r.blocks))
	}
	defer recoverDamage(&err)
	if err := checkHeader(r.source, r.blocks[i]); err != nil {
		return trajectory.Group{}, err
	}
	rec, err := r.file.RecordBatchAt(i)
	if err != nil {
		return trajectory.Group{}, damaged(err)
	}
	g, err := decodeGroup(rec, r.columns, r.metadata)
	if err == nil {
		err = checkGroup(g, r.metadata)
	}
	if err != nil {
		return trajectory.Group{}, err
	}
	return g, nil
}

func damaged(cause any) error { return fmt.Errorf("the file is damaged (%v)", cause) }

// recoverDamage is needed because Arrow and FlatBuffers trust the offsets that they read.
func recoverDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(cause)
	}
}

// maxBuffer bounds one column of one group: 268 million token ids.
const maxBuffer = 1 << 30

// boundedAllocator keeps a damaged length from exhausting memory.
type boundedAllocator struct{ memory.Allocator }

func (a boundedAllocator) Allocate(size int) []byte {
	if size > maxBuffer {
		panic(fmt.Sprintf("a column claims %d bytes", size))
	}
	return a.Allocator.Allocate(size)
}

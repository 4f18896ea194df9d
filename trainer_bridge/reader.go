package trainer_bridge

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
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
	var r row            // one for all, as the columns' closures move it to the heap
	var details []string // by member
	chunks := rec.Column(columnIndex("chunk"))
	for i := range int(rec.NumRows()) {
		r = row{}
		read(known, rec.Column, i, &r)
		r.ByAnswerer = m.byAnswerer(r.Phase)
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
	case !sameBits(r.reward, t.Reward) || !m.hasStepAdvantages() && !sameBits(r.advantage, t.Advantage):
		return fmt.Errorf("the reward or advantage differs from that on member %d's first row", r.member)
	case r.overflowed != t.Overflowed:
		return fmt.Errorf("overflowed differs from that on member %d's first row", r.member)
	case noChunk == (r.Phase == trajectory.PhaseRead):
		return errors.New("chunk must be set in the read phase and null in the others")
	}
	return nil
}

func sameBits(a, b float64) bool { return math.Float64bits(a) == math.Float64bits(b) }

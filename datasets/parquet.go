package datasets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/memroll/memroll/internal/platform/fault"
)

// parquetBatch is small because one row can hold a context of many megabytes.
const parquetBatch = 16

func readParquet(name string, f *io.SectionReader, each func(record) error) error {
	var batches pqarrow.RecordReader
	var rows int64
	err := recovering(func() (err error) {
		batches, rows, err = openParquet(name, f)
		return err
	})
	if err != nil && !fault.IsInput(err) {
		return fault.Inputf("%s: the Parquet file is cut short or damaged (%w); copy or download it again", name, err)
	}
	if err != nil || rows == 0 {
		return err
	}
	defer batches.Release()

	var batch arrow.RecordBatch
	next := 0 // in the batch
	for at := (place{file: name, row: 1}); int64(at.row) <= rows; at.row++ {
		var row rowBuilder
		var fields map[string]any
		err := recovering(func() (err error) {
			if batch == nil || next == int(batch.NumRows()) {
				batch, err = nextBatch(batches)
				next = 0
			}
			if err == nil {
				fields = row.fields(batch, next)
				next++
			}
			return err
		})
		if err != nil {
			return at.errorf("the Parquet file is damaged from about this row (%w); copy or download it again", err)
		}
		if row.exceeded != nil {
			return at.errorf("%w", row.exceeded)
		}
		if err := each(record{fields: fields, at: at}); err != nil {
			return err
		}
	}
	return nil
}

// openParquet checks what a file claims, and readies a reader if it has rows.
// Its error is a [fault.Input] for a limit, and any other is damage.
func openParquet(name string, f *io.SectionReader) (_ pqarrow.RecordReader, rows int64, _ error) {
	if err := checkSchema(f); err != nil {
		return nil, 0, err
	}
	allocator := &boundedAllocator{memory.DefaultAllocator, smallBuffer}
	props := parquet.NewReaderProperties(allocator)
	props.BufferedStreamEnabled = true // or each column of a row group is read whole
	props.BufferSize = 1 << 16
	pf, err := file.NewParquetReader(f, file.WithReadProps(props))
	if err != nil || pf.NumRows() == 0 {
		return nil, 0, err
	}
	largest, err := checkRowGroups(name, f, pf)
	if err != nil {
		return nil, 0, err
	}
	// A batch may repeat a dictionary's longest value in each row, and buffers grow by doubling.
	allocator.most = min(smallBuffer+min(4*parquetBatch*largest, maxRatio*f.Size()), maxPageBytes)
	// pyarrow puts 1,024 values in a page however long they are, so a page of
	// contexts passes the library's own limits. A damaged one may claim any size.
	limit := min(2*largest+1<<20, math.MaxInt32)
	props.MaxCompressedPageSize, props.MaxUncompressedPageSize = limit, limit
	// The Arrow schema that writers add changes no value, and a damaged one
	// makes the library ask for more memory than there is, which no guard catches.
	pf.MetaData().FileMetaData.KeyValueMetadata = nil
	fr, err := pqarrow.NewFileReader(pf, pqarrow.ArrowReadProperties{BatchSize: parquetBatch}, allocator)
	if err != nil {
		return nil, 0, err
	}
	batches, err := fr.GetRecordReader(context.Background(), nil, nil)
	return batches, pf.NumRows(), err
}

// checkRowGroups refuses, before anything is unpacked, damaged pages and a row group
// whose rows are past the limits on average. It returns the size of the largest column chunk.
func checkRowGroups(name string, f *io.SectionReader, pf *file.Reader) (largest int64, err error) {
	at := place{file: name, row: 1}
	for g := range pf.NumRowGroups() {
		group := pf.MetaData().RowGroup(g)
		rows := max(1, group.NumRows())
		var size, values int64
		for c := range group.NumColumns() {
			chunk, err := group.ColumnChunk(c)
			if err != nil {
				return 0, err
			}
			size, values = size+chunk.TotalUncompressedSize(), values+chunk.NumValues()
			largest = max(largest, min(chunk.TotalUncompressedSize(), maxPageBytes))
			if size/rows > maxRecordBytes {
				return 0, at.errorf("%w", errTooLarge)
			}
			if values/rows > maxValues {
				return 0, at.errorf("%w", errTooMany)
			}
			if err := checkPages(f, chunk); err != nil {
				return 0, err
			}
		}
		at.row += int(group.NumRows())
	}
	return largest, nil
}

// boundedAllocator stops, by a panic that [recovering] catches, a few bytes of
// run lengths from unpacking into all of the machine's memory.
type boundedAllocator struct {
	memory.Allocator
	most int64
}

func (a *boundedAllocator) Allocate(size int) []byte { return a.Allocator.Allocate(a.bounded(size)) }

func (a *boundedAllocator) Reallocate(size int, b []byte) []byte {
	return a.Allocator.Reallocate(a.bounded(size), b)
}

func (a *boundedAllocator) bounded(size int) int {
	if int64(size) > a.most {
		panic(fmt.Sprintf("it unpacks to more than %d MiB at once", a.most>>20))
	}
	return size
}

// recovering turns into an error the panics with which the Parquet library meets
// some damaged files.
func recovering(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if err != nil && !fault.IsInput(err) {
			line, _, _ := strings.Cut(err.Error(), "\n")
			err = errors.New(line)
		}
	}()
	return f()
}

// nextBatch returns at least one row, or an error.
func nextBatch(batches pqarrow.RecordReader) (arrow.RecordBatch, error) {
	batch, err := batches.Read()
	if errors.Is(err, io.EOF) || err == nil && batch.NumRows() == 0 {
		return nil, errors.New("it has fewer rows than its footer says")
	}
	return batch, err
}

// rowBuilder gives one row as JSON would have given it, within the same limits
// and sharing no memory with the batch.
type rowBuilder struct {
	size, values int
	exceeded     error
}

func (r *rowBuilder) fields(batch arrow.RecordBatch, i int) map[string]any {
	fields := make(map[string]any, batch.NumCols())
	for j, column := range batch.Columns() {
		fields[batch.ColumnName(j)] = r.cell(column, i, 2)
	}
	return fields
}

func (r *rowBuilder) cell(a arrow.Array, i, depth int) any {
	r.values++
	if r.values > maxValues {
		r.exceeded = errTooMany
	} else if depth > maxNesting+1 {
		r.exceeded = errTooDeep
	}
	if r.exceeded != nil || a.IsNull(i) || a.DataType().ID() == arrow.NULL {
		return nil
	}
	switch a := a.(type) {
	case array.StringLike:
		return r.text(a.Value(i))
	case interface{ Value(int) []byte }:
		return r.text(string(a.Value(i)))
	case *array.Boolean:
		return a.Value(i)
	case *array.Float32:
		return number(float64(a.Value(i)), 32)
	case *array.Float64:
		return number(a.Value(i), 64)
	case *array.Dictionary:
		return r.cell(a.Dictionary(), a.GetValueIndex(i), depth)
	case array.ListLike:
		start, end := a.ValueOffsets(i)
		if end-start > maxDocuments {
			r.exceeded = errTooLong
		}
		items := []any{}
		for j := start; j < end && r.exceeded == nil; j++ {
			items = append(items, r.cell(a.ListValues(), int(j), depth+1))
		}
		return items
	case *array.Struct:
		fields := make(map[string]any, a.NumField())
		for j, f := range a.DataType().(*arrow.StructType).Fields() {
			fields[f.Name] = r.cell(a.Field(j), i, depth+1)
		}
		return fields
	}
	if arrow.IsInteger(a.DataType().ID()) {
		return json.Number(a.ValueStr(i))
	}
	return a.ValueStr(i)
}

// number writes no exponent, which would make 1234567 into another answer.
func number(x float64, bits int) any {
	if math.IsNaN(x) { // how pandas spells a missing number
		return nil
	}
	text := strconv.FormatFloat(x, 'f', -1, bits)
	if x == math.Trunc(x) && !math.IsInf(x, 0) {
		text += ".0" // as pandas writes it, so that it is still a float for a user's class
	}
	return json.Number(text)
}

// text leaves what is not UTF-8 as bytes, which no reader accepts as text.
func (r *rowBuilder) text(s string) any {
	r.size += len(s)
	if r.size > maxRecordBytes {
		r.exceeded = errTooLarge
		return nil
	} else if !utf8.ValidString(s) {
		return []byte(s)
	}
	return strings.Clone(s)
}

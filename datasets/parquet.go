package datasets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/memroll/memroll/internal/fault"
)

// parquetBatch is small because one row can hold a context of many megabytes.
const parquetBatch = 16

func readParquet(name string, f *os.File, each func(record) error) error {
	var (
		batches pqarrow.RecordReader
		total   int64
	)
	err := guarded(func() error {
		props := parquet.NewReaderProperties(memory.DefaultAllocator)
		props.BufferedStreamEnabled = true // or each column of a row group is read whole
		props.BufferSize = 1 << 16
		// pyarrow puts 1,024 values in a page however long they are, so a page
		// of contexts passes the library's own limits.
		props.MaxCompressedPageSize, props.MaxUncompressedPageSize = math.MaxInt32, math.MaxInt32
		pf, err := file.NewParquetReader(f, file.WithReadProps(props))
		if err != nil {
			return err
		}
		if total = pf.NumRows(); total == 0 {
			return nil
		}
		fr, err := pqarrow.NewFileReader(pf, pqarrow.ArrowReadProperties{BatchSize: parquetBatch}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		batches, err = fr.GetRecordReader(context.Background(), nil, nil)
		return err
	})
	if err != nil {
		return fault.Inputf("%s: the Parquet file is cut short or damaged (%w); copy or download it again", name, err)
	}
	if total == 0 {
		return nil
	}
	defer batches.Release()

	for at := (place{file: name, row: 1}); int64(at.row) <= total; {
		var rows []map[string]any
		if err := guarded(func() (err error) { rows, err = nextRows(batches); return err }); err != nil {
			return at.errorf("the Parquet file is damaged from about this row (%w); copy or download it again", err)
		}
		for _, row := range rows {
			if err := each(record{fields: row, at: at}); err != nil {
				return err
			}
			at.row++
		}
	}
	return nil
}

// guarded turns into an error the panics with which the Parquet library meets
// some damaged files.
func guarded(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
		if err != nil {
			line, _, _ := strings.Cut(err.Error(), "\n")
			err = errors.New(line)
		}
	}()
	return f()
}

// nextRows returns at least one row, or an error.
func nextRows(batches pqarrow.RecordReader) ([]map[string]any, error) {
	batch, err := batches.Read()
	if errors.Is(err, io.EOF) || err == nil && batch.NumRows() == 0 {
		return nil, errors.New("it has fewer rows than its footer says")
	} else if err != nil {
		return nil, err
	}
	rows := make([]map[string]any, batch.NumRows())
	for i := range rows {
		rows[i] = make(map[string]any, batch.NumCols())
		for j, column := range batch.Columns() {
			rows[i][batch.ColumnName(j)] = cell(column, i)
		}
	}
	return rows, nil
}

// cell returns a[i] as JSON would have given it, sharing no memory with a.
func cell(a arrow.Array, i int) any {
	if a.IsNull(i) || a.DataType().ID() == arrow.NULL {
		return nil
	}
	switch a := a.(type) {
	case array.StringLike:
		return textOrBytes(strings.Clone(a.Value(i)))
	case *array.Binary:
		return textOrBytes(string(a.Value(i)))
	case *array.Boolean:
		return a.Value(i)
	case *array.Dictionary:
		return cell(a.Dictionary(), a.GetValueIndex(i))
	case array.ListLike:
		start, end := a.ValueOffsets(i)
		items := []any{}
		for j := start; j < end; j++ {
			items = append(items, cell(a.ListValues(), int(j)))
		}
		return items
	case *array.Struct:
		fields := make(map[string]any, a.NumField())
		for j, f := range a.DataType().(*arrow.StructType).Fields() {
			fields[f.Name] = cell(a.Field(j), i)
		}
		return fields
	}
	s := a.ValueStr(i)
	if id := a.DataType().ID(); arrow.IsInteger(id) || arrow.IsFloating(id) {
		if s == "NaN" { // how pandas spells a missing number
			return nil
		}
		return json.Number(s)
	}
	return s
}

// textOrBytes leaves what is not UTF-8 as bytes, which no reader accepts as text.
func textOrBytes(s string) any {
	if utf8.ValidString(s) {
		return s
	}
	return []byte(s)
}

package audit

import (
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// rowGroupTokens bounds what the writer, and later a reader, holds in memory.
const rowGroupTokens = 8 << 20

// extend adds the batch's number to some rows and, given a tokenizer, the prompt's text.
func (s selection) extend(rec arrow.RecordBatch, rows []selectedRow) arrow.RecordBatch {
	fields, columns := rec.Schema().Fields(), slices.Clone(rec.Columns())
	add := func(name string, b array.Builder) {
		fields, columns = append(fields, arrow.Field{Name: name, Type: b.Type(), Nullable: true}), append(columns, b.NewArray())
	}
	if !rec.Schema().HasField("overflowed") { // a run that an older release began has files with it and without
		overflowed := array.NewBooleanBuilder(memory.DefaultAllocator)
		overflowed.AppendValues(make([]bool, len(rows)), nil)
		add("overflowed", overflowed)
	}
	batch := array.NewInt32Builder(memory.DefaultAllocator)
	batch.AppendValues(slices.Repeat([]int32{int32(s.batch)}, len(rows)), nil)
	add("batch", batch)
	if s.tokenizer != nil {
		prompt := array.NewStringBuilder(memory.DefaultAllocator)
		for _, r := range rows {
			prompt.Append(s.tokenizer.Decode(r.PromptIDs))
		}
		add("prompt", prompt)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, new(rec.Schema().Metadata())), columns, rec.NumRows())
}

// A parquetFile keeps a batch file's metadata. Its writer must be closed.
type parquetFile struct {
	writer *pqarrow.FileWriter
	tokens int // in the current row group
}

func (p *parquetFile) write(w io.Writer, sel selection) error {
	stored, err := sel.file.Record(sel.index)
	for rows := sel.rows; len(rows) > 0 && err == nil; {
		first, n := rows[0].row, 1 // a slice takes neighbouring rows only
		for n < len(rows) && rows[n].row == first+n {
			n++
		}
		err = p.writeRecord(w, sel.extend(stored.NewSlice(int64(first), int64(first+n)), rows[:n]))
		for _, r := range rows[:n] {
			p.tokens += len(r.PromptIDs) + len(r.Completion)
		}
		rows = rows[n:]
	}
	return err
}

func (p *parquetFile) writeRecord(w io.Writer, rec arrow.RecordBatch) (err error) {
	if p.writer == nil {
		// Dictionary codes are bit-packed, which hides repeated prefixes from zstd.
		properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd), parquet.WithDictionaryDefault(false))
		p.writer, err = pqarrow.NewFileWriter(rec.Schema(), w, properties, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
		if err != nil {
			return err
		}
	}
	if p.tokens >= rowGroupTokens {
		p.tokens = 0
		p.writer.NewBufferedRowGroup()
	}
	return p.writer.WriteBuffered(rec)
}

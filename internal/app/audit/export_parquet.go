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

// A parquetSink writes a batch file's columns and metadata, with the batch's
// number and, given a tokenizer, the prompt's text after them.
type parquetSink struct {
	out       io.Writer
	tokenizer Tokenizer
	writer    *pqarrow.FileWriter
	tokens    int
}

func (p *parquetSink) write(sel selection) error {
	stored, err := sel.file.Record(sel.index)
	if err != nil {
		return err
	}
	for rows := sel.rows; len(rows) > 0; {
		n := 1
		for n < len(rows) && rows[n].row == rows[0].row+n {
			n++
		}
		rec := p.extend(stored.NewSlice(int64(rows[0].row), int64(rows[0].row+n)), sel, rows[:n])
		if err := p.writeRecord(rec); err != nil {
			return err
		}
		for _, r := range rows[:n] {
			p.tokens += len(sel.step(r).PromptIDs) + len(sel.step(r).Completion)
		}
		rows = rows[n:]
	}
	return nil
}

func (p *parquetSink) extend(rec arrow.RecordBatch, sel selection, rows []selectedRow) arrow.RecordBatch {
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
	batch.AppendValues(slices.Repeat([]int32{int32(sel.batch)}, len(rows)), nil)
	add("batch", batch)
	if p.tokenizer != nil {
		prompt := array.NewStringBuilder(memory.DefaultAllocator)
		for _, r := range rows {
			prompt.Append(p.tokenizer.Decode(sel.step(r).PromptIDs))
		}
		add("prompt", prompt)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, new(rec.Schema().Metadata())), columns, rec.NumRows())
}

func (p *parquetSink) writeRecord(rec arrow.RecordBatch) (err error) {
	if p.writer == nil {
		// Dictionary codes are bit-packed, which hides repeated prefixes from zstd.
		properties := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd), parquet.WithDictionaryDefault(false))
		p.writer, err = pqarrow.NewFileWriter(rec.Schema(), p.out, properties, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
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

func (p *parquetSink) close() error { return p.writer.Close() }

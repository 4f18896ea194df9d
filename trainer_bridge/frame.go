package trainer_bridge

// An Arrow file is
//
//	magic, schema message | record batch messages | end marker, footer, footer size, magic
//
// and the footer lists where each record batch lies. A record batch message
// does not depend on its position, so it can move between files of one schema
// still compressed. The Arrow library has no call for that, so this file reads
// and writes the footer's list itself and leaves all else to the library.
// The slot numbers are those of Arrow's File.fbs, Schema.fbs and Message.fbs.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"
	"github.com/klauspost/compress/zstd"
)

const (
	footerSchema, footerDictionaries, footerRecordBatches = 1, 2, 3
	schemaFields, schemaMetadata                          = 1, 2
	fieldChildren, fieldMetadata                          = 5, 6
	messageHeader, messageMetadata                        = 2, 4
	batchBuffers, batchCompression                        = 2, 3

	bufferSize  = 16
	blockSize   = 24
	trailerSize = 4 + len("ARROW1")
)

var (
	endMarker = []byte{0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0}
	le        = binary.LittleEndian
)

// A block is where a record batch message lies: its header, then its body.
type block struct{ offset, header, body int64 }

// emptyFrame returns the two ends of a file with no record batches.
func emptyFrame(schema *arrow.Schema) (head, footer []byte, err error) {
	var buf bytes.Buffer
	w, err := ipc.NewFileWriter(&buf, ipc.WithSchema(schema))
	if err != nil {
		return nil, nil, err
	}
	if err := w.Close(); err != nil {
		return nil, nil, err
	}
	file := buf.Bytes()
	end := len(file) - trailerSize
	start := end - int(le.Uint32(file[end:]))
	return file[:start-len(endMarker)], file[start:end], nil
}

// frameTail returns all that follows the last record batch. It appends the
// blocks to an empty file's footer, and points the footer's field at them.
func frameTail(emptyFooter []byte, blocks []block) []byte {
	footer := slices.Clone(emptyFooter)
	field := rootTable(footer).field(footerRecordBatches)
	for (len(footer)+4)%8 != 0 { // blocks are 8-aligned, and their count comes first
		footer = append(footer, 0)
	}
	le.PutUint32(footer[field:], uint32(len(footer))-uint32(field))
	footer = le.AppendUint32(footer, uint32(len(blocks)))
	for _, b := range blocks {
		for _, n := range [...]int64{b.offset, b.header, b.body} {
			footer = le.AppendUint64(footer, uint64(n))
		}
	}
	return slices.Concat(endMarker, footer, le.AppendUint32(nil, uint32(len(footer))), ipc.Magic)
}

// readBlocks returns the footer's list of record batches. Like every use of a
// table, it panics on some damage.
func readBlocks(r io.ReaderAt, size int64) ([]block, error) {
	if size == 0 {
		return nil, errors.New("the file is empty")
	}
	magic, err := readAt(r, 0, min(size, int64(len(ipc.Magic))))
	if err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(ipc.Magic, magic) {
		return nil, errors.New("not a batch file: it does not start as an Arrow IPC file does")
	}
	end := size - int64(trailerSize)
	trailer, err := readAt(r, max(end, 0), min(size, int64(trailerSize)))
	if err != nil {
		return nil, err
	}
	if end < 0 || !bytes.HasSuffix(trailer, ipc.Magic) || int64(le.Uint32(trailer)) > end {
		return nil, errors.New("the file is cut short or damaged: it has no Arrow footer")
	}
	start := end - int64(le.Uint32(trailer))
	data, err := readAt(r, start, end-start)
	if err != nil {
		return nil, err
	}
	footer := rootTable(data)
	if _, n := footer.vector(footerDictionaries, blockSize); n > 0 {
		return nil, errors.New("not a batch file: it has dictionary columns")
	}
	schema := footer.at(footer.field(footerSchema))
	schema.vector(schemaMetadata, 4)
	budget := len(data) / 4
	schema.walkFields(schemaFields, &budget)

	pos, n := footer.vector(footerRecordBatches, blockSize)
	blocks := make([]block, n)
	for i := range blocks {
		raw := data[int(pos)+i*blockSize:]
		b := block{int64(le.Uint64(raw)), int64(le.Uint32(raw[8:])), int64(le.Uint64(raw[16:]))}
		if b.offset < 0 || b.offset > start || b.body < 0 || b.body > start-b.offset-b.header {
			panic("a record batch lies outside the file")
		}
		blocks[i] = b
	}
	return blocks, nil
}

// checkHeader panics if a record batch's header claims more than it holds.
func checkHeader(r io.ReaderAt, b block) error {
	header, err := readAt(r, b.offset, b.header)
	if err != nil {
		return err
	}
	if !bytes.HasPrefix(header, endMarker[:4]) {
		panic("a record batch does not start where the footer says")
	}
	message := rootTable(header[8:])
	message.vector(messageMetadata, 4)
	checkBuffers(message, io.NewSectionReader(r, b.offset+b.header, b.body))
	return nil
}

func readAt(r io.ReaderAt, offset, n int64) ([]byte, error) {
	buf := make([]byte, n)
	_, err := io.ReadFull(io.NewSectionReader(r, offset, n), buf)
	return buf, err
}

type table struct{ flatbuffers.Table }

func rootTable(data []byte) table { return table{flatbuffers.Table{Bytes: data}}.at(0) }

// at follows the offset stored at pos.
func (t table) at(pos flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pos)}}
}

// field returns the position of a slot's value, or 0 if it is absent.
func (t table) field(slot int) flatbuffers.UOffsetT {
	offset := t.Offset(flatbuffers.VOffsetT(4 + 2*slot))
	if offset == 0 {
		return 0
	}
	return t.Pos + flatbuffers.UOffsetT(offset)
}

// vector returns the position and number of a slot's items. The library
// allocates by these counts unchecked, and running out of memory is not a
// panic that can be recovered, so each is looked at here first.
func (t table) vector(slot, itemSize int) (pos flatbuffers.UOffsetT, n int) {
	field := t.field(slot)
	if field == 0 {
		return 0, 0
	}
	pos = t.Indirect(field)
	n = int(t.GetUint32(pos))
	if n > (len(t.Bytes)-int(pos)-4)/itemSize {
		panic("a list is longer than what holds it")
	}
	return pos + 4, n
}

func (t table) walkFields(slot int, budget *int) {
	pos, n := t.vector(slot, 4)
	for i := range n {
		*budget--
		if *budget < 0 {
			panic("the schema contains itself")
		}
		field := t.at(pos + flatbuffers.UOffsetT(4*i))
		field.vector(fieldMetadata, 4)
		field.walkFields(fieldChildren, budget)
	}
}

const (
	// trustedSize is the most that is allocated on a packed buffer's word alone.
	trustedSize = 16 << 20
	// maxWindow is that of zstd's highest level.
	maxWindow = 128 << 20
	lz4Ratio  = 255
)

// checkBuffers panics if a packed buffer claims a large size that its bytes do not
// unpack to. Arrow would allocate all of it first.
func checkBuffers(message table, body *io.SectionReader) {
	batch := message.at(message.field(messageHeader))
	if batch.field(batchCompression) == 0 {
		return
	}
	pos, n := batch.vector(batchBuffers, bufferSize)
	for i := range n {
		raw := batch.Bytes[int(pos)+i*bufferSize:]
		offset, length := int64(le.Uint64(raw)), int64(le.Uint64(raw[8:]))
		if offset < 0 || length < 0 || length > body.Size()-offset {
			panic("a column lies outside its record batch")
		}
		start, err := readAt(body, offset, min(length, 8+zstd.HeaderMaxSize))
		if err != nil || length < 8 || int64(le.Uint64(start)) < 0 {
			continue // empty, stored as it is, or for Arrow to refuse
		}
		claimed := int64(le.Uint64(start))
		var frame zstd.Header
		isZstd := frame.Decode(start[8:]) == nil
		switch {
		case frame.WindowSize > maxWindow, frame.FrameContentSize > uint64(claimed),
			claimed > maxBuffer,
			claimed > trustedSize && !isZstd && claimed > lz4Ratio*length,
			claimed > trustedSize && isZstd && !unpacksTo(io.NewSectionReader(body, offset+8, length-8), claimed):
			panic("a column claims more than it holds")
		}
	}
}

func unpacksTo(packed io.Reader, size int64) bool {
	z, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return false
	}
	defer z.Close()
	_, err = io.CopyN(io.Discard, z, size)
	return err == nil
}

package datasets

// The Parquet library allocates by the counts and sizes that a file claims, and
// running out of memory is no panic that can be recovered. So each claim is first
// held against the bytes that must back it.

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/thrift/lib/go/thrift"
	"github.com/klauspost/compress/zstd"
)

// The numbers of fields in parquet.thrift.
const (
	footerSchema = 2

	elementLength, elementChildren = 2, 5

	pageUnpacked, pagePacked, pageChecksum = 2, 3, 4
	pageData, pageDictionary, pageDataV2   = 5, 7, 8

	// In the three kinds of page, and in version 2 alone.
	valueCount                                 = 1
	definitionBytes, repetitionBytes, isPacked = 5, 6, 7
)

// checkSchema looks at the schema in the footer.
func checkSchema(file *io.SectionReader) error {
	var trailer [8]byte
	_, err := file.ReadAt(trailer[:], file.Size()-8)
	size := int64(binary.LittleEndian.Uint32(trailer[:]))
	if err != nil || string(trailer[4:]) != "PAR1" || size > file.Size()-8 {
		return errors.New("it has no footer")
	}
	footer, _, err := readThrift(io.NewSectionReader(file, file.Size()-8-size, size))
	if err != nil {
		return fmt.Errorf("its footer cannot be read: %w", err)
	}
	elements := footer.structs[footerSchema]
	for _, e := range elements {
		if e.numbers[elementChildren] > int64(len(elements)) || e.numbers[elementLength] > maxFixedBytes {
			return errors.New("its schema claims more than the file holds")
		}
	}
	return nil
}

// checkPages looks at each page of a column's chunk, and unpacks none.
func checkPages(file *io.SectionReader, chunk *metadata.ColumnChunkMetaData) error {
	at := chunk.DataPageOffset()
	if chunk.HasDictionaryPage() && chunk.DictionaryPageOffset() > 0 {
		at = chunk.DictionaryPageOffset()
	}
	for left := chunk.NumValues(); left > 0; {
		if at < 0 || at >= file.Size() {
			return errors.New("a page lies outside the file")
		}
		header, size, err := readThrift(io.NewSectionReader(file, at, file.Size()-at))
		if err != nil {
			return fmt.Errorf("the page at byte %d has no header", at)
		}
		packed := header.numbers[pagePacked]
		if packed < 0 || packed > file.Size()-at-size {
			return fmt.Errorf("the page at byte %d exceeds the file", at)
		}
		values := header.first(pageData).numbers[valueCount] + header.first(pageDataV2).numbers[valueCount]
		if values < 0 || values > left {
			return fmt.Errorf("the page at byte %d has more values than its column", at)
		}
		if err := checkPage(header, io.NewSectionReader(file, at+size, packed), chunk.Compression()); err != nil {
			return fmt.Errorf("the page at byte %d %w", at, err)
		}
		at, left = at+size+packed, left-values
	}
	return nil
}

func checkPage(header thriftStruct, body *io.SectionReader, codec compress.Compression) error {
	unpacked := header.numbers[pageUnpacked]
	if header.first(pageDictionary).numbers[valueCount] > 8*unpacked+1 {
		return errors.New("has more values than bits")
	}
	if want, summed := header.numbers[pageChecksum]; summed {
		sum := crc32.NewIEEE()
		if _, err := io.Copy(sum, body); err != nil || sum.Sum32() != uint32(want) {
			return errors.New("does not match its checksum")
		}
	}
	v2 := header.first(pageDataV2)
	if packed, said := v2.numbers[isPacked]; said && packed == 0 {
		return nil
	}
	// Snappy and zstd allocate by a size of their own.
	start := make([]byte, zstd.HeaderMaxSize)
	n, _ := body.ReadAt(start, v2.numbers[definitionBytes]+v2.numbers[repetitionBytes])
	var claimed uint64
	switch codec {
	case compress.Codecs.Snappy:
		claimed, _ = binary.Uvarint(start[:n])
	case compress.Codecs.Zstd:
		var frame zstd.Header
		_ = frame.Decode(start[:n]) // the library reports a frame that cannot be read
		claimed = frame.FrameContentSize
	}
	if claimed > uint64(unpacked) {
		return fmt.Errorf("claims %d bytes, which exceeds its header's %d", claimed, unpacked)
	}
	return nil
}

// thriftStruct is a struct's numbers, flags and structs, by field. Nothing else is kept.
type thriftStruct struct {
	numbers map[int16]int64
	structs map[int16][]thriftStruct
}

func (s thriftStruct) first(field int16) thriftStruct {
	if len(s.structs[field]) == 0 {
		return thriftStruct{}
	}
	return s.structs[field][0]
}

// readThrift returns the struct that r begins with, and its size in bytes.
func readThrift(r *io.SectionReader) (thriftStruct, int64, error) {
	in := bufio.NewReader(r)
	s, err := decodeThrift(thrift.NewTCompactProtocolConf(&thrift.StreamTransport{Reader: in}, nil), true)
	read, _ := r.Seek(0, io.SeekCurrent)
	return s, read - int64(in.Buffered()), err
}

// decodeThrift keeps the structs within only those at the top.
func decodeThrift(p thrift.TProtocol, top bool) (thriftStruct, error) {
	ctx := context.Background()
	s := thriftStruct{map[int16]int64{}, map[int16][]thriftStruct{}}
	_, err := p.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var field int16
		_, kind, field, err = p.ReadFieldBegin(ctx)
		count := 1
		if top && kind == thrift.LIST && err == nil {
			kind, count, err = p.ReadListBegin(ctx)
		} else if kind == thrift.STOP && err == nil {
			return s, p.ReadStructEnd(ctx)
		}
		for ; count > 0 && err == nil; count-- {
			switch {
			case kind == thrift.I32:
				var n int32
				n, err = p.ReadI32(ctx)
				s.numbers[field] = int64(n)
			case kind == thrift.BOOL:
				var set bool
				set, err = p.ReadBool(ctx)
				s.numbers[field] = 0
				if set {
					s.numbers[field] = 1
				}
			case kind == thrift.STRUCT && top:
				var inner thriftStruct
				inner, err = decodeThrift(p, false)
				s.structs[field] = append(s.structs[field], inner)
			default:
				err = p.Skip(ctx, kind)
			}
		}
	}
	return s, err
}

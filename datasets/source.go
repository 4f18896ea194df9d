package datasets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/transform"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/textfile"
)

// record is one JSON object, or a row of Parquet or CSV. Its values have the types that
// encoding/json gives with UseNumber.
type record struct {
	fields map[string]any
	at     place
	// raw is the record's JSON, or nil for a row of a table. It is valid until
	// the next record is read.
	raw []byte
	// verbatim says that the file holds exactly those bytes at offset.
	verbatim bool
	offset   int64

	notes    *notes // nil if nobody is to be told
	err      error  // the first that a reader of its fields met
	lastTime struct {
		text string
		time time.Time
	}
}

// place is where a record begins. A line alone is not enough in an array,
// which may be on one line.
type place struct {
	file string
	line int // 0 in Parquet
	row  int // from 1; 0 in JSON Lines
}

func (p place) String() string {
	switch {
	case p.line == 0:
		return fmt.Sprintf("%s: row %d", p.file, p.row)
	case p.row == 0:
		return fmt.Sprintf("%s:%d", p.file, p.line)
	}
	return fmt.Sprintf("%s:%d: record %d", p.file, p.line, p.row)
}

// below returns the place that is so many lines further on in the same record.
func (p place) below(lines int) place {
	p.line += lines
	return p
}

func (p place) errorf(format string, args ...any) error {
	return fault.Inputf("%s: %w", p, fmt.Errorf(format, args...))
}

// readRecords calls each for every record of file, whatever its name says
// about its format, and stops at the first error.
func readRecords(file string, each func(record) error) error {
	f, err := os.Open(file)
	if err != nil {
		return cannotRead(file, err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return cannotRead(file, err)
	}
	in, verbatim := buffered(f), info.Mode().IsRegular()
	switch {
	case begins(in, "PAR1") && verbatim:
		return readParquet(file, io.NewSectionReader(f, 0, info.Size()), each)
	case begins(in, "\x1f\x8b"):
		z, err := gzip.NewReader(in)
		if err != nil {
			return cannotRead(file, err)
		}
		in, verbatim = buffered(z), false
	case begins(in, "\x28\xb5\x2f\xfd"), begins(in, "\x50\x2a\x4d\x18"):
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return cannotRead(file, err)
		}
		defer z.Close()
		in, verbatim = buffered(z), false
	}
	for _, other := range otherFormats {
		if begins(in, other.magic) {
			return fault.Inputf("%s: %s", file, other.advice)
		}
	}
	head, _ := in.Peek(512)
	if len(head) == 512 && bytes.HasPrefix(head[257:], []byte("ustar")) && head[99] == 0 {
		return fault.Inputf("%s: this is a tar archive; unpack it and name the file inside", file)
	}
	if textfile.IsUTF16(head) { // other text is left as it is, so that offsets hold
		in, verbatim = buffered(transform.NewReader(in, textfile.NewDecoder())), false
	}
	if header, ok := findCSVHeader(in); ok {
		return readCSV(file, in, header, each)
	}
	s := jsonStream{file: file, line: 1, in: in, verbatim: verbatim}
	return s.read(each)
}

// otherFormats are the files that are often given in place of the data.
var otherFormats = []struct{ magic, advice string }{
	{"PAR1", "Parquet cannot be read from a pipe or through gzip or zstd; unpack it to a file"},
	{"PK\x03\x04", "this is a zip archive; unpack it and name the file inside"},
	{"BZh", "this is compressed with bzip2; unpack it, or use gzip or zstd"},
	{"\xfd7zXZ", "this is compressed with xz; unpack it, or use gzip or zstd"},
	{"\x1f\x8b", "this is compressed twice; unpack it once"},
	{"ARROW1", "this is an Arrow file; save the data as Parquet or JSON Lines"},
	{"\xff\xff\xff\xff", "this is an Arrow stream, as save_to_disk writes; use to_parquet or to_json"},
	{"version https://git-lfs", "this is a Git LFS pointer, not the data; fetch it with git lfs pull"},
	{"<", "this is a web page or XML, not the data; download the raw file"},
}

// buffered keeps the first error of r, which a bufio.Reader reports only once
// and Peek would otherwise swallow.
func buffered(r io.Reader) *bufio.Reader { return bufio.NewReaderSize(&stickyReader{r: r}, 1<<16) }

type stickyReader struct {
	r   io.Reader
	err error
}

func (s *stickyReader) Read(p []byte) (n int, err error) {
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}

func begins(in *bufio.Reader, magic string) bool {
	head, _ := in.Peek(len(magic))
	return bytes.Equal(head, []byte(magic))
}

func cannotRead(file string, err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		err = pe.Err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Inputf("%s: the compressed file is cut short; copy or download it again", file)
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fault.Inputf("%s: unpacking it needs a window of more than %d MiB; unpack it with zstd --long=31 -d", file, maxWindow>>20)
	}
	return fault.Inputf("cannot read %s: %w", file, err)
}

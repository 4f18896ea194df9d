package datasets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/memroll/memroll/internal/fault"
)

// The limits on input, each far above real data.
const (
	maxRecordBytes = 128 << 20
	maxNesting     = 64
	maxDocuments   = 1_000_000
	maxQuestions   = 100_000
)

// record is one JSON object, or a row of Parquet or CSV. Its values have the types that
// encoding/json gives with UseNumber.
type record struct {
	fields map[string]any
	at     place
	// raw is the record's JSON if the file holds exactly these bytes at
	// offset, and nil otherwise. It is valid until the next record is read.
	raw    []byte
	offset int64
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

func (p place) errorf(format string, args ...any) error {
	return fault.Inputf("%s: %w", p, fmt.Errorf(format, args...))
}

// shardNumber matches what differs between shards' names: counters and hashes.
var shardNumber = regexp.MustCompile(`[0-9a-f]{8,}|[0-9]+`)

// findFiles returns the files that path stands for, in order of name.
func findFiles(path string) ([]string, error) {
	if path == "" {
		return nil, fault.Inputf("no task file was named")
	}
	info, err := os.Stat(path)
	if err != nil {
		if matches, _ := filepath.Glob(path); len(matches) > 0 {
			return matches, nil
		}
		return nil, cannotRead(path, err)
	}
	if !info.IsDir() {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	var files, series []string
	for _, e := range entries {
		name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(e.Name()), ".gz"), ".zst")
		isData := slices.Contains([]string{".json", ".jsonl", ".ndjson", ".parquet"}, filepath.Ext(name))
		if !isData || e.IsDir() || name[0] == '.' || name[0] == '_' {
			continue
		}
		files = append(files, filepath.Join(path, e.Name()))
		series = append(series, shardNumber.ReplaceAllString(strings.TrimSuffix(name, filepath.Ext(name)), ""))
	}
	if len(files) == 0 {
		return nil, fault.Inputf("%s: the folder has no JSON, JSON Lines or Parquet files", path)
	}
	// Joining train-00000 to validation-00000 would put held-out questions
	// into training.
	if i := slices.IndexFunc(series, func(s string) bool { return s != series[0] }); i >= 0 {
		return nil, fault.Inputf("%s: %s and %s do not look like shards of one split; name a file, or a quoted glob",
			path, filepath.Base(files[0]), filepath.Base(files[i]))
	}
	return files, nil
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
		return readParquet(file, f, each)
	case begins(in, "\x1f\x8b"):
		z, err := gzip.NewReader(in)
		if err != nil {
			return cannotRead(file, err)
		}
		in, verbatim = buffered(z), false
	case begins(in, "\x28\xb5\x2f\xfd"), begins(in, "\x50\x2a\x4d\x18"):
		z, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1))
		if err != nil {
			return cannotRead(file, err)
		}
		defer z.Close()
		in, verbatim = buffered(z), false
	}
	s := jsonStream{file: file, line: 1}
	switch {
	case begins(in, "PAR1"):
		return fault.Inputf("%s: Parquet cannot be read from a pipe or through gzip or zstd; unpack it to a file", file)
	case begins(in, "PK\x03\x04"):
		return fault.Inputf("%s: this is a zip archive; unpack it and name the file inside", file)
	case begins(in, "version https://git-lfs"):
		return fault.Inputf("%s: this is a Git LFS pointer, not the data; fetch it with git lfs pull", file)
	case begins(in, "\xff\xfe"), begins(in, "\xfe\xff"):
		in, verbatim = buffered(transform.NewReader(in, unicode.BOMOverride(transform.Nop))), false
	}
	if header, ok := findCSVHeader(in); ok {
		return readCSV(file, in, header, each)
	}
	s.in, s.verbatim = in, verbatim
	return s.read(each)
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
	return fault.Inputf("cannot read %s: %w", file, err)
}

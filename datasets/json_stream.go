package datasets

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/textfile"
)

const byteOrderMark = "\ufeff"

// jsonStream cuts an array of objects, or a sequence of them, into records. It
// only finds where each ends, so that lines can be counted and limits kept
// before it is parsed.
type jsonStream struct {
	file     string
	in       *bufio.Reader
	verbatim bool // in gives the file's own bytes
	line     int
	offset   int64
	raw      []byte
	err      error // why the input ended early, if it did
}

func (s *jsonStream) read(each func(record) error) error {
	if !s.next() {
		return cmp.Or(s.err, fault.Inputf("%s: the file is empty", s.file))
	}
	if s.take("[") {
		return s.array(each)
	}
	for s.next() {
		if err := s.record(0, each); err != nil {
			return err
		}
	}
	return s.err
}

func (s *jsonStream) array(each func(record) error) error {
	for row := 1; s.next() && !begins(s.in, "]"); row++ {
		if err := s.record(row, each); err != nil {
			return err
		}
		if s.next() && !begins(s.in, "]") && !s.take(",") {
			return s.unexpected(s.here(), fmt.Sprint("where a comma should follow record ", row))
		}
	}
	if !s.take("]") {
		return cmp.Or(s.err, s.here().errorf("the file ends before its array does, so it is cut short; copy or download it again"))
	}
	if s.next() {
		return s.unexpected(s.here(), "after the end of the array; a file holds one array, or one object a line")
	}
	return s.err
}

// record reads the object that begins at the next byte.
func (s *jsonStream) record(row int, each func(record) error) error {
	r := record{at: place{s.file, s.line, row}, offset: s.offset}
	if !begins(s.in, "{") {
		return s.unexpected(r.at, "where a JSON object should begin; give JSON, JSON Lines or Parquet")
	}
	if err := s.scan(r.at); err != nil {
		return err
	}
	fields, err := parseRecord(s.raw, r.at)
	// In a file that is cut short, that is the cause of a broken last character.
	if at, notText := textfile.Check(s.raw); notText != nil && (err == nil || at < len(s.raw)-3) {
		return r.at.below(bytes.Count(s.raw[:at], []byte("\n"))).errorf("%w", notText)
	}
	if err != nil {
		return err
	}
	r.fields, r.raw, r.verbatim = fields, s.raw, s.verbatim
	s.line += bytes.Count(s.raw, []byte("\n"))
	return each(r)
}

// scan copies one object to s.raw, or as much as there is of it.
func (s *jsonStream) scan(at place) error {
	s.raw = s.raw[:0]
	for e := new(extent); !e.done && s.fill(); {
		buf, _ := s.in.Peek(s.in.Buffered())
		n, err := e.advance(buf)
		if err != nil {
			return at.errorf("%w", err)
		}
		if cap(s.raw)-len(s.raw) < n { // append would grow by quarters, and leave more garbage
			s.raw = append(make([]byte, 0, min(2*(len(s.raw)+n), maxRecordBytes)), s.raw...)
		}
		s.raw = append(s.raw, buf[:n]...)
		s.skip(n)
	}
	return s.err
}

// fill reports whether there is more to read, and buffers some of it.
func (s *jsonStream) fill() bool {
	_, err := s.in.Peek(1)
	if err != nil && !errors.Is(err, io.EOF) {
		s.err = cannotRead(s.file, err)
	}
	return err == nil && s.err == nil
}

// next passes white space and byte-order marks, which joining files leaves
// between records too, and reports whether anything follows.
func (s *jsonStream) next() bool {
	for from, start := s.here(), s.offset; s.fill(); {
		buf, _ := s.in.Peek(s.in.Buffered())
		gap := len(buf) - len(bytes.TrimLeft(buf, " \t\r\n"))
		s.line += bytes.Count(buf[:gap], []byte("\n"))
		s.skip(gap)
		if s.offset-start > maxGapBytes {
			s.err = from.errorf("more than %d MiB of white space follows", maxGapBytes>>20)
		} else if gap < len(buf) && !s.take(byteOrderMark) {
			return true
		}
	}
	return false
}

// take passes mark if it comes next.
func (s *jsonStream) take(mark string) bool {
	found := begins(s.in, mark)
	if found {
		s.skip(len(mark))
	}
	return found
}

func (s *jsonStream) skip(n int) {
	_, _ = s.in.Discard(n) // they are buffered
	s.offset += int64(n)
}

func (s *jsonStream) here() place { return place{file: s.file, line: s.line} }

// unexpected is the error for the bytes that come next. If they are not text, that is its cause.
func (s *jsonStream) unexpected(at place, where string) error {
	next, _ := s.in.Peek(20)
	if offset, err := textfile.Check(next); err != nil && offset < utf8.UTFMax {
		return at.errorf("%w", err)
	}
	line, _, _ := strings.Cut(string(next), "\n")
	return at.errorf("found %s %s", quote(strings.TrimSpace(line)), where)
}

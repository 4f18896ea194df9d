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
}

func (s *jsonStream) read(each func(record) error) error {
	c, err := s.peek()
	switch {
	case errors.Is(err, io.EOF):
		return fault.Inputf("%s: the file is empty", s.file)
	case err != nil:
		return err
	case c == '[':
		return s.array(each)
	}
	for {
		if err := s.record(0, each); err != nil {
			return err
		}
		if _, err := s.peek(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (s *jsonStream) array(each func(record) error) error {
	s.skip(1)
	for row, wantComma := 1, false; ; {
		c, err := s.peek()
		switch {
		case errors.Is(err, io.EOF):
			return s.here().errorf("the file ends before its array does, so it is cut short; copy or download it again")
		case err != nil:
			return err
		case c == ']':
			s.skip(1)
			_, err := s.peek()
			if errors.Is(err, io.EOF) {
				return nil
			}
			return cmp.Or(err, s.unexpected(s.here(), "after the end of the array; a file holds one array, or one object a line"))
		case wantComma && c != ',':
			return s.unexpected(s.here(), fmt.Sprint("where a comma should follow record ", row-1))
		case wantComma:
			s.skip(1)
		default:
			if err := s.record(row, each); err != nil {
				return err
			}
			row++
		}
		wantComma = !wantComma
	}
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
	r.fields = fields
	if s.verbatim {
		r.raw = s.raw
	}
	s.line += bytes.Count(s.raw, []byte("\n"))
	return each(r)
}

// scan copies one object to s.raw, or as much as there is of it.
func (s *jsonStream) scan(at place) error {
	s.raw = s.raw[:0]
	for e := new(extent); !e.done; {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cannotRead(s.file, err)
		}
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
	return nil
}

// peek returns the next byte after white space and byte-order marks, which
// joining files leaves between records too.
func (s *jsonStream) peek() (byte, error) {
	for from, start := s.here(), s.offset; ; {
		if s.offset-start > maxGapBytes {
			return 0, from.errorf("more than %d MiB of white space follows", maxGapBytes>>20)
		}
		next, err := s.in.Peek(1)
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, cannotRead(s.file, err)
		}
		switch c := next[0]; {
		case c == '\n':
			s.line++
			s.skip(1)
		case c == ' ' || c == '\t' || c == '\r':
			s.skip(1)
		case c == byteOrderMark[0] && begins(s.in, byteOrderMark):
			s.skip(len(byteOrderMark))
		default:
			return c, nil
		}
	}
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

package datasets

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/fault"
)

const byteOrderMark = "\ufeff"

// jsonStream cuts an array of objects, or a sequence of them, into records. It
// only finds where each ends, so that lines can be counted and limits kept
// before encoding/json parses it.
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
			if _, err = s.peek(); err == nil {
				return s.here().errorf("found %s after the end of the array; a file holds one array, or one object a line", s.upcoming())
			} else if errors.Is(err, io.EOF) {
				return nil
			}
			return err
		case wantComma && c != ',':
			return s.here().errorf("found %s where a comma should follow record %d", s.upcoming(), row-1)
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
		return r.at.errorf("found %s where a JSON object should begin; give JSON, JSON Lines or Parquet", s.upcoming())
	}
	if err := s.scan(r.at); err != nil {
		return err
	}
	err := decode(s.raw, &r.fields)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		at := lineOf(r.at, s.raw, int(syntax.Offset)-1)
		if at.line != r.at.line {
			return at.errorf("broken JSON in the record that begins on line %d: %w", r.at.line, err)
		}
		return at.errorf("broken JSON: %w", err)
	} else if err != nil {
		return r.at.errorf("the file ends inside this record, so it is cut short; copy or download it again")
	}
	// encoding/json would replace the bad bytes without a word.
	if !utf8.Valid(s.raw) {
		return lineOf(r.at, s.raw, firstInvalid(s.raw)).errorf("the text is not UTF-8; save the file as UTF-8")
	}
	if s.verbatim {
		r.raw = s.raw
	}
	s.line += bytes.Count(s.raw, []byte("\n"))
	return each(r)
}

// scan copies one object to s.raw. It stops early where the object cannot be
// whole, and leaves the complaint to the parser.
func (s *jsonStream) scan(at place) error {
	s.raw = s.raw[:0]
	var (
		depth             int
		inString, escaped bool
		last              byte // the last mark outside strings
	)
	for done := false; !done; {
		if _, err := s.in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return cannotRead(s.file, err)
		}
		buf, _ := s.in.Peek(s.in.Buffered())
		n := 0
		for ; n < len(buf) && !done; n++ {
			switch c := buf[n]; {
			case escaped:
				escaped = false
			case inString:
				escaped, inString, done = c == '\\', c != '"', c == '\n'
			case c > ' ':
				switch c {
				case '"':
					inString = true
				case '{', '[':
					// An object after a value is the next line's record.
					done = depth > 0 && last != ':' && last != ',' && last != '['
					if depth++; depth > maxNesting {
						return at.errorf("the record is nested more than %d deep", maxNesting)
					}
				case '}', ']':
					depth--
					done = depth == 0
				}
				last = c
			}
		}
		if len(s.raw)+n > maxRecordBytes {
			return at.errorf("the record is larger than %d MiB", maxRecordBytes>>20)
		}
		s.raw = append(s.raw, buf[:n]...)
		s.skip(n)
	}
	return nil
}

// peek returns the next byte after white space and byte-order marks, which
// joining files leaves between records too.
func (s *jsonStream) peek() (byte, error) {
	for {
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

func (s *jsonStream) upcoming() string {
	next, _ := s.in.Peek(20)
	line, _, _ := strings.Cut(string(next), "\n")
	return quote(strings.TrimSpace(line))
}

func decode(raw []byte, into any) error {
	d := json.NewDecoder(bytes.NewReader(raw))
	d.UseNumber()
	return d.Decode(into)
}

// lineOf returns the place of raw[i], given that of raw[0].
func lineOf(start place, raw []byte, i int) place {
	start.line += bytes.Count(raw[:max(0, min(i, len(raw)))], []byte("\n"))
	return start
}

func firstInvalid(b []byte) (i int) {
	for i < len(b) {
		r, size := utf8.DecodeRune(b[i:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		i += size
	}
	return i
}

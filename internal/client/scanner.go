package client

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// maxDepth bounds the recursion of skip.
const maxDepth = 200

// A scanner reads JSON in one pass without reflection, for replies that are
// mostly long arrays. It accepts only valid JSON, and a fuzz test holds it to
// encoding/json. The first error sticks, and moves the position to the end, so
// every loop stops.
type scanner struct {
	data  []byte
	pos   int
	depth int
	err   error
}

func (s *scanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("expected %s at byte %d of %d", want, s.pos, len(s.data))
	}
	s.pos = len(s.data)
}

// end returns the first error, or one for anything after the value.
func (s *scanner) end() error {
	if s.peek(); s.pos < len(s.data) {
		s.fail("the end")
	}
	return s.err
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

// literal takes value, which must be valid JSON, if it comes next.
func (s *scanner) literal(value []byte) bool {
	if s.peek(); !bytes.HasPrefix(s.data[s.pos:], value) {
		return false
	}
	s.pos += len(value)
	return true
}

func (s *scanner) null() bool { return s.peek() == 'n' && s.literal([]byte("null")) }

// object calls member at each value, which it must consume. Null has none.
func (s *scanner) object(member func(key []byte)) {
	s.sequence('{', '}', func() {
		key := s.textBytes()
		if !s.take(':') {
			s.fail("a colon")
		}
		member(key)
	})
}

// field reads an object and calls value at the member of that name.
func (s *scanner) field(name string, value func()) {
	s.object(func(key []byte) {
		if string(key) == name {
			value()
		} else {
			s.skip()
		}
	})
}

// array calls element at each value, which it must consume. Null has none.
func (s *scanner) array(element func()) { s.sequence('[', ']', element) }

func (s *scanner) sequence(open, shut byte, element func()) {
	if s.null() {
		return
	}
	if !s.take(open) {
		s.fail(strconv.QuoteRune(rune(open)))
		return
	}
	if s.take(shut) {
		return
	}
	if s.depth++; s.depth > maxDepth {
		s.fail("less nesting")
		return
	}
	for element(); s.take(','); {
		element()
	}
	s.depth--
	if !s.take(shut) {
		s.fail(strconv.QuoteRune(rune(shut)))
	}
}

func (s *scanner) skip() {
	switch s.peek() {
	case '{':
		s.sequence('{', '}', s.skipMember)
	case '[':
		s.array(s.skip)
	case '"':
		s.quoted()
	case 'n', 't', 'f':
		if !s.null() && !s.literal([]byte("true")) && !s.literal([]byte("false")) {
			s.fail("a value")
		}
	default:
		s.number()
	}
}

func (s *scanner) skipMember() {
	if s.quoted(); !s.take(':') {
		s.fail("a colon")
	}
	s.skip()
}

// quoted returns the next string as written, with its quotes.
func (s *scanner) quoted() (raw []byte, escaped bool) {
	if s.peek() != '"' {
		s.fail("a string")
		return nil, false
	}
	data, start := s.data, s.pos
	for i := start + 1; i < len(data) && data[i] >= ' '; i++ {
		switch data[i] {
		case '"':
			s.pos = i + 1
			return data[start:s.pos], escaped
		case '\\':
			n := escapeLength(data[i+1:])
			if n == 0 {
				s.fail("a valid escape")
				return nil, false
			}
			i, escaped = i+n, true
		}
	}
	s.fail("the end of a string")
	return nil, false
}

// escapeLength returns how many bytes belong to the backslash before rest, or 0.
func escapeLength(rest []byte) int {
	if len(rest) > 0 && bytes.IndexByte([]byte(`"\/bfnrt`), rest[0]) >= 0 {
		return 1
	}
	if len(rest) > 4 && rest[0] == 'u' {
		if _, err := strconv.ParseUint(string(rest[1:5]), 16, 16); err == nil {
			return 5
		}
	}
	return 0
}

// textBytes returns the value of the next string, which may share data's memory.
func (s *scanner) textBytes() []byte {
	raw, escaped := s.quoted()
	if raw == nil {
		return nil
	}
	if !escaped && utf8.Valid(raw) {
		return raw[1 : len(raw)-1]
	}
	var text string
	_ = json.Unmarshal(raw, &text) // quoted has checked it
	return []byte(text)
}

// text returns the next string, or "" for null.
func (s *scanner) text() string {
	if s.null() {
		return ""
	}
	return string(s.textBytes())
}

// number returns the next number as written.
func (s *scanner) number() []byte {
	s.peek()
	data, start, i := s.data, s.pos, s.pos
	is := func(a, b byte) bool {
		if i < len(data) && (data[i] == a || data[i] == b) {
			i++
			return true
		}
		return false
	}
	digits := func() bool {
		from := i
		for i < len(data) && data[i]-'0' <= 9 {
			i++
		}
		return i > from
	}
	is('-', '-')
	ok := is('0', '0') || digits()
	if ok && is('.', '.') {
		ok = digits()
	}
	if ok && is('e', 'E') {
		is('+', '-')
		ok = digits()
	}
	if !ok {
		s.fail("a number")
		return nil
	}
	s.pos = i
	return data[start:i]
}

func (s *scanner) int32() int32 {
	n, err := strconv.ParseInt(string(s.number()), 10, 32)
	if err != nil {
		s.fail("a 32-bit integer")
	}
	return int32(n)
}

// int32s returns the next array, or nil for null.
func (s *scanner) int32s() []int32 {
	if s.null() {
		return nil
	}
	values := make([]int32, 0, s.countAhead())
	s.array(func() { values = append(values, s.int32()) })
	return values
}

// float32s returns the next array, or nil for null. A null element becomes NaN.
func (s *scanner) float32s() []float32 {
	if s.null() {
		return nil
	}
	values := make([]float32, 0, s.countAhead())
	s.array(func() {
		if s.null() {
			values = append(values, float32(math.NaN()))
			return
		}
		value, err := strconv.ParseFloat(string(s.number()), 32)
		if err != nil {
			s.fail("a 32-bit float")
		}
		values = append(values, float32(value))
	})
	return values
}

// countAhead returns the length of the flat array that comes next, so that a
// slice that is kept for a whole batch has no spare capacity.
func (s *scanner) countAhead() int {
	array, _, _ := bytes.Cut(s.data[s.pos:], []byte("]"))
	return bytes.Count(array, []byte(",")) + 1
}

package client

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxDepth bounds the nesting of a reply.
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

// skip passes over a value. Most of a reply is skipped, so this is one loop.
func (s *scanner) skip() {
	var room [16]byte
	open := room[:0] // the bracket that will shut each container entered
	for s.err == nil {
		switch c := s.peek(); c {
		case '"':
			s.quoted()
		case '{', '[':
			s.pos++
			if shut := c + 2; !s.take(shut) { // in ASCII, for both kinds
				if open = append(open, shut); s.depth+len(open) > maxDepth {
					s.fail("less nesting")
				} else if shut == '}' {
					s.skipKey()
				}
				continue
			}
		case 'n', 't', 'f':
			if !s.null() && !s.literal([]byte("true")) && !s.literal([]byte("false")) {
				s.fail("a value")
			}
		default:
			s.number()
		}
		for ; len(open) > 0 && !s.take(','); open = open[:len(open)-1] {
			if shut := open[len(open)-1]; !s.take(shut) {
				s.fail(strconv.QuoteRune(rune(shut)))
			}
		}
		if len(open) == 0 {
			return
		} else if open[len(open)-1] == '}' {
			s.skipKey()
		}
	}
}

func (s *scanner) skipKey() {
	if s.quoted(); !s.take(':') {
		s.fail("a colon")
	}
}

// quoted returns the next string as written, with its quotes.
func (s *scanner) quoted() (raw []byte, escaped bool) {
	if s.peek() != '"' {
		s.fail("a string")
		return nil, false
	}
	data, start := s.data, s.pos
	for i := plainEnd(data, start+1); i < len(data) && data[i] >= ' '; {
		if data[i] == '"' {
			s.pos = i + 1
			return data[start:s.pos], escaped
		}
		n := escapeLength(data[i+1:])
		if n == 0 {
			s.fail("a valid escape")
			return nil, false
		}
		i, escaped = plainEnd(data, i+1+n), true
	}
	s.fail("the end of a string")
	return nil, false
}

// plainEnd returns the place of the first quote, backslash or control character from data[i] on.
func plainEnd(data []byte, i int) int {
	for ; i+8 <= len(data); i += 8 {
		// A subtraction first borrows at the first such byte.
		w := binary.LittleEndian.Uint64(data[i:])
		if found := ((w ^ '"'*ones - ones) | (w ^ '\\'*ones - ones) | (w - ' '*ones)) &^ w & highs; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

const shortEscapes = `"\/bfnrt`

// escapeLength returns how many bytes belong to the backslash before rest, or 0.
func escapeLength(rest []byte) int {
	if len(rest) > 0 && strings.IndexByte(shortEscapes, rest[0]) >= 0 {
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
	if bytes.Contains(raw, []byte(`\ud`)) || bytes.Contains(raw, []byte(`\uD`)) || !utf8.Valid(raw) { // surrogates
		var text string
		_ = json.Unmarshal(raw, &text) // quoted has checked it
		return []byte(text)
	}
	text := make([]byte, 0, len(raw))
	for raw = raw[1 : len(raw)-1]; ; {
		plain, rest, found := bytes.Cut(raw, []byte(`\`))
		if text = append(text, plain...); !found {
			return text
		}
		if rest[0] == 'u' {
			char, _ := strconv.ParseUint(string(rest[1:5]), 16, 16)
			text, raw = utf8.AppendRune(text, rune(char)), rest[5:]
			continue
		}
		text, raw = append(text, "\"\\/\b\f\n\r\t"[strings.IndexByte(shortEscapes, rest[0])]), rest[1:]
	}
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
	start, end := s.pos, numberEnd(s.data, s.pos)
	if end < 0 {
		s.fail("a number")
		return nil
	}
	s.pos = end
	return s.data[start:end]
}

func (s *scanner) int32() int32 {
	n, ok := parseInt32(s.number())
	if !ok {
		s.fail("a 32-bit integer")
	}
	return n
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
		value, ok := parseFloat32(s.number())
		if !ok {
			s.fail("a 32-bit float")
		}
		values = append(values, value)
	})
	return values
}

// countAhead returns the length of the flat array that comes next, so that a
// slice that is kept for a whole batch has no spare capacity.
func (s *scanner) countAhead() int {
	array, _, _ := bytes.Cut(s.data[s.pos:], []byte("]"))
	return bytes.Count(array, []byte(",")) + 1
}

package tokenizer

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// maxID bounds the tables that are indexed by id.
const maxID = 1 << 24

// A specReader reads the vocabulary and the merges, which are nearly all of a
// tokenizer.json and on which encoding/json would spend most of a run's
// start-up. After its first failure it reads nothing more.
type specReader struct {
	text   string
	at     int
	failed bool
}

// readTables fills s.vocab and s.merges, and returns the file with null in
// their place, for encoding/json to read and check.
func (r *specReader) readTables(s *spec) (rest []byte) {
	copied := 0
	r.object(func(key string) {
		if key != "model" || r.peek() != '{' {
			r.skipValue()
			return
		}
		r.object(func(key string) {
			first := r.peek()
			start := r.at
			switch {
			case key == "vocab" && first == '{':
				// Each entry has a colon, and those in later tokens are few.
				s.vocab = slices.Grow(s.vocab, min(strings.Count(r.text[start:], ":"), 1<<20))
				r.object(func(token string) { s.vocab = append(s.vocab, vocabEntry{token, r.id()}) })
			case key == "merges" && first == '[':
				s.merges = make([][2]string, 0, len(s.vocab))
				r.list('[', ']', func() { s.merges = r.merge(s.merges) })
			default:
				r.skipValue()
				return
			}
			rest = append(append(rest, r.text[copied:start]...), "null"...)
			copied = r.at
		})
	})
	return append(rest, r.text[copied:]...)
}

// merge reads either ["a", "b"] or the older "a b".
func (r *specReader) merge(merges [][2]string) [][2]string {
	if r.take('[') {
		left := r.str()
		r.expect(',')
		right := r.str()
		r.expect(']')
		return append(merges, [2]string{left, right})
	}
	line := r.str()
	if strings.HasPrefix(line, "#version") {
		return merges
	}
	left, right, ok := strings.Cut(line, " ")
	r.failed = r.failed || !ok || strings.Contains(right, " ")
	return append(merges, [2]string{left, right})
}

// peek skips whitespace and returns the next byte, or 0.
func (r *specReader) peek() byte {
	for ; !r.failed && r.at < len(r.text); r.at++ {
		if b := r.text[r.at]; b != ' ' && b != '\n' && b != '\r' && b != '\t' {
			return b
		}
	}
	return 0
}

func (r *specReader) take(b byte) bool {
	if r.peek() != b {
		return false
	}
	r.at++
	return true
}

func (r *specReader) expect(b byte) { r.failed = !r.take(b) }

func (r *specReader) list(opener, closer byte, item func()) {
	if r.expect(opener); r.failed || r.take(closer) {
		return
	}
	for item(); r.take(','); {
		item()
	}
	r.expect(closer)
}

func (r *specReader) object(value func(key string)) {
	r.list('{', '}', func() {
		key := r.str()
		r.expect(':')
		value(key)
	})
}

func (r *specReader) str() string {
	r.expect('"')
	escaped := false
	for i := r.at; !r.failed && i < len(r.text) && r.text[i] >= ' '; i++ {
		switch r.text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			quoted := r.text[r.at-1 : i+1]
			r.at = i + 1
			if !escaped {
				return quoted[1 : len(quoted)-1]
			}
			var s string
			r.failed = json.Unmarshal([]byte(quoted), &s) != nil
			return s
		}
	}
	r.failed = true
	return ""
}

func (r *specReader) id() int32 {
	r.peek()
	start := r.at
	for r.at < len(r.text) && '0' <= r.text[r.at] && r.text[r.at] <= '9' {
		r.at++
	}
	id, err := strconv.Atoi(r.text[start:r.at])
	r.failed = r.failed || err != nil || id >= maxID
	return int32(id)
}

func (r *specReader) skipValue() {
	if r.failed {
		return
	}
	d := json.NewDecoder(strings.NewReader(r.text[r.at:]))
	r.failed = d.Decode(new(json.RawMessage)) != nil
	r.at += int(d.InputOffset())
}

package datasets

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// parser gives JSON the values that encoding/json gives it with UseNumber, in
// one pass where that makes three. It differs in two ways: a key that comes
// twice is refused, where the first value would be lost unseen; and NaN, which
// is how Python writes a table's missing cell, is null.
//
// Its input has passed [checkLimits]. No value shares memory with the input.
type parser struct {
	raw   []byte
	at    int
	err   error
	keys  map[string]string // which repeat, and so are allocated once
	items []any             // of the lists that are open
}

// parseError is a fault at an offset in the input.
type parseError struct {
	offset int
	error
}

// parse returns raw's one value. The error is io.ErrUnexpectedEOF or a [parseError].
func parse(raw []byte) (any, error) {
	p := parser{raw: raw, keys: map[string]string{}}
	v := p.value()
	if p.peek(); p.at < len(raw) {
		p.fail("after the value")
	}
	return v, p.err
}

func (p *parser) fail(where string) {
	switch r, _ := utf8.DecodeRune(p.raw[p.at:]); {
	case p.err != nil:
	case p.at == len(p.raw):
		p.err = io.ErrUnexpectedEOF
	default:
		p.err = parseError{p.at, fmt.Errorf("invalid character %q %s", r, where)}
	}
}

// peek passes white space and returns the next byte, or 0 at the end or after a fault.
func (p *parser) peek() byte {
	for ; p.err == nil && p.at < len(p.raw); p.at++ {
		if c := p.raw[p.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

// more reports whether another item follows, and otherwise passes the closer.
func (p *parser) more(closer byte) bool {
	if p.take(',') {
		return true
	} else if !p.take(closer) {
		p.fail(fmt.Sprintf("where a comma or %c should be", closer))
	}
	return false
}

func (p *parser) value() any {
	switch {
	case p.take('"'):
		return string(p.text())
	case p.take('{'):
		return p.object()
	case !p.take('['):
		return p.word()
	}
	first := len(p.items)
	for more := !p.take(']'); more; more = p.more(']') {
		item := p.value()
		p.items = append(p.items, item)
	}
	list := append([]any{}, p.items[first:]...)
	p.items = p.items[:first]
	return list
}

func (p *parser) object() map[string]any {
	object := map[string]any{}
	for more := !p.take('}'); more; more = p.more('}') {
		if !p.take('"') {
			p.fail("where a key in double quotes should be")
			break
		}
		start, name := p.at, p.text()
		key, known := p.keys[string(name)]
		if !known {
			if key = string(name); len(p.keys) < 256 {
				p.keys[key] = key
			}
		}
		if !p.take(':') {
			p.fail("where a colon should be")
		}
		before := len(object)
		if object[key] = p.value(); len(object) == before && p.err == nil {
			p.err = parseError{start, fmt.Errorf("the key %s comes twice in one object; remove one", quote(key))}
		}
	}
	return object
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

func (p *parser) word() any {
	word := p.raw[p.at:]
	if end := bytes.IndexAny(word, ",]} \t\r\n"); end >= 0 {
		word = word[:end]
	}
	var v any
	switch string(word) {
	case "null", "NaN":
	case "true", "false":
		v = word[0] == 't'
	default:
		if v = json.Number(word); !jsonNumber.Match(word) {
			if p.at+len(word) == len(p.raw) {
				p.at = len(p.raw) // it may only be cut short
			}
			p.fail("where a value should begin")
			return nil
		}
	}
	p.at += len(word)
	return v
}

// special marks the bytes that end a run of plain text in a string.
var special = func() (is [256]bool) {
	for c := range is {
		is[c] = c < ' ' || c == '"' || c == '\\'
	}
	return is
}()

// text reads a string from after its opening quote. The result may be part of the input.
func (p *parser) text() []byte {
	var unescaped []byte
	for p.err == nil {
		rest, n := p.raw[p.at:], 0
		for n < len(rest) && !special[rest[n]] {
			n++
		}
		p.at += n
		switch {
		case n == len(rest) || rest[n] < ' ':
			p.fail("in string")
		case rest[n] == '\\':
			if unescaped == nil {
				unescaped = make([]byte, 0, bytes.IndexByte(rest, '"')+1)
			}
			unescaped = utf8.AppendRune(append(unescaped, rest[:n]...), p.escape())
		case unescaped == nil:
			p.at++
			return rest[:n]
		default:
			p.at++
			return append(unescaped, rest[:n]...)
		}
	}
	return nil
}

// escape reads from a backslash. Half of a surrogate pair is written as U+FFFD.
func (p *parser) escape() rune {
	if r, ok := p.unit(); ok {
		if p.at += 6; utf16.IsSurrogate(r) {
			low, _ := p.unit()
			if r = utf16.DecodeRune(r, low); r != utf8.RuneError {
				p.at += 6
			}
		}
		return r
	}
	if p.at++; p.at < len(p.raw) {
		if i := strings.IndexByte(`"\/bfnrt`, p.raw[p.at]); i >= 0 {
			p.at++
			return rune("\"\\/\b\f\n\r\t"[i])
		} else if p.raw[p.at] == 'u' && len(p.raw)-p.at < 5 && !bytes.Contains(p.raw[p.at:], []byte(`"`)) {
			p.at = len(p.raw)
		}
	}
	p.fail("after a backslash")
	return 0
}

// unit returns the value of a \uXXXX that comes next.
func (p *parser) unit() (rune, bool) {
	rest := p.raw[p.at:]
	if len(rest) < 6 || rest[0] != '\\' || rest[1] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(string(rest[2:6]), 16, 16)
	return rune(n), err == nil
}

// parseRecord reads an object that begins at a place.
func parseRecord(raw []byte, at place) (map[string]any, error) {
	v, err := parse(raw)
	if broken, ok := errors.AsType[parseError](err); ok {
		if there := lineOf(at, raw, broken.offset); there.line != at.line {
			return nil, there.errorf("broken JSON in the record that begins on line %d: %w", at.line, err)
		}
		return nil, at.errorf("broken JSON: %w", err)
	} else if err != nil {
		return nil, at.errorf("the file ends inside this record, so it is cut short; copy or download it again")
	}
	fields, _ := v.(map[string]any)
	return fields, nil
}

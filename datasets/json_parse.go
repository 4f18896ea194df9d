package datasets

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/go-json-experiment/json/jsontext"
)

// parse gives raw's one value as encoding/json does with UseNumber, but for two
// things. A key that comes twice is refused, where the first value would be lost
// unseen. NaN, which is how Python writes a table's missing cell, is null.
//
// raw has passed [checkLimits], and no value shares memory with it. An error
// comes with the number of line ends before its cause.
func parse(raw []byte) (value any, line int, err error) {
	raw = nullForNaN(raw)
	// Keys are checked in the maps that hold them anyway, and half of a surrogate pair becomes U+FFFD.
	d := jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err = readValue(d)
	if err == nil && len(bytes.Trim(d.UnreadBuffer(), " \t\r\n")) > 0 {
		err = errors.New("more follows the value")
	}
	if err == nil {
		return value, 0, nil
	}
	offset := d.InputOffset()
	if broken, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = broken.ByteOffset, broken.Err
	}
	if trailingComma.Match(raw[offset:]) {
		err = errors.New("a comma follows the last item; remove it")
	}
	return nil, bytes.Count(raw[:offset], []byte("\n")), err
}

var trailingComma = regexp.MustCompile(`^,\s*[]}]`)

// readValue keeps a number as it is written. With json.Unmarshal and a hook for
// numbers, opening a task file takes about 1.25 times as long.
func readValue(d *jsontext.Decoder) (any, error) {
	kind := d.PeekKind()
	switch kind {
	case '{':
		return readObject(d)
	case '[':
		return readList(d)
	}
	raw, err := d.ReadValue()
	switch {
	case err != nil || kind == 'n':
		return nil, err
	case kind == '"':
		return unquote(raw), nil
	case kind == '0':
		return json.Number(raw), nil
	}
	return kind == 't', nil
}

func readObject(d *jsontext.Decoder) (map[string]any, error) {
	object := map[string]any{}
	_, _ = d.ReadToken() // the brace that was peeked
	for d.PeekKind() != '}' {
		raw, err := d.ReadValue()
		if err != nil {
			return nil, err
		}
		key := unquote(raw)
		if _, repeated := object[key]; repeated {
			return nil, fmt.Errorf("the key %s comes twice in one object; remove one", quote(key))
		}
		object[key], err = readValue(d)
		if err != nil {
			return nil, err
		}
	}
	_, err := d.ReadToken()
	return object, err
}

func readList(d *jsontext.Decoder) ([]any, error) {
	list := []any{}
	_, _ = d.ReadToken() // the bracket that was peeked
	for d.PeekKind() != ']' {
		item, err := readValue(d)
		if err != nil {
			return nil, err
		}
		list = append(list, item)
	}
	_, err := d.ReadToken()
	return list, err
}

// unquote returns the text of a string that the decoder has checked.
func unquote(raw jsontext.Value) string {
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1])
	}
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(raw)), raw)
	return string(text)
}

// nullForNaN returns raw with null for each NaN that is outside a string.
func nullForNaN(raw []byte) []byte {
	var replaced []byte
	var e extent
	for {
		before, after, found := bytes.Cut(raw, []byte("NaN"))
		if !found && replaced == nil {
			return raw
		}
		if !found {
			return append(replaced, raw...)
		}
		_, _ = e.advance(raw[:len(before)+len("NaN")]) // the limits were checked before
		word := "null"
		if e.inString {
			word = "NaN"
		}
		replaced, raw = append(append(replaced, before...), word...), after
	}
}

// parseRecord reads an object that begins at a place.
func parseRecord(raw []byte, at place) (map[string]any, error) {
	value, line, err := parse(raw)
	switch {
	case err == nil:
		fields, _ := value.(map[string]any)
		return fields, nil
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, at.errorf("the file ends inside this record, so it is cut short; copy or download it again")
	case line > 0:
		return nil, at.below(line).errorf("broken JSON in the record that begins on line %d: %w", at.line, err)
	}
	return nil, at.errorf("broken JSON: %w", err)
}

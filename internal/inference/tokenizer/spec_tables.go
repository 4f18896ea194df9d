package tokenizer

import (
	"bytes"
	"errors"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// maxID bounds the tables that are indexed by id.
const maxID = 1 << 24

var errTables = errors.New(`expected "vocab" to map tokens to ids and "merges" to list pairs of tokens`)

// A vocabList is a vocabulary in the file's order, with any token that comes twice.
type vocabList []vocabEntry

type vocabEntry struct {
	token string
	id    int32
}

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (v *vocabList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*v = make(vocabList, 0, roomFor(d, ":", 1))
	return eachItem(d, '{', '}', func() error {
		token, err := readToken(d)
		if err != nil {
			return err
		}
		number, err := d.ReadValue()
		if err != nil {
			return err
		}
		id, err := strconv.Atoi(string(number))
		if err != nil || id < 0 || id >= maxID {
			return errTables
		}
		*v = append(*v, vocabEntry{token, int32(id)})
		return nil
	})
}

// A mergeList is the pairs of tokens that BPE joins, by rank. It is nil if the model lists none.
type mergeList [][2]string

// UnmarshalJSONFrom reads each merge as ["a", "b"], or as the older "a b".
func (m *mergeList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() == '[' {
		*m = make(mergeList, 0, roomFor(d, `"`, 4))
	}
	var pair []string
	add := func() error {
		token, err := readToken(d)
		pair = append(pair, token)
		return err
	}
	return eachItem(d, '[', ']', func() error {
		pair = pair[:0]
		if d.PeekKind() == '[' {
			if err := eachItem(d, '[', ']', add); err != nil {
				return err
			}
		} else {
			line, err := readToken(d)
			if err != nil || strings.HasPrefix(line, "#version") {
				return err
			}
			pair = strings.Split(line, " ")
		}
		if len(pair) != 2 {
			return errTables
		}
		*m = append(*m, [2]string(pair))
		return nil
	})
}

// roomFor estimates a table's length from a mark that each item has so many times.
// Growing the tables by appending would double what loading allocates.
func roomFor(d *jsontext.Decoder, mark string, times int) int {
	return min(bytes.Count(d.UnreadBuffer(), []byte(mark))/times, 1<<20)
}

// eachItem calls read for each item of an object or a list. It skips a value of
// another kind, so that a model of another type can be refused by its name.
func eachItem(d *jsontext.Decoder, opener, closer jsontext.Kind, read func() error) error {
	if d.PeekKind() != opener {
		return d.SkipValue()
	}
	_, _ = d.ReadToken() // it was peeked
	for d.PeekKind() != closer {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.ReadToken()
	return err
}

func readToken(d *jsontext.Decoder) (string, error) {
	raw, err := d.ReadValue()
	switch {
	case err != nil:
		return "", err
	case raw.Kind() != '"':
		return "", errTables
	case bytes.IndexByte(raw, '\\') < 0:
		return string(raw[1 : len(raw)-1]), nil
	}
	text, _ := jsontext.AppendUnquote(nil, raw) // the decoder has checked it
	return string(text), nil
}

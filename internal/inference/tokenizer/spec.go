package tokenizer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/memroll/memroll/internal/platform/textfile"
)

// spec is a tokenizer.json. Its post-processor, padding and truncation are left
// out: transformers applies none of them to encode(add_special_tokens=False).
type spec struct {
	Version      string       `json:"version"`
	AddedTokens  []addedToken `json:"added_tokens"`
	Normalizer   *stage       `json:"normalizer"`
	PreTokenizer *stage       `json:"pre_tokenizer"`
	Decoder      *stage       `json:"decoder"`
	Model        *struct {
		Type         string  `json:"type"`
		Dropout      float64 `json:"dropout"`
		Unknown      string  `json:"unk_token"`
		Prefix       string  `json:"continuing_subword_prefix"`
		Suffix       string  `json:"end_of_word_suffix"`
		ByteFallback bool    `json:"byte_fallback"`
		IgnoreMerges bool    `json:"ignore_merges"`

		Vocab  vocabList `json:"vocab"`
		Merges mergeList `json:"merges"`
	} `json:"model"`
}

type addedToken struct {
	ID         int32  `json:"id"`
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LStrip     bool   `json:"lstrip"`
	RStrip     bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// A stage is a normalizer, a pre-tokenizer or a decoder, or a sequence of them.
type stage struct {
	Type          string  `json:"type"`
	Normalizers   []stage `json:"normalizers"`
	PreTokenizers []stage `json:"pretokenizers"`
	Decoders      []stage `json:"decoders"`

	Pattern          struct{ Regex, String string } `json:"pattern"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	AddPrefixSpace   bool                           `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"` // true if absent
	IndividualDigits bool                           `json:"individual_digits"`
}

func parseSpec(data []byte) (*spec, error) {
	if bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		unpacked, err := gunzip(data)
		if err != nil {
			return nil, fmt.Errorf("%s.gz is damaged (%w); copy or download it again", tokenizerFile, err)
		}
		data = unpacked
	}
	s := new(spec)
	return s, decodeJSON(tokenizerFile, data, s)
}

func gunzip(data []byte) ([]byte, error) {
	z, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return readBounded(z, 6*len(data))
}

const maxFileBytes = 512 << 20

var errTooLarge = errors.New("larger than 512 MiB, which no tokenizer is")

func readBounded(r io.Reader, expected int) ([]byte, error) {
	b := bytes.NewBuffer(make([]byte, 0, min(max(expected, 0), maxFileBytes)+bytes.MinRead))
	if _, err := b.ReadFrom(io.LimitReader(r, maxFileBytes+1)); err != nil {
		return nil, err
	}
	if b.Len() > maxFileBytes {
		return nil, errTooLarge
	}
	return b.Bytes(), nil
}

// utf8Text returns a file's text as UTF-8, with no byte-order mark.
func utf8Text(name string, data []byte) ([]byte, error) {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, fmt.Errorf("%s is a Git LFS pointer; run `git lfs pull` in its folder", name)
	}
	return textfile.Decode(name, data)
}

func decodeJSON(name string, data []byte, into any) error {
	data, err := utf8Text(name, data)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return fmt.Errorf("%s is empty; copy or download it again", name)
	}
	// Python takes a key that comes twice, and an escape for half of a surrogate pair.
	err = json.Unmarshal(data, into, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		return nil
	}
	var offset int64
	if e, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset, err = e.ByteOffset, e.Err
	} else if e, ok := errors.AsType[*json.SemanticError](err); ok {
		where := cmp.Or(strings.TrimPrefix(string(e.JSONPointer), "/"), "place of an object")
		offset, err = e.ByteOffset, cmp.Or(e.Err, fmt.Errorf("unexpected %s in %s", kindNames[e.JSONKind], where))
	}
	return fmt.Errorf("%s:%d: %w; copy or download the file again", name, 1+bytes.Count(data[:offset], []byte("\n")), err)
}

var kindNames = map[jsontext.Kind]string{'"': "string", '0': "number", 't': "true", 'f': "false", '[': "array", '{': "object"}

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
	r := tableReader{d: d}
	*v = make(vocabList, 0, r.roomFor(":", 1))
	r.each('{', '}', func() {
		token := r.token()
		id, err := strconv.Atoi(string(r.value()))
		r.require(err == nil && 0 <= id && id < maxID)
		*v = append(*v, vocabEntry{token, int32(id)})
	})
	return r.err
}

// A mergeList is the pairs of tokens that BPE joins, by rank. It is nil if the model lists none.
type mergeList [][2]string

// UnmarshalJSONFrom reads each merge as ["a", "b"], or as the older "a b".
func (m *mergeList) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	r := tableReader{d: d}
	if d.PeekKind() == '[' {
		*m = make(mergeList, 0, r.roomFor(`"`, 4))
	}
	r.each('[', ']', func() {
		pair := make([]string, 0, 2)
		if d.PeekKind() == '[' {
			r.each('[', ']', func() { pair = append(pair, r.token()) })
		} else {
			line := r.token()
			if strings.HasPrefix(line, "#version") {
				return
			}
			pair = strings.Split(line, " ")
		}
		if r.require(len(pair) == 2) {
			*m = append(*m, [2]string(pair))
		}
	})
	return r.err
}

// A tableReader reads the vocabulary or the merges, which are nearly all of a
// tokenizer.json. It keeps its first error.
type tableReader struct {
	d    *jsontext.Decoder
	text strings.Builder // of all tokens, which spares an allocation for each
	err  error
}

// roomFor estimates a table's length from a mark that each item has so many times.
// Growing the tables by appending would double what loading allocates.
func (r *tableReader) roomFor(mark string, times int) int {
	items := min(bytes.Count(r.d.UnreadBuffer(), []byte(mark))/times, 1<<20)
	r.text.Grow(items * 12)
	return items
}

// each calls read for each item of an object or a list. It skips a value of
// another kind, so that a model of another type can be refused by its name.
func (r *tableReader) each(opener, closer jsontext.Kind, read func()) {
	if r.d.PeekKind() != opener {
		r.value()
		return
	}
	_, _ = r.d.ReadToken() // it was peeked
	for r.err == nil && r.d.PeekKind() != closer {
		read()
	}
	if r.err == nil {
		_, r.err = r.d.ReadToken()
	}
}

func (r *tableReader) require(ok bool) bool {
	if !ok && r.err == nil {
		r.err = errTables
	}
	return r.err == nil
}

func (r *tableReader) value() (raw jsontext.Value) {
	if r.err == nil {
		raw, r.err = r.d.ReadValue()
	}
	return raw
}

func (r *tableReader) token() string {
	raw := r.value()
	if !r.require(raw.Kind() == '"') {
		return ""
	}
	text := raw[1 : len(raw)-1]
	if bytes.IndexByte(text, '\\') >= 0 {
		text, _ = jsontext.AppendUnquote(nil, raw) // the decoder has checked it
	}
	r.text.Write(text)
	return r.text.String()[r.text.Len()-len(text):]
}

package tokenizer

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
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

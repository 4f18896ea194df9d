package tokenizer

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// A vocabulary holds the bytes that each id stands for.
type vocabulary struct {
	all    string
	starts []uint32 // by id, and one more
	hash   string
}

// newVocabulary takes tokens by id as tokenizer.json spells them, with "" for
// an unused id.
func newVocabulary(tokens []string) vocabulary {
	v := vocabulary{starts: make([]uint32, 1, len(tokens)+1)}
	sum := sha256.New()
	size := 0
	for _, token := range tokens {
		size += len(token)
	}
	all, line := make([]byte, 0, size), []byte(nil)
	for id, token := range tokens {
		if token != "" {
			line = append(strconv.AppendInt(line[:0], int64(id), 10), '\t')
			line = append(append(line, token...), '\n')
			sum.Write(line)
		}
		all, _ = appendTokenBytes(all, token)
		v.starts = append(v.starts, uint32(len(all)))
	}
	v.all, v.hash = string(all), fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return v
}

func (v *vocabulary) bytes(id int32) string {
	if id < 0 || int(id) >= len(v.starts)-1 {
		return ""
	}
	return v.all[v.starts[id]:v.starts[id+1]]
}

// byteOfChar undoes the byte-level alphabet, in which a visible Latin-1
// character stands for its own code, and U+0100 onwards for the other bytes.
// It holds -1 for a character that stands for none.
var byteOfChar = func() (table [256 + 68]int16) {
	next := 256
	for b := range int16(256) {
		table[b] = b
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			table[b], table[next] = -1, b
			next++
		}
	}
	return table
}()

// appendTokenBytes appends the bytes that token stands for. A token that is
// not written in the byte-level alphabet stands for itself.
func appendTokenBytes(dst []byte, token string) (_ []byte, byteLevel bool) {
	start := len(dst)
	for _, r := range token {
		if int(r) >= len(byteOfChar) || byteOfChar[r] < 0 {
			return append(dst[:start], token...), false
		}
		dst = append(dst, byte(byteOfChar[r]))
	}
	return dst, true
}

// Decode returns the text of ids, special tokens included. It skips an id that
// the vocabulary lacks, and writes U+FFFD for each broken character.
func (t *Tokenizer) Decode(ids []int32) string {
	size := 0
	for _, id := range ids {
		size += len(t.vocabulary.bytes(id))
	}
	var b strings.Builder
	b.Grow(size)
	for _, id := range ids {
		b.WriteString(t.vocabulary.bytes(id))
	}
	if utf8.ValidString(b.String()) {
		return b.String()
	}
	// As in Rust and Python, and unlike strings.ToValidUTF8, a run of broken characters gives one each.
	text, _ := unicode.UTF8.NewDecoder().String(b.String()) // it never fails
	return text
}

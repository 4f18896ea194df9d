// Package embed turns texts into vectors: by a built-in lexical embedder, or by
// batching calls to a server. Callers never modify the vectors that they get.
package embed

import (
	"context"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// DefaultLexicalSize is the size of [Lexical]'s vectors unless one is given.
const DefaultLexicalSize = 1024

// Lexical is a hashed bag-of-words embedder; its value is the size of its
// vectors. It needs no model, and gives the same vectors on every machine.
//
// Each distinct word sets one component to 1 or -1, so the cosine of two texts
// is the number of words that they share over the geometric mean of their word
// counts. Two given words collide once in size times. The vectors are not
// normalised: sums of whole numbers are exact in any order, so equal overlaps
// can give exactly equal scores.
//
// Case and Unicode compatibility forms do not matter. In scripts that are
// written without spaces, the words are the characters and their adjacent pairs.
type Lexical int

// Embed returns one vector for each text. It never fails, and no vector is zero.
func (l Lexical) Embed(_ context.Context, texts []string) ([][]float32, error) {
	size := int(l)
	if size <= 0 {
		size = DefaultLexicalSize
	}
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		vector, empty := make([]float32, size), true
		add := func(word string) {
			h := hashWord(word)
			// On a collision 1 wins, so that the order of words cannot matter.
			if component := &vector[(h>>1)%uint64(size)]; *component != 1 {
				*component = float32(h&1)*2 - 1
			}
			empty = false
		}
		eachWord(fold(text), add)
		if empty {
			add(strings.TrimSpace(text))
		}
		vectors[i] = vector
	}
	return vectors, nil
}

func fold(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	return cases.Fold().String(norm.NFKC.String(text))
}

var unspaced = []*unicode.RangeTable{
	unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul,
	unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar,
}

func eachWord(text string, word func(string)) {
	start := -1    // of the spaced word being read
	previous := -1 // of the character before, if it is unspaced
	for i, r := range text {
		single := r >= 0xe00 && unicode.In(r, unspaced...)
		if !single && (unicode.IsLetter(r) || unicode.IsNumber(r) || start >= 0 && unicode.IsMark(r)) {
			previous = -1
			if start < 0 {
				start = i
			}
			continue
		}
		if start >= 0 {
			word(text[start:i])
			start = -1
		}
		if !single {
			previous = -1
			continue
		}
		end := i + utf8.RuneLen(r)
		word(text[i:end])
		if previous >= 0 {
			word(text[previous:end])
		}
		previous = i
	}
	if start >= 0 {
		word(text[start:])
	}
}

// hashOffset is the first under which the listed words of the synthetic tasks
// have a component each, in vectors of any multiple of 1,024 values.
const hashOffset = 810

// hashWord is FNV-1a, whose low bits are weak on short words, and then the
// SplitMix64 finaliser. Changing it changes what a trained policy retrieves.
func hashWord(word string) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(word) {
		h = (h ^ uint64(word[i])) * 1099511628211
	}
	h += hashOffset
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

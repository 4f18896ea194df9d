package tokenizer

import (
	"sync"
	"unicode/utf8"
)

//go:generate sh -c "$MEMROLL_PYTHON testdata/classes.py > classes_table.go"

// A class says which of the split patterns' sets hold a character. The sets
// are those of Hugging Face's library, not Go's, whose Unicode version differs.
type class uint8

const (
	letter class = 1 << iota // \p{L}
	mark                     // \p{M}
	number                   // \p{N}
	space                    // \s
	digit                    // what the Digits pre-tokenizer splits off
)

// A classTable is indexed by code point; those beyond its end have no class.
type classTable []class

var classes = sync.OnceValue(func() classTable {
	var table classTable
	for c, bounds := range map[class][]rune{
		letter: letterRanges, mark: markRanges, number: numberRanges, space: spaceRanges, digit: digitRanges,
	} {
		if missing := int(bounds[len(bounds)-1]) + 1 - len(table); missing > 0 {
			table = append(table, make(classTable, missing)...)
		}
		for i := 0; i < len(bounds); i += 2 {
			for r := bounds[i]; r <= bounds[i+1]; r++ {
				table[r] |= c
			}
		}
	}
	return table
})

// at returns the class and the width of the character at s[i]. A byte that is
// not valid UTF-8 is a character of no class.
func (t classTable) at(s string, i int) (class, int) {
	if b := s[i]; b < utf8.RuneSelf {
		return t[b], 1
	}
	r, width := utf8.DecodeRuneInString(s[i:])
	if int(r) >= len(t) {
		return 0, width
	}
	return t[r], width
}

// skip returns where the run of characters from s[i] ends that are in one of
// the classes of mask (or, if in is false, in none of them).
func (t classTable) skip(s string, i int, mask class, in bool) int {
	ascii := (*[utf8.RuneSelf]class)(t)
	for i < len(s) {
		if b := s[i]; b < utf8.RuneSelf {
			if (ascii[b]&mask != 0) != in {
				break
			}
			i++
			continue
		}
		c, width := t.at(s, i)
		if (c&mask != 0) != in {
			break
		}
		i += width
	}
	return i
}

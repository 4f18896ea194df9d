package tokenizer

import (
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/rangetable"
)

// A class says which of the split patterns' sets hold a character. The sets
// are those of Hugging Face's library, whatever Unicode version Go has.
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

// classSets gives each class as Go's category, cut down to the Unicode version
// that Hugging Face uses for it. newer has the first and last of each range that
// this version adds to Unicode 15, which is Go 1.26's.
var classSets = []struct {
	class    class
	category *unicode.RangeTable
	version  string
	newer    [][2]rune
}{
	{letter, unicode.L, "16.0.0", [][2]rune{
		{0x1c89, 0x1c8a}, {0xa7cb, 0xa7cd}, {0xa7da, 0xa7dc}, {0x105c0, 0x105f3}, {0x10d4a, 0x10d65}, {0x10d6f, 0x10d85},
		{0x10ec2, 0x10ec4}, {0x11380, 0x11389}, {0x1138b, 0x1138b}, {0x1138e, 0x1138e}, {0x11390, 0x113b5}, {0x113b7, 0x113b7},
		{0x113d1, 0x113d1}, {0x113d3, 0x113d3}, {0x11bc0, 0x11be0}, {0x13460, 0x143fa}, {0x16100, 0x1611d}, {0x16d40, 0x16d6c},
		{0x18cff, 0x18cff}, {0x1e5d0, 0x1e5ed}, {0x1e5f0, 0x1e5f0}, {0x2ebf0, 0x2ee5d},
	}},
	{mark, unicode.M, "16.0.0", [][2]rune{
		{0x897, 0x897}, {0x10d69, 0x10d6d}, {0x10efc, 0x10efc}, {0x113b8, 0x113c0}, {0x113c2, 0x113c2}, {0x113c5, 0x113c5},
		{0x113c7, 0x113ca}, {0x113cc, 0x113d0}, {0x113d2, 0x113d2}, {0x113e1, 0x113e2}, {0x11f5a, 0x11f5a}, {0x1611e, 0x1612f},
		{0x1e5ee, 0x1e5ef},
	}},
	{number | digit, unicode.N, "16.0.0", [][2]rune{
		{0x10d40, 0x10d49}, {0x116d0, 0x116e3}, {0x11bf0, 0x11bf9}, {0x16130, 0x16139}, {0x16d70, 0x16d79}, {0x1ccf0, 0x1ccf9},
		{0x1e5f1, 0x1e5fa},
	}},
	{digit, unicode.N, "17.0.0", [][2]rune{{0x11de0, 0x11de9}, {0x16ff4, 0x16ff6}}},
	{space, unicode.White_Space, "16.0.0", nil},
}

const classLimit = 0xe01f0 // no character from here on has a class

var classes = sync.OnceValue(func() classTable {
	table := make(classTable, classLimit)
	for _, set := range classSets {
		assigned := rangetable.Assigned(set.version)
		rangetable.Visit(set.category, func(r rune) {
			if unicode.Is(assigned, r) {
				table[r] |= set.class
			}
		})
		for _, bounds := range set.newer {
			for r := bounds[0]; r <= bounds[1]; r++ {
				table[r] |= set.class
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

package tokenizer

import (
	"sort"
	"unicode/utf8"
)

// normalized is text in its normal form, with the way back to its source.
type normalized struct {
	source, text string
	edits        []edit // in order
}

// An edit is a range of the source, and the range of the text that replaced it.
type edit struct{ source, text [2]int }

// origin returns the place in the source of text[i]: one offset twice, or the
// ends of the edit that i is strictly inside, along with that edit.
func (n *normalized) origin(i int) (lo, hi int, inside *edit) {
	k := sort.Search(len(n.edits), func(k int) bool { return n.edits[k].text[0] >= i })
	if k == 0 {
		return i, i, nil
	}
	e := &n.edits[k-1]
	if i < e.text[1] {
		return e.source[0], e.source[1], e
	}
	i += e.source[1] - e.text[1]
	return i, i, nil
}

// restore turns ascending offsets in the text into base plus offsets in the source,
// each moved back to the start of a character. Within an edit it
// keeps the number of characters left, as composition works at the front.
func (n *normalized) restore(offsets []int, base int) {
	var current *edit
	var inText, inSource int
	for k := len(offsets) - 1; k >= 0; k-- {
		i := charStart(n.text, offsets[k])
		at, _, inside := n.origin(i)
		if inside != nil {
			if inside != current {
				current, inText, inSource = inside, inside.text[1], inside.source[1]
			}
			for inText > i && inSource > inside.source[0] {
				inText, inSource = charStart(n.text, inText-1), charStart(n.source, inSource-1)
			}
			at = inSource
		}
		offsets[k] = base + at
	}
}

// charStart returns the start of the character that holds s[i].
func charStart(s string, i int) int {
	for j := i; j < len(s) && j >= max(0, i-utf8.UTFMax+1); j-- {
		if utf8.RuneStart(s[j]) {
			if j == i {
				break
			}
			if _, width := utf8.DecodeRuneInString(s[j:]); j+width > i {
				return j
			}
			break
		}
	}
	return i
}

// wholeChars returns s without a last character that is cut short.
func wholeChars(s string) string {
	for i := max(0, len(s)-utf8.UTFMax+1); i < len(s); i++ {
		if !utf8.FullRuneInString(s[i:]) {
			return s[:i]
		}
	}
	return s
}

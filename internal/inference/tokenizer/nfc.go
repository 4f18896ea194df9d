package tokenizer

import (
	"cmp"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// Hugging Face normalizes with the tables of this Unicode version, and leaves
// later characters alone. Unicode never changes a character's normalization,
// so x/text's tables serve once they are cut down to that version. Its
// algorithm does not: it inserts U+034F into a run of more than 30 marks.
const nfcUnicodeVersion = "9.0.0"

const (
	hangulFirst, hangulLast = 0xac00, 0xd7a3
	leadFirst, leads        = 0x1100, 19
	vowelFirst, vowels      = 0x1161, 21
	trailBase, trails       = 0x11a7, 28 // trailBase itself stands for no trailing consonant

	nfcLimit = 0x30000 // no character from here on takes part
)

const (
	replaced = 1 << iota // never appears in NFC
	joins                // may move or compose with what precedes it
	takes                // may be changed by what follows it
)

type nfc struct {
	flags      [nfcLimit]uint8
	order      [nfcLimit]uint8 // canonical combining class
	decomposed map[rune][]rune
	composed   map[[2]rune]rune
}

var loadNFC = sync.OnceValue(func() *nfc {
	n := &nfc{decomposed: map[rune][]rune{}, composed: map[[2]rune]rune{}}
	composites := map[string]rune{}
	var buf [utf8.UTFMax]byte
	rangetable.Visit(rangetable.Assigned(nfcUnicodeVersion), func(r rune) {
		if r >= nfcLimit || !utf8.ValidRune(r) {
			return
		}
		char := utf8.AppendRune(buf[:0], r)
		p := norm.NFD.Properties(char)
		n.order[r] = p.CCC()
		if p.CCC() != 0 {
			n.flags[r] |= joins | takes
		}
		if d := string(p.Decomposition()); d != "" {
			n.decomposed[r] = []rune(d)
			n.flags[r] |= takes
			if norm.NFC.String(d) == string(r) {
				composites[d] = r
			} else {
				n.flags[r] |= replaced
			}
		}
	})
	for _, r := range composites {
		d := n.decomposed[r]
		base, last := d[0], d[len(d)-1]
		if len(d) > 2 {
			base = composites[string(d[:len(d)-1])]
		}
		n.composed[[2]rune{base, last}] = r
		n.flags[base] |= takes
		n.flags[last] |= joins
	}
	set := func(first, last rune, flags uint8) {
		for r := first; r <= last; r++ {
			n.flags[r] |= flags
		}
	}
	set(hangulFirst, hangulLast, takes)
	set(leadFirst, leadFirst+leads-1, takes)
	set(vowelFirst, vowelFirst+vowels-1, joins|takes)
	set(trailBase+1, trailBase+trails-1, joins)
	for r, d := range n.decomposed {
		n.flags[r] |= n.flags[d[0]] & joins
	}
	return n
})

func (n *nfc) flagsOf(r rune) uint8 {
	if r >= nfcLimit {
		return 0
	}
	return n.flags[r]
}

// normalize returns s in NFC. It allocates only if that differs from s, or s
// has a long run of marks. A nil n leaves s as it is.
func (n *nfc) normalize(s string) normalized {
	result := normalized{source: s, text: s}
	if n == nil {
		return result
	}
	var out []byte
	var room [32]rune
	runes := room[:0]
	copied := 0
	for i := 0; i < len(s); {
		if s[i] < utf8.RuneSelf {
			for i++; i+8 <= len(s) && load64(s[i:])&0x8080808080808080 == 0; {
				i += 8
			}
			continue
		}
		r, width := utf8.DecodeRuneInString(s[i:])
		if n.flagsOf(r)&(replaced|joins) == 0 {
			i += width
			continue
		}
		start := i
		if before, w := utf8.DecodeLastRuneInString(s[:i]); n.flagsOf(r)&joins != 0 && n.flagsOf(before)&takes != 0 {
			start -= w
		}
		for i += width; i < len(s); i += width {
			r, width = utf8.DecodeRuneInString(s[i:])
			if n.flagsOf(r)&joins == 0 {
				break
			}
		}
		runes = n.cluster(runes[:0], s[start:i])
		if string(runes) == s[start:i] {
			continue
		}
		if out == nil {
			out = make([]byte, 0, len(s)+16)
		}
		out = append(out, s[copied:start]...)
		from := len(out)
		for _, r := range runes {
			out = utf8.AppendRune(out, r)
		}
		result.edits = append(result.edits, edit{source: [2]int{start, i}, text: [2]int{from, len(out)}})
		copied = i
	}
	if out != nil {
		result.text = string(append(out, s[copied:]...))
	}
	return result
}

// cluster normalizes one character and those that join it, in runes' storage.
// Hangul syllables are not decomposed, as they would only be composed again.
func (n *nfc) cluster(runes []rune, s string) []rune {
	for _, r := range s {
		if d, ok := n.decomposed[r]; ok {
			runes = append(runes, d...)
		} else {
			runes = append(runes, r)
		}
	}
	for i := 0; i < len(runes); i++ {
		start := i
		for i < len(runes) && n.order[runes[i]] != 0 {
			i++
		}
		slices.SortStableFunc(runes[start:i], func(a, b rune) int { return cmp.Compare(n.order[a], n.order[b]) })
	}
	out, starter := runes[:0], -1
	for _, r := range runes {
		if last := len(out) - 1; starter >= 0 && (starter == last || n.order[out[last]] < n.order[r]) {
			if c, ok := n.compose(out[starter], r); ok {
				out[starter] = c
				continue
			}
		}
		if n.order[r] == 0 {
			starter = len(out)
		}
		out = append(out, r)
	}
	return out
}

func (n *nfc) compose(a, b rune) (rune, bool) {
	switch {
	case leadFirst <= a && a < leadFirst+leads && vowelFirst <= b && b < vowelFirst+vowels:
		return hangulFirst + ((a-leadFirst)*vowels+b-vowelFirst)*trails, true
	case hangulFirst <= a && a <= hangulLast && (a-hangulFirst)%trails == 0 && trailBase < b && b < trailBase+trails:
		return a + b - trailBase, true
	}
	c, ok := n.composed[[2]rune{a, b}]
	return c, ok
}

// stablePrefix returns s without the last characters, whose normal form could
// depend on what is appended.
func (n *nfc) stablePrefix(s string) string {
	if n == nil {
		return s
	}
	for s != "" {
		r, width := utf8.DecodeLastRuneInString(s)
		flags := n.flagsOf(r)
		if flags&(joins|takes) == 0 {
			break
		}
		s = s[:len(s)-width]
		if flags&joins == 0 {
			break
		}
	}
	return s
}

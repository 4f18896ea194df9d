package tokenizer

import "strings"

// A splitter cuts text into the words that BPE encodes one by one. Each kind
// is a regular expression written out by hand. None looks behind, so splitting
// may start afresh at the end of any word.
type splitter struct {
	classes classTable
	gpt2    bool  // GPT-2's pattern; otherwise the family of Qwen's and Llama 3's
	digits  class // GPT-2: digit, if digits are split off singly beforehand
	letters class // the family: what a word is made of
	numbers int   // the family: the most numerals in one word
}

const (
	gpt2Pattern = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`

	familyHead = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?`
	familyTail = `+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

var splitters = map[string]splitter{
	gpt2Pattern: {gpt2: true},
	familyHead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]` + familyTail:             {letters: letter, numbers: 1},
	familyHead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]` + familyTail:        {letters: letter, numbers: 3},
	familyHead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]` + familyTail: {letters: letter | mark, numbers: 1},
}

// word returns the length of the first word of s, which is not empty.
func (p *splitter) word(s string) int {
	if s[0] == '\'' {
		if n := contraction(s, !p.gpt2); n > 0 {
			return n
		}
	}
	if p.gpt2 {
		return p.gpt2Word(s)
	}
	return p.familyWord(s)
}

func (p *splitter) gpt2Word(s string) int {
	c, i := p.classes.at(s, 0)
	if c&p.digits != 0 {
		return i
	}
	if s[0] == ' ' && len(s) > 1 {
		if next, width := p.classes.at(s, 1); next&(space|p.digits) == 0 {
			c, i = next, 1+width
		}
	}
	switch {
	case c&letter != 0:
		return p.classes.skip(s, i, letter, true)
	case c&number != 0:
		return p.classes.skip(s, i, number, true)
	case c&space == 0:
		return p.classes.skip(s, i, letter|number|space|p.digits, false)
	}
	return p.spaces(s, i, p.classes.skip(s, i, space, true))
}

func (p *splitter) familyWord(s string) int {
	c, i := p.classes.at(s, 0)
	if c&p.letters != 0 {
		return p.classes.skip(s, i, p.letters, true)
	}
	if i == len(s) {
		return i
	}
	if c&number != 0 {
		for n := 1; n < p.numbers && i < len(s); n++ {
			next, width := p.classes.at(s, i)
			if next&number == 0 {
				break
			}
			i += width
		}
		return i
	}
	next, width := p.classes.at(s, i)
	if next&p.letters != 0 && !isNewline(s[0]) {
		return p.classes.skip(s, i+width, p.letters, true)
	}
	if c&space == 0 || s[0] == ' ' && next&(space|number) == 0 {
		i = p.classes.skip(s, i, p.letters|number|space, false)
		for i < len(s) && isNewline(s[i]) {
			i++
		}
		return i
	}
	end := p.classes.skip(s, i, space, true)
	for j := end; j > 0; j-- {
		if isNewline(s[j-1]) {
			return j
		}
	}
	return p.spaces(s, i, end)
}

// spaces matches \s+(?!\S)|\s+ on the whitespace s[:end], whose first
// character is s[:first]: the last character is left to what follows.
func (p *splitter) spaces(s string, first, end int) int {
	if end == first || end == len(s) {
		return end
	}
	if next, _ := p.classes.at(s, end); next&p.digits != 0 {
		return end
	}
	return charStart(s, end-1)
}

// isFinal reports whether s[:n], the first word of s, stays so whatever is
// appended to s.
func (p *splitter) isFinal(s string, n int) bool {
	if n == len(s) || s == "'r" || s == "'v" || s == "'l" {
		return false
	}
	return p.classes.skip(s, 0, space, true) < len(s)
}

// contraction returns the length of 's, 't, 're, 've, 'm, 'll or 'd at the
// start of s, or 0.
func contraction(s string, anyCase bool) int {
	var next [2]byte
	copy(next[:], s[1:])
	if anyCase {
		if strings.HasPrefix(s[1:], "ſ") { // the long s folds to s
			return 1 + len("ſ")
		}
		next[0] |= 'a' - 'A'
		next[1] |= 'a' - 'A'
	}
	switch next[0] {
	case 's', 't', 'm', 'd':
		return 2
	}
	switch string(next[:]) {
	case "re", "ve", "ll":
		return 3
	}
	return 0
}

func isNewline(b byte) bool { return b == '\n' || b == '\r' }

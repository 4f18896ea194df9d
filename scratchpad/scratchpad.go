// Package scratchpad holds the bounded note that every prompt shows. It knows
// nothing of actions or prompts.
package scratchpad

// Tokenizer measures text in the policy's tokens, with no special tokens. It
// gives no more tokens than the text has bytes, as it is or in NFC.
type Tokenizer interface {
	// Count returns the number of tokens in text.
	Count(text string) int
	// Ends returns, for each token of text, the byte offset at which it ends,
	// moved back to the start of a character that it ends inside.
	Ends(text string) []int
}

// Pad is a note of bounded length. A copy of a Pad is independent of it.
type Pad struct {
	tokenizer Tokenizer
	limit     int
	text      string
}

// New returns an empty pad that holds up to limit tokens.
func New(t Tokenizer, limit int) Pad { return Pad{tokenizer: t, limit: limit} }

// Write replaces the note with as much of the start of text as fits.
func (p *Pad) Write(text string) {
	if p.text = text; !SurelyFits(p.limit, text) {
		p.text, _ = Clip(p.tokenizer, text, p.limit)
	}
}

// Text returns the note.
func (p *Pad) Text() string { return p.text }

// SurelyFits reports whether texts are too short to have more than limit tokens
// between them, which spares counting. A token has at least one byte, and
// normalization at most triples the bytes that are not ASCII.
func SurelyFits(limit int, texts ...string) bool {
	for _, text := range texts {
		if limit -= len(text); limit < 0 {
			return false
		}
		for i := range len(text) {
			limit -= 2 * int(text[i]>>7)
		}
	}
	return limit >= 0
}

// Clip returns the start of text that fits in limit tokens, ending between
// characters, and its number of tokens.
func Clip(t Tokenizer, text string, limit int) (string, int) {
	if n := t.Count(text); n <= limit {
		return text, n
	}
	ends := t.Ends(text)
	// A cut word can take more tokens on its own than it did inside the text.
	for keep := limit; keep > 0; keep-- {
		start := text[:ends[keep-1]]
		if n := t.Count(start); n <= limit {
			return start, n
		}
	}
	return "", 0
}

// Package scratchpad holds the bounded note that every prompt shows. It knows
// nothing of actions or prompts.
package scratchpad

import "github.com/memroll/memroll/internal/platform/clip"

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
	p.text = text
	if !clip.SurelyFits(p.limit, text) {
		p.text, _ = clip.Start(p.tokenizer, text, p.limit)
	}
}

// Text returns the note.
func (p *Pad) Text() string { return p.text }

// Package clip cuts text to lengths in tokens, never inside a character.
package clip

// Tokenizer has the contract of the public scratchpad.Tokenizer.
type Tokenizer interface {
	Count(text string) int
	Ends(text string) []int
}

// SurelyFits reports whether texts are too short to have more than limit tokens
// between them, which spares counting. A token has at least one byte, and
// normalization at most triples the bytes that are not ASCII.
func SurelyFits(limit int, texts ...string) bool {
	for _, text := range texts {
		limit -= len(text)
		if limit < 0 {
			return false
		}
		for i := range len(text) {
			limit -= 2 * int(text[i]>>7)
		}
	}
	return limit >= 0
}

// Start returns the start of text that fits in limit tokens, ending between
// characters, and its number of tokens.
func Start(t Tokenizer, text string, limit int) (string, int) {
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

// Spans returns the byte ranges of text's parts of size tokens, each with
// overlap more on either side.
func Spans(t Tokenizer, text string, size, overlap int) (spans [][2]int) {
	ends := t.Ends(text)
	offset := func(tokens int) int {
		if tokens <= 0 {
			return 0
		}
		return ends[min(tokens, len(ends))-1]
	}
	for first := 0; first < len(ends); first += size {
		if offset(first) < offset(first+size) { // else all these tokens are inside one character
			spans = append(spans, [2]int{offset(first - overlap), offset(first + size + overlap)})
		}
	}
	return spans
}

// Parts returns the text of each of [Spans].
func Parts(t Tokenizer, text string, size, overlap int) (parts []string) {
	for _, span := range Spans(t, text, size, overlap) {
		parts = append(parts, text[span[0]:span[1]])
	}
	return parts
}

package tokenizer

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/platform/thinking"
)

// Defuse prepares data for a chat API, whose server does the tokenizing. It
// puts U+200B after the first character of every control token's spelling, and
// of all that the function [Defuse] breaks, so that none is taken for the
// token. A token of one character cannot be broken.
func (t *Tokenizer) Defuse(text string) string {
	cuts := markerCuts(text)
	cuts = t.rawTokens.cuts(cuts, &normalized{source: text, text: text})
	if t.normalizedTokens != nil {
		n := t.nfc.normalize(text)
		cuts = t.normalizedTokens.cuts(cuts, &n)
	}
	return insertBreaks(text, cuts)
}

// Defuse is [Tokenizer.Defuse] for an unknown tokenizer. It breaks the marks of
// thinking, such as <think>, and anything of the form <|…|> or <｜…｜>.
func Defuse(text string) string { return insertBreaks(text, markerCuts(text)) }

// longestMarker bounds the search for a marker's end, which keeps it linear.
const longestMarker = 256

func markerCuts(text string) (cuts []int) {
	for m, ok := thinking.Next(text, 0); ok; m, ok = thinking.Next(text, m.End) {
		_, width := utf8.DecodeRuneInString(text[m.Start:])
		cuts = append(cuts, m.Start+width)
	}
	for at := 0; ; {
		i := strings.IndexByte(text[at:], '<')
		if i < 0 {
			return cuts
		}
		at += i + 1
		rest := text[at:min(len(text), at+longestMarker)]
		if strings.HasPrefix(rest, "|") && strings.Contains(rest, "|>") ||
			strings.HasPrefix(rest, "｜") && strings.Contains(rest, "｜>") {
			cuts = append(cuts, at)
		}
	}
}

// cuts appends a place in the source inside each control spelling, overlapping ones too.
func (t *trie) cuts(cuts []int, n *normalized) []int {
	for m := t.find(n, 0, nil, 0, false); m.id != noID; m = t.find(n, m.start+1, nil, 0, false) {
		if _, width := utf8.DecodeRuneInString(n.text[m.start:]); m.controls && m.start+width < m.end {
			at, _, inside := n.origin(m.start + width)
			if inside != nil {
				_, width = utf8.DecodeRuneInString(n.source[at:])
				at += width
			}
			cuts = append(cuts, at)
		}
	}
	return cuts
}

func insertBreaks(text string, cuts []int) string {
	if len(cuts) == 0 {
		return text
	}
	slices.Sort(cuts)
	const zeroWidthSpace = "\u200b"
	var b strings.Builder
	b.Grow(len(text) + len(cuts)*len(zeroWidthSpace))
	from := 0
	for _, at := range slices.Compact(cuts) {
		b.WriteString(text[from:at])
		b.WriteString(zeroWidthSpace)
		from = at
	}
	b.WriteString(text[from:])
	return b.String()
}

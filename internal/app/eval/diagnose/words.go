package diagnose

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var filler = strings.Fields(`a an and are as at be been but by did do does for from had has have he her his how i in is it its me my
	of on or our s she so that the their them they this to was we were what when where which who whom why will with you your`)

// words returns a text's words in order and in lower case. In scripts without
// spaces, each character is one.
func words(text string) []string {
	var spaced strings.Builder
	for _, r := range text {
		switch {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			spaced.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
			spaced.WriteRune(unicode.ToLower(r))
		default:
			spaced.WriteByte(' ')
		}
	}
	return strings.Fields(spaced.String())
}

// content returns the words that carry meaning, each once and sorted.
func content(text string) []string {
	w := words(text)
	slices.Sort(w)
	return slices.DeleteFunc(slices.Compact(w), func(word string) bool { return has(filler, word) })
}

func has(sorted []string, word string) bool {
	_, ok := slices.BinarySearch(sorted, word)
	return ok
}

func shared(a, sorted []string) (n int) {
	for _, word := range a {
		if has(sorted, word) {
			n++
		}
	}
	return n
}

// Overlap counts the words that carry meaning and that both texts have.
func Overlap(a, b string) int { return shared(content(a), content(b)) }

// phrase returns a text in a form in which a substring is a run of whole words.
func phrase(text string) string {
	w := slices.DeleteFunc(words(text), func(word string) bool { return word == "a" || word == "an" || word == "the" })
	return " " + strings.Join(w, " ") + " "
}

// Golds are the answers that a text can spell.
type Golds []string

// NewGolds leaves out a yes and a no, which in a note say nothing of the question.
func NewGolds(answers []string) (g Golds) {
	for _, answer := range answers {
		if p := phrase(answer); p != "  " && p != " yes " && p != " no " {
			g = append(g, p)
		}
	}
	return g
}

// SpeltBy reports whether text has the words of an answer in a row, articles aside.
func (g Golds) SpeltBy(text string) bool { return g.in(phrase(text)) }

func (g Golds) in(phrase string) bool {
	return slices.ContainsFunc(g, func(gold string) bool { return strings.Contains(phrase, gold) })
}

// A full stop after a capital is taken for an initial.
var sentenceEnd = regexp.MustCompile(`[\n;。]|(?:[^\p{Lu}])[.!?]\s`)

func sentences(text string) (parts []string) {
	from := 0
	for _, end := range sentenceEnd.FindAllStringIndex(text, -1) {
		parts, from = append(parts, text[from:end[1]]), end[1]
	}
	return append(parts, text[from:])
}

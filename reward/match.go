package reward

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// ExactMatch reports whether prediction and gold are equal once letter case,
// ASCII punctuation, articles and spacing are set aside, as in HotpotQA's
// official scorer.
func ExactMatch(prediction, gold string) bool {
	return slices.Equal(words(prediction), words(gold))
}

// F1 returns the word overlap of prediction and gold, from 0 to 1, as in
// HotpotQA's official scorer: "yes", "no" and "noanswer" earn no partial
// credit, and two texts with no words score 0 although they match exactly.
func F1(prediction, gold string) float64 {
	p, g := words(prediction), words(gold)
	if (allOrNothing(p) || allOrNothing(g)) && !slices.Equal(p, g) {
		return 0
	}
	return overlap(p, g)
}

// musiqueF1 is F1 as in MuSiQue's official scorer, which has no rule for yes
// and no, and gives 1 to two texts with no words.
func musiqueF1(prediction, gold string) float64 {
	p, g := words(prediction), words(gold)
	if len(p) == 0 && len(g) == 0 {
		return 1
	}
	return overlap(p, g)
}

func allOrNothing(w []string) bool {
	return len(w) == 1 && (w[0] == "yes" || w[0] == "no" || w[0] == "noanswer")
}

// overlap is the F1 of two multisets. The arithmetic is in the official
// scorers' order, so that results agree to the last bit.
func overlap(prediction, gold []string) float64 {
	left := make(map[string]int, len(gold))
	for _, w := range gold {
		left[w]++
	}
	shared := 0.0
	for _, w := range prediction {
		if left[w] > 0 {
			left[w]--
			shared++
		}
	}
	if shared == 0 {
		return 0
	}
	precision, recall := shared/float64(len(prediction)), shared/float64(len(gold))
	return 2 * precision * recall / (precision + recall)
}

// words normalises s. The official scorers are Python, so lower case, word
// boundaries and white space all follow Python's definitions and not Go's.
func words(s string) []string { return wordsWithout(s, inWord, "a", "an", "the") }

// wordsWithout is words for a scorer that drops other words, or has another
// idea of which runes continue one.
func wordsWithout(s string, inWord func(rune) bool, dropped ...string) []string {
	s = strings.Map(func(r rune) rune {
		if strings.ContainsRune("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", r) {
			return -1
		}
		return r
	}, lower(s))

	var kept strings.Builder
	for s != "" {
		var word, gap string
		word, s = span(s, inWord)
		gap, s = span(s, func(r rune) bool { return !inWord(r) })
		if slices.Contains(dropped, word) {
			word = " "
		}
		kept.WriteString(word)
		kept.WriteString(gap)
	}
	return strings.FieldsFunc(kept.String(), isSpace)
}

// span splits s after its leading runes that satisfy in.
func span(s string, in func(rune) bool) (head, rest string) {
	rest = strings.TrimLeftFunc(s, in)
	return s[:len(s)-len(rest)], rest
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func isSpace(r rune) bool { return unicode.IsSpace(r) || (r >= 0x1c && r <= 0x1f) }

// lower is Python's str.lower. It differs from [strings.ToLower] in two
// letters, and from x/text/cases in where a sigma counts as final.
func lower(s string) string {
	var b strings.Builder
	for i, r := range s {
		switch {
		case r == 'İ':
			b.WriteString("i\u0307")
		case r == 'Σ' && endsWord(s[:i], s[i+len("Σ"):]):
			b.WriteRune('ς')
		default:
			b.WriteRune(unicode.ToLower(r))
		}
	}
	return b.String()
}

func endsWord(before, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(before, caseIgnorable))
	next, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(after, caseIgnorable))
	return cased(previous) && !cased(next)
}

func cased(r rune) bool {
	return unicode.In(r, unicode.Lu, unicode.Ll, unicode.Lt, unicode.Other_Lowercase, unicode.Other_Uppercase)
}

func caseIgnorable(r rune) bool {
	const midWord = "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a"
	return unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf, unicode.Lm, unicode.Sk) || strings.ContainsRune(midWord, r)
}

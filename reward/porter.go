package reward

import (
	"strings"
	"unicode/utf8"
)

// stem returns the Porter stem of a lower-case word, in the variant that is
// NLTK's default and so LoCoMo's. Porter's own variant, and Snowball, give
// other stems for words as common as "day", "dying" and "hopefully".
func stem(word string) string {
	if s, ok := irregularStems[word]; ok {
		return s
	}
	if utf8.RuneCountInString(word) <= 2 {
		return word
	}
	word = withoutTense(singular(word))
	if rest, ok := strings.CutSuffix(word, "y"); ok {
		if s := shape(rest); len(s) > 1 && strings.HasSuffix(s, "c") {
			word = rest + "i"
		}
	}
	word = shorten(word, 0, "alli>al")
	if rest, ok := strings.CutSuffix(word, "logi"); ok && measure(rest+"l") > 0 {
		word = rest + "log"
	}
	word = shorten(word, 0, doubleSuffixes...)
	word = shorten(word, 0, "icate>ic", "ative", "alize>al", "iciti>ic", "ical>ic", "ful", "ness")
	if strings.HasSuffix(word, "sion") || strings.HasSuffix(word, "tion") {
		word = shorten(word, 1, "ion")
	} else {
		word = shorten(word, 1, lastSuffixes...)
	}
	if rest, ok := strings.CutSuffix(word, "e"); ok {
		if m := measure(rest); m > 1 || m == 1 && !endsShort(rest) {
			word = rest
		}
	}
	if strings.HasSuffix(word, "ll") && measure(word) > 1 {
		word = word[:len(word)-1]
	}
	return word
}

var (
	irregularStems = map[string]string{
		"sky": "sky", "skies": "sky", "dying": "die", "lying": "lie", "tying": "tie", "news": "news", "howe": "howe",
		"inning": "inning", "innings": "inning", "outing": "outing", "outings": "outing", "canning": "canning", "cannings": "canning",
		"proceed": "proceed", "exceed": "exceed", "succeed": "succeed",
	}
	doubleSuffixes = strings.Fields(`ational>ate tional>tion enci>ence anci>ance izer>ize bli>ble entli>ent eli>e ousli>ous
		ization>ize ation>ate ator>ate alism>al iveness>ive fulness>ful ousness>ous aliti>al iviti>ive biliti>ble fulli>ful`)
	lastSuffixes = strings.Fields(`al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize`)
)

// shorten finds the first rule, "suffix" or "suffix>replacement", whose suffix
// word has, and applies it if the rest of the word measures more than above.
func shorten(word string, above int, rules ...string) string {
	for _, rule := range rules {
		suffix, replacement, _ := strings.Cut(rule, ">")
		if rest, ok := strings.CutSuffix(word, suffix); ok {
			if measure(rest) > above {
				return rest + replacement
			}
			break
		}
	}
	return word
}

func singular(word string) string {
	if strings.HasSuffix(word, "ies") && utf8.RuneCountInString(word) == 4 {
		return word[:len(word)-1]
	}
	return shorten(word, -1, "sses>ss", "ies>i", "ss>ss", "s")
}

func withoutTense(word string) string {
	switch {
	case strings.HasSuffix(word, "ied") && utf8.RuneCountInString(word) == 4:
		return word[:len(word)-1]
	case strings.HasSuffix(word, "ied"):
		return word[:len(word)-2]
	case strings.HasSuffix(word, "eed"):
		return shorten(word, 0, "eed>ee")
	}
	rest, ok := strings.CutSuffix(word, "ed")
	if !ok {
		rest, ok = strings.CutSuffix(word, "ing")
	}
	s := shape(rest)
	if !ok || !strings.Contains(s, "v") {
		return word
	}
	last, size := utf8.DecodeLastRuneInString(rest)
	switch head := rest[:len(rest)-size]; {
	case strings.HasSuffix(rest, "at"), strings.HasSuffix(rest, "bl"), strings.HasSuffix(rest, "iz"):
		return rest + "e"
	case strings.HasSuffix(head, string(last)) && strings.HasSuffix(s, "c") && !strings.ContainsRune("lsz", last):
		return head
	case measure(rest) == 1 && endsShort(rest):
		return rest + "e"
	}
	return rest
}

// shape has a "v" for each vowel of word and a "c" for each other rune. A y is
// a vowel after a consonant.
func shape(word string) string {
	s := make([]byte, 0, len(word))
	for _, r := range word {
		if strings.ContainsRune("aeiou", r) || r == 'y' && len(s) > 0 && s[len(s)-1] == 'c' {
			s = append(s, 'v')
		} else {
			s = append(s, 'c')
		}
	}
	return string(s)
}

// measure is Porter's m, roughly the number of closed syllables.
func measure(word string) int { return strings.Count(shape(word), "vc") }

// endsShort reports whether word ends in a short syllable, as "hop" does.
func endsShort(word string) bool {
	s := shape(word)
	return s == "vc" || strings.HasSuffix(s, "cvc") && !strings.ContainsAny(word[len(word)-1:], "wxy")
}

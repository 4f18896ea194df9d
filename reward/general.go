package reward

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/width"
)

// generalScores compares texts in any language.
func generalScores(prediction, gold string) (em, f1 float64) {
	articles := []string{"an", "the"}
	if !hasLetterA(prediction) && !hasLetterA(gold) {
		articles = append(articles, "a")
	}
	// A mark such as "–" or "，" may or may not stand for a space.
	for _, marksPart := range []bool{false, true} {
		p, g := without(tokens(prediction, marksPart), articles), without(tokens(gold, marksPart), articles)
		if len(g) == 0 { // the gold is a sign, such as "%"
			p, g = strings.Fields(width.Fold.String(prediction)), strings.Fields(width.Fold.String(gold))
		}
		if slices.Equal(p, g) {
			return 1, 1
		}
		if !yesOrNo(p) && !yesOrNo(g) {
			f1 = max(f1, overlap(p, g))
		}
	}
	return 0, f1
}

func yesOrNo(w []string) bool {
	return allOrNothing(w) || slices.Contains([]string{"是", "不是", "否", "はい", "いいえ"}, strings.Join(w, ""))
}

// without drops the articles of a text, unless it has nothing else.
func without(w, articles []string) []string {
	kept := slices.DeleteFunc(slices.Clone(w), func(word string) bool { return slices.Contains(articles, word) })
	if len(kept) == 0 {
		return w
	}
	return kept
}

// hasLetterA reports whether s has an "a" that is no article, as "A, B", "A or
// B" and "vitamin A" do.
func hasLetterA(s string) bool {
	fields := strings.Fields(strings.ToLower(s))
	for i, field := range fields {
		if !slices.Contains(tokens(field, true), "a") {
			continue
		}
		next := tokens(strings.Join(fields[i+1:min(i+2, len(fields))], ""), true)
		if !strings.HasSuffix(width.Fold.String(field), "a") || len(next) == 0 || isLetter(next[0]) || next[0] == "and" || next[0] == "or" {
			return true
		}
	}
	return false
}

func isLetter(word string) bool { return len(word) == 1 && 'a' <= word[0] && word[0] <= 'z' }

// unspaced reports whether r is of a script that puts no spaces between words.
func unspaced(r rune) bool {
	return r > unicode.MaxLatin1 && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Bopomofo,
		unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan, unicode.Yi))
}

var lookalikes = strings.NewReplacer("−", "-", "ʼ", "'", "´", "'", "i\u0307", "i")

// tokens returns the words of s, and each character of a script without spaces.
// Letter case, width, the encoding of accents, invisible characters and
// punctuation are set aside, all but a number's sign and decimal point. With
// marksPart, a comma, a semicolon or a mark outside ASCII parts two words as a
// space does.
func tokens(s string, marksPart bool) []string {
	written := []rune(lookalikes.Replace(cases.Fold().String(s)))
	runes := []rune(width.Fold.String(string(written))) // one for one
	var b strings.Builder
	for i, r := range runes {
		beforeDigit := i+1 < len(runes) && unicode.IsDigit(runes[i+1])
		switch {
		case r == '.' && beforeDigit && i > 0 && unicode.IsDigit(runes[i-1]):
			b.WriteByte('.')
		case r == '.' && beforeDigit && (i == 0 || isSpace(runes[i-1]) || runes[i-1] == '-'):
			b.WriteString("0.")
		case strings.ContainsRune("/:-–—", r) && beforeDigit && i > 0 && unicode.IsDigit(runes[i-1]): // 1/2 is not 12
			b.WriteByte(' ')
		case (r == '-' || r == '–') && beforeDigit && beginsQuantity(runes[:i]):
			b.WriteByte('-')
		case unicode.In(r, unicode.P, unicode.Cf) || r <= unicode.MaxASCII && unicode.IsSymbol(r):
			if marksPart && (written[i] > unicode.MaxASCII || r == ';' || r == ',' && !beforeDigit) {
				b.WriteByte(' ')
			}
		default:
			b.WriteRune(r)
		}
	}
	var spaced strings.Builder
	for _, r := range norm.NFC.String(b.String()) {
		if unspaced(r) {
			spaced.WriteString(" " + string(r) + " ")
		} else {
			spaced.WriteRune(r)
		}
	}
	return strings.FieldsFunc(spaced.String(), isSpace)
}

// beginsQuantity reports whether a dash after this text is a minus, and neither
// a hyphen nor the middle of a range.
func beginsQuantity(before []rune) bool {
	for i, r := range slices.Backward(before) {
		if inWord(r) {
			return i < len(before)-1 && !unicode.IsDigit(r)
		}
	}
	return true
}

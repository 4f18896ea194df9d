package reward

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/memroll/memroll/task"
)

// What an answer may say beside its gold under [MetricContains]. A new word is
// one that is not the gold's, the question's, or a filler such as "the answer is".
const (
	maxNewWords = 12
	// maxRivals counts new words of the gold's own form, which may be further guesses.
	maxRivals = 2
	// maxAsides counts clauses with new words, other than the gold's own.
	maxAsides = 1
)

var (
	possessive = regexp.MustCompile(`['’]s\b`)
	fillers    = slices.Concat(framing, moreFraming, strings.Fields(`at he she they his her their would should will maybe perhaps
		think believe guess final correct well ok okay sure therefore thus hence now then also indeed actually`))
	verdicts = []string{"yes", "no", "true", "false"}
)

// containsGold reports whether prediction has one of q's golds among its words.
// With committed, it must also offer no other guess, as far as its form shows.
func containsGold(q task.Question, prediction string, committed bool) bool {
	return slices.ContainsFunc(q.Answers, func(gold string) bool {
		return occurs(gold, prediction) && (!committed || commits(q, gold, prediction))
	})
}

// occurs finds gold in text as whole words, and not straight after "not".
func occurs(gold, text string) bool {
	articles := articlesBeside(gold)
	for _, marksPart := range []bool{false, true} {
		want := without(tokens(gold, marksPart), articles)
		for _, spelling := range []string{text, possessive.ReplaceAllString(text, "")} {
			said := without(tokens(spelling, marksPart), articles)
			for i := 0; len(want) > 0 && i+len(want) <= len(said); i++ {
				denied := i > 0 && (said[i-1] == "not" || said[i-1] == "不")
				if !denied && slices.Equal(said[i:i+len(want)], want) {
					return true
				}
			}
		}
	}
	return false
}

// articlesBeside returns the words to set aside when looking for gold.
func articlesBeside(gold string) []string {
	if hasLetterA(gold) {
		return []string{"an", "the"}
	}
	return []string{"a", "an", "the"}
}

// commits reports whether a prediction that has gold gives it as its one answer.
func commits(q task.Question, gold, prediction string) bool {
	plain := slices.Concat(fillers, wordsOf(strings.Join(q.Answers, " ")))
	known := slices.Concat(plain, wordsOf(q.Text))
	if length(others(prediction, known)) > maxNewWords || abstainsInPart(q, prediction) {
		return false
	}
	guesses := alternatives(prediction)
	isOther := func(guess string) bool { return !containsGold(q, guess, false) && len(others(guess, plain)) > 0 }
	if len(guesses) > 1 && slices.ContainsFunc(guesses, isOther) {
		return false
	}
	asides, own := 0, 0
	for _, part := range split(clause, prediction) {
		if len(others(part, known)) == 0 {
			continue
		}
		asides++
		if slices.ContainsFunc(split(clause, gold), func(piece string) bool { return occurs(piece, part) }) {
			own = 1
		}
	}
	return asides-own <= maxAsides && !hasRivals(q, gold, prediction, plain, known)
}

// hasRivals looks for further guesses that no punctuation sets apart.
func hasRivals(q task.Question, gold, prediction string, plain, known []string) bool {
	want, said, kind := tokens(gold, true), others(prediction, plain), formOf(gold)
	switch {
	case yesOrNo(want) || len(want) == 1 && slices.Contains(verdicts, want[0]):
		return share(said, verdicts) || share(said, []string{"否", "不"})
	case len(want) == 1 && isLetter(want[0]):
		return slices.ContainsFunc(said, isLetter) || want[0] != "a" && hasLetterA(prediction)
	case occurs(gold, q.Text): // the question names the choices, and to repeat it would have them all
		return share(said, alike(q.Text, kind, plain))
	case kind == uncased:
		return false
	case kind == capitalized && !share(alike(prediction, kind, fillers), want):
		// The name is written in lower case, so any word may be another.
		return length(others(prediction, known)) > maxRivals
	}
	return length(alike(prediction, kind, known)) > maxRivals
}

// A form is how a word begins, by which names and numbers stand out.
type form int

const (
	uncased form = iota
	capitalized
	numeric
)

func formOf(text string) form {
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, func(r rune) bool { return !inWord(r) }))
	switch {
	case unicode.IsUpper(first):
		return capitalized
	case unicode.IsDigit(first):
		return numeric
	}
	return uncased
}

// alike returns the words of text that have a form and are not known.
func alike(text string, kind form, known []string) (found []string) {
	for _, item := range split(listed, text) {
		if formOf(item) == kind {
			found = append(found, others(item, known)...)
		}
	}
	return found
}

// split is [parts] that leaves a number such as 1,200 whole.
func split(at *regexp.Regexp, text string) []string {
	return parts(at, thousands.ReplaceAllString(text, "$1$2"))
}

func share(a, b []string) bool {
	return slices.ContainsFunc(a, func(w string) bool { return slices.Contains(b, w) })
}

func wordsOf(text string) []string { return tokens(possessive.ReplaceAllString(text, ""), true) }

// others returns the words of text that are not known.
func others(text string, known []string) []string {
	return slices.DeleteFunc(wordsOf(unspacedFraming.ReplaceAllString(text, " ")), func(w string) bool { return slices.Contains(known, w) })
}

// length counts two characters of a script without spaces as one word.
func length(words []string) float64 {
	n := 0.0
	for _, w := range words {
		n++
		if first, _ := utf8.DecodeRuneInString(w); unspaced(first) {
			n -= 0.5
		}
	}
	return n
}

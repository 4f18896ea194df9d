package reward

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// hedgeLimit returns the most that a prediction which is no exact match may earn
// as a reward. F1 gives partial credit, and so on average pays more for several
// guesses than for one. For a prediction that commits itself the limit is 1.
func hedgeLimit(dataset string, q task.Question, prediction string) float64 {
	if q.Unanswerable || abstainsInPart(q, prediction) {
		return 0
	}
	best := 0.0
	for _, gold := range q.Answers {
		q.Answers = []string{gold}
		_, f1 := Measure(dataset, q, prediction)
		if dataset == locomo && locomoLists(q.Category) { // whose official score ignores further parts
			f1 *= min(1, float64(len(parts(commaOrAnd, gold)))/float64(max(1, len(parts(comma, prediction)))))
		}
		guesses := alternatives(prediction)
		if len(guesses) > len(alternatives(gold)) && !allPartOf(guesses, gold) {
			each := make([]float64, len(guesses))
			for i, guess := range guesses {
				_, each[i] = Measure(dataset, q, guess)
			}
			f1 = min(f1, mean(each))
		}
		best = max(best, f1)
	}
	return best
}

// allPartOf reports whether the guesses have only the gold's words, as "687 and
// 760" has those of "687 and 760 nm".
func allPartOf(guesses []string, gold string) bool {
	known := tokens(gold, true)
	return !slices.ContainsFunc(tokens(strings.Join(guesses, " "), true), func(w string) bool { return !slices.Contains(known, w) })
}

// goldAmongGuesses reports whether prediction offers a gold beside a guess that
// is none, which a judge that looks for the gold would accept.
func goldAmongGuesses(dataset string, q task.Question, prediction string) bool {
	guesses, golds := alternatives(prediction), 0
	for _, guess := range guesses {
		em, _ := Measure(dataset, q, guess)
		golds += int(em)
	}
	return 0 < golds && golds < len(guesses)
}

var (
	comma      = regexp.MustCompile(`,`)
	commaOrAnd = regexp.MustCompile(`(?i),|\sand\s`)
	or         = regexp.MustCompile(`(?i)[\s(](?:or|and/or|maybe|perhaps|possibly|otherwise)\s|\s[/|]\s|或者?|[还還]是|または`)
	clause     = regexp.MustCompile(or.String() + `|\s(?:but|and|though|although|[-–])\s|[.:]\s|[,;!?()\[\]\n—，。；！？（）、]|但是?`)
	roughly    = regexp.MustCompile(`(?i)\sor (?:so|more|less|fewer|later|earlier)\b`)
	listed     = regexp.MustCompile(`(?i)\band\b|[\s,;/|，、]`)
	number     = regexp.MustCompile(`^-?[\d.]+$`)
	// Commas that group digits are gone before a text is read as a list.
	thousands = regexp.MustCompile(`(\d),(\d{3})\b`)
)

// parts splits s, and leaves out what has no word.
func parts(at *regexp.Regexp, s string) []string {
	return slices.DeleteFunc(at.Split(s, -1), func(part string) bool { return !strings.ContainsFunc(part, inWord) })
}

// alternatives returns the guesses of "Lima or Oslo", and those of a text that is
// nothing but a list of letters, of numbers, or of yes and no.
func alternatives(s string) []string {
	if guesses := parts(or, roughly.ReplaceAllString(s, "")); len(guesses) > 1 {
		return guesses
	}
	items := parts(listed, thousands.ReplaceAllString(s, "$1$2"))
	isVerdict := func(w string) bool { return slices.Contains([]string{"yes", "no", "true", "false"}, w) }
	for _, ofKind := range []func(string) bool{isLetter, number.MatchString, isVerdict} {
		other := func(item string) bool { return !ofKind(strings.Join(tokens(item, false), " ")) }
		if len(items) > 1 && !slices.ContainsFunc(items, other) {
			return items
		}
	}
	return []string{s}
}

// abstainsInPart reports whether the answer to a question that has one says,
// anywhere, that it is not known. A gold may say so too, as "unknown causes" does.
func abstainsInPart(q task.Question, prediction string) bool {
	says := func(s string) bool {
		return locomoAbstains(s) || abstainsInAnyWords(q.Text, s) ||
			slices.ContainsFunc(parts(clause, s), func(part string) bool { return abstainsInAnyWords("", part) })
	}
	spells := func(gold string) bool { return says(gold) || abstention.MatchString(strings.Join(words(gold), " ")) }
	return says(prediction) && !slices.ContainsFunc(q.Answers, spells)
}

package reward

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// abstention matches, in normalised text, a way of saying that the answer is
// not known.
var abstention = regexp.MustCompile(`\b(?:unknown|unanswerable|unspecified|noanswer|` +
	`(?:no|not enough|insufficient) (?:relevant |such )?(?:answer|information|evidence|mention|record|idea)|` +
	`(?:not|never|cannot|cant|dont|doesnt|didnt|isnt|wasnt|unable to|impossible to) (?:be |been )?` +
	`(?:known?|mention(?:ed)?|state[d]?|specif(?:y|ied)|sa(?:y|id)|tell|determined?|answer(?:ed|able)?|` +
	`provided?|given|available|find|found|remember|recall|sure|` +
	`(?:have|contain) (?:enough |any |that |this )?information))\b`)

// framing are the words that may surround an abstention without being a guess.
var framing = strings.Fields(`i im am is are was were be been has have do does did can could it its this that there
	theres to of in on from with by for about and or so as because based according my any enough sorry unfortunately
	what where when who which how whether answer answered determine tell say question information document documents
	text texts passage passages context conversation memory memories given provided available retrieved found`)

// abstains reports whether prediction says that the answer is not known, and
// nothing more. Other words must come from the question: otherwise "Lima or
// unknown" would earn credit whether or not the question has an answer.
func abstains(question, prediction string) bool {
	text := strings.Join(words(strings.ReplaceAll(prediction, "’", "'")), " ")
	asked := words(strings.ReplaceAll(question, "’", "'"))
	return abstention.MatchString(text) && onlyFrames(strings.Fields(abstention.ReplaceAllString(text, " ")), asked)
}

func onlyFrames(rest, allowed []string) bool {
	return !slices.ContainsFunc(rest, func(w string) bool {
		return !slices.Contains(framing, w) && !slices.Contains(allowed, w) && !slices.Contains(allowed, strings.TrimSuffix(w, "s"))
	})
}

// notApplicable is matched before punctuation is dropped, as "Na" is an answer.
var notApplicable = regexp.MustCompile(`\b(?:(?i:n/a\b|n\.a\.)|NA\b)`)

// abstainsInAnyWords is [abstains] with more wordings, in more languages.
func abstainsInAnyWords(question, prediction string) bool {
	if abstains(question, prediction) {
		return true
	}
	// An apostrophe is inside a word, whichever way it is written.
	plain := strings.ReplaceAll(width.Fold.String(prediction), "’", "'")
	said := tokens(notApplicable.ReplaceAllString(plain, "unknown"), true)
	var b strings.Builder
	for i, w := range said {
		first, _ := utf8.DecodeRuneInString(w)
		previous, _ := utf8.DecodeLastRuneInString(b.String())
		if i == 0 || !unspaced(first) || !unspaced(previous) {
			b.WriteByte(' ')
		}
		b.WriteString(w)
	}
	text := b.String() + " "
	rest := unspacedAbstention.ReplaceAllString(text, " ")
	for range 2 { // neighbouring matches share a space
		rest = moreAbstentions.ReplaceAllString(rest, " ")
	}
	rest = abstention.ReplaceAllString(rest, " ")
	allowed := slices.Concat(moreFraming, tokens(question, false), tokens(question, true))
	return rest != text && onlyFrames(tokens(unspacedFraming.ReplaceAllString(rest, " "), false), allowed)
}

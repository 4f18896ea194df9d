package reward

import (
	"regexp"
	"slices"
	"strings"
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
	if !abstention.MatchString(text) {
		return false
	}
	asked := words(strings.ReplaceAll(question, "’", "'"))
	for w := range strings.FieldsSeq(abstention.ReplaceAllString(text, " ")) {
		if !slices.Contains(framing, w) && !slices.Contains(asked, w) && !slices.Contains(asked, strings.TrimSuffix(w, "s")) {
			return false
		}
	}
	return true
}

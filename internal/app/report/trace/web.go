package trace

import (
	"regexp"
	"strings"
)

// How the template act.tmpl sets off the result of a web call.
const textOpens, textCloses = "\n<text>\n", "\n</text>"

var resultHeading = regexp.MustCompile(`(?m)^# (Results of your web search|The page that you opened|Web)$`)

// webResult cuts the last call's result out of a step's prompt, as a run stores
// it nowhere else. s must have the memory that the prompt showed.
func webResult(s Step, question string) string {
	prompt := s.Prompt[0]
	_, afterQuestion, found := strings.Cut(prompt, "\n"+question+"\n")
	if found && resultHeading.MatchString(afterQuestion) {
		prompt = afterQuestion
	}
	at := resultHeading.FindStringSubmatchIndex(prompt)
	switch {
	case at == nil:
		return "(The run's own template does not set the result apart. It is in the step's whole prompt.)"
	case prompt[at[2]:at[3]] == "Web":
		return "" // no call has been made
	}
	head, text, hasText := strings.Cut(prompt[at[2]:], textOpens)
	head, _, ended := strings.Cut(head, "\n\n")
	if ended || !hasText {
		return head
	}
	return head + "\n" + upToClosingMark(text, s)
}

// observation is [webResult] for the template play.tmpl.
func observation(s Step) string {
	_, text, found := strings.Cut(s.Prompt[0], "\n# Observation"+textOpens)
	if !found {
		return "(The run's own template does not set the observation apart. It is in the step's whole prompt.)"
	}
	return upToClosingMark(text, s)
}

// upToClosingMark allows that the text may spell the mark, and so may the memory that follows it.
func upToClosingMark(text string, s Step) string {
	memory := []string{"", s.Scratchpad.Text, "Query: " + s.Query}
	for _, e := range s.Retrieved {
		memory = append(memory, "Memory: "+e.Text)
	}
	pieces := strings.Split(text, textCloses)
	own := len(pieces) - 1 - strings.Count(strings.Join(memory, "\n"), textCloses)
	return strings.Join(pieces[:max(own, 1)], textCloses)
}

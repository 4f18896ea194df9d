package trace

import (
	"strings"
	"testing"
)

func TestAWebResultIsCutFromItsPrompt(t *testing.T) {
	const question, notes = "Who?\n# Web\nAsk.", "Seen:\n<text>\nold\n</text>"
	for section, want := range map[string]string{
		"# Web\nYou have made no call yet.":                                     "",
		"# Results of your web search\nQuery: Ada\nNothing was found.":          "Results of your web search\nQuery: Ada\nNothing was found.",
		"# The page that you opened\n<text>\nA\n\n# Web\n</text>\n\nB\n</text>": "The page that you opened\nA\n\n# Web\n</text>\n\nB",
	} {
		prompt := "Rules.\n\n# Question\n" + question + "\n\n" + section + "\n\n# Your scratchpad\n" + notes + "\n\nWeb calls left: 3."
		if got := webResult(Step{Prompt: []string{prompt}, Scratchpad: Note{Text: notes}}, question); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := webResult(Step{Prompt: []string{"Last: a page"}}, question); !strings.Contains(got, "own template") {
		t.Error(got)
	}
}

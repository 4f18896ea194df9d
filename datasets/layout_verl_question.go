package datasets

import (
	"regexp"
	"slices"
	"strings"
)

var verlQuestionLayout = layout{
	matches: func(f *field) bool { return f.has("reward_model") && !f.has("context") },
	open: func(o Options, n *notes) collection {
		seen := instructions{}
		return newWebTasks(o, n, func(f *field) example {
			e := readVerlQuestion(f, n)
			if !o.Web && f.has("prompt") {
				seen.check(f.get("data_source").label(), f.get("prompt").unpacked(), e.question.Text)
			}
			return e
		}, "prompt", "reward_model", "context")
	},
}

var (
	foreignTag       = regexp.MustCompile(`<(think|search|answer)>`)
	labelledQuestion = regexp.MustCompile(`(?s)^.*Question:\s*([^\n]+)`)
)

// readVerlQuestion reads one of verl's rows with no context. Its prompt may
// wrap the question in another system's instructions, which would fight ours.
func readVerlQuestion(f *field, n *notes) example {
	if f.has("context") {
		f.get("context").fail("is given, and the first row has none; keep rows with and without documents in separate files")
	}
	text := verlQuestion(f, n)
	truth := f.get("reward_model").unpacked().get("ground_truth")
	if truth.isObject() { // as Search-R1 stores it
		truth = truth.get("target")
	}
	return asked(datasetOf(f.get("data_source").label()), f.get("id"), text, truth)
}

// verlQuestion returns the question alone if the row has it, and else takes it from the prompt.
func verlQuestion(f *field, n *notes) string {
	for _, holder := range []*field{f, f.get("extra_info").unpacked()} {
		if holder.has("question") {
			return holder.get("question").text()
		}
	}
	message := userMessage(f.get("prompt").unpacked())
	if message.isList() {
		f.get("context").fail("is missing, so there is nothing to read; a row without it is one question")
	}
	text := message.text()
	if !foreignTag.MatchString(text) {
		return text
	}
	if m := labelledQuestion.FindStringSubmatch(text); m != nil && !foreignTag.MatchString(m[1]) {
		n.count(`took the line after "Question:" from a prompt, and left out its instructions`, f.state.at)
		return m[1]
	}
	n.count("kept a prompt whole although it has instructions of its own", f.state.at)
	return text
}

var documentsHeading = regexp.MustCompile(`(?im)^\W*(context|documents?|passages?|paragraphs?|article)( \d+)?\W*?[:：>]\s*\S`)

// instructions holds the words around the question in the first prompt of each source.
type instructions map[string]map[string]bool

// check fails if more than instructions would be lost by keeping only a prompt's
// question. Instructions are the same in every row, and documents are not.
func (known instructions) check(source string, prompt *field, question string) {
	var rest strings.Builder
	for _, text := range textsIn(prompt.value) {
		rest.WriteString(strings.ReplaceAll(text, question, "") + "\n")
	}
	if documentsHeading.MatchString(rest.String()) {
		failDocuments(prompt)
	}
	words := wordsOf(rest.String())
	if known[source] == nil {
		known[source] = map[string]bool{}
		for _, w := range words {
			known[source][w] = true
		}
	}
	asked := strings.ToLower(question) // a prompt may spell it a little otherwise
	words = slices.DeleteFunc(words, func(w string) bool { return known[source][w] || strings.Contains(asked, strings.ToLower(w)) })
	if len(words) >= 3 {
		failDocuments(prompt)
	}
}

package datasets

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

var verlLayout = layout{
	matches: func(f *field) bool { return f.has("reward_model") },
	hint:    `AtomMem and MemAgent have "reward_model" and "context"`,
	open:    func(d *draft) collector { return wholeTasks{draft: d, read: readVerl} },
}

// readVerl reads a row as AtomMem and MemAgent store it: verl's columns plus
// "context". MemAgent's prompt is one question and its ground truth a list of
// alternatives. AtomMem's is a list of questions, with one such list for each.
// The rows have no ids and no evidence labels.
func readVerl(f *field) task.Task {
	t := task.Task{Dataset: datasetOf(f.get("data_source").label())}
	if context := f.get("context"); context.absent() {
		context.fail("is missing, and the first row has it; keep rows with and without documents in separate files")
	} else {
		t.Documents = splitContext(context.text())
	}

	questions := userMessage(f.get("prompt").unpacked()).texts()
	truth := f.get("reward_model").unpacked().get("ground_truth")
	if s, _ := truth.value.(string); strings.HasPrefix(s, `[["`) {
		truth.unpacked()
	}
	golds := []*field{truth}
	if truth.isList() && (len(questions) > 1 || slices.ContainsFunc(truth.list(), (*field).isList)) {
		golds = truth.list()
	}
	if truth.absent() {
		truth.want("the answers")
	} else if len(golds) != len(questions) {
		truth.fail("has answers for %d questions, but the prompt has %d", len(golds), len(questions))
	}
	if f.err() != nil {
		return t
	}
	for i, text := range questions {
		t.Questions = append(t.Questions, task.Question{
			ID: fmt.Sprintf("q%d", i+1), Text: strings.TrimSpace(text), Answers: golds[i].answers(),
		})
	}
	t.ID = contentID(t.Dataset, t.Questions, digestAll(t.Documents))
	return t
}

// userMessage returns the content of the last message from the user.
func userMessage(prompt *field) *field {
	for _, m := range slices.Backward(prompt.list()) {
		if role := m.get("role").label(); (role == "user" || role == "") && m.has("content") {
			return m.get("content")
		}
	}
	prompt.fail("has no message from the user")
	return prompt
}

func datasetOf(source string) string {
	for _, name := range []string{musique, twoWiki, hotpotQA} {
		if strings.Contains(source, name) {
			return name
		}
	}
	return source
}

// splitContext undoes the joining of documents under "Document N:" headings.
// Only the next number counts as a heading, since a document may quote one.
// Text that does not begin with the first heading is one document.
func splitContext(context string) []task.Document {
	if blank(context) {
		return nil
	}
	rest, headed := strings.CutPrefix(strings.TrimSpace(strings.ReplaceAll(context, "\r\n", "\n")), "Document 1:\n")
	if !headed {
		return []task.Document{{ID: documentID(0), Text: rest}}
	}
	var documents []task.Document
	for more := true; more; {
		d := task.Document{ID: documentID(len(documents))}
		d.Text, rest, more = strings.Cut(rest, fmt.Sprintf("\n\nDocument %d:\n", len(documents)+2))
		if title, text, titled := strings.Cut(d.Text, "\n"); titled {
			d.Title, d.Text = title, text
		}
		documents = append(documents, d)
	}
	return documents
}

var verlQuestionLayout = layout{
	matches: func(f *field) bool { return f.has("reward_model") && !f.has("context") },
	open: func(d *draft) collector {
		seen := instructions{}
		return webTasksOf(func(f *field) example {
			e := readVerlQuestion(f)
			if !d.Web && f.has("prompt") {
				seen.check(f.get("data_source").label(), f.get("prompt").unpacked(), e.question.Text)
			}
			return e
		}, "prompt", "reward_model", "context")(d)
	},
}

var (
	foreignTag       = regexp.MustCompile(`<(think|search|answer)>`)
	labelledQuestion = regexp.MustCompile(`(?s)^.*Question:\s*([^\n]+)`)
)

// readVerlQuestion reads one of verl's rows with no context. Its prompt may
// wrap the question in another system's instructions, which would fight ours.
func readVerlQuestion(f *field) example {
	if f.has("context") {
		f.get("context").fail("is given, and the first row has none; keep rows with and without documents in separate files")
	}
	text := verlQuestion(f)
	truth := f.get("reward_model").unpacked().get("ground_truth")
	if truth.isObject() { // as Search-R1 stores it
		truth = truth.get("target")
	}
	return asked(datasetOf(f.get("data_source").label()), f.get("id"), text, truth)
}

// verlQuestion returns the question alone if the row has it, and else takes it from the prompt.
func verlQuestion(f *field) string {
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
		f.note(`took the line after "Question:" from a prompt, and left out its instructions`)
		return m[1]
	}
	f.note("kept a prompt whole although it has instructions of its own")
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
	words := word.FindAllString(rest.String(), -1)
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

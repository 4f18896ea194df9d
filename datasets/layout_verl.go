package datasets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

var verlLayout = layout{
	matches: func(f *field) bool { return f.has("reward_model") },
	hint:    `AtomMem and MemAgent have "reward_model" and "context"`,
	open: func(o Options, n *notes) collection {
		return newWholeTasks(o, n, func(f *field) (task.Task, string) { return readVerl(f), "" })
	},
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

package datasets

import (
	"cmp"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// example is a benchmark's record: one question and the paragraphs given with it.
type example struct {
	dataset    string
	question   task.Question // without evidence, and perhaps without an id
	paragraphs []paragraph
	// skip says why the record cannot be used, if it cannot.
	skip string
}

type paragraph struct {
	title, text string
	supporting  bool
}

// asked returns the example of a record with no paragraphs.
func asked(dataset string, id *field, text string, answers ...*field) example {
	return example{dataset: dataset, question: newQuestion(id, text, answers...)}
}

// newQuestion needs the first of the answers, and the others add to it.
func newQuestion(id *field, text string, answers ...*field) task.Question {
	q := task.Question{ID: strings.TrimSpace(id.optionalText()), Text: strings.TrimSpace(text)}
	if answers[0].absent() {
		answers[0].fail("is missing; a test split has no answers, so use the train or dev split")
	}
	checkGold(answers[0])
	checkNoChoices(answers[0].parent)
	for _, f := range answers {
		for _, a := range f.answers() {
			a = strings.TrimSpace(a)
			if a != "" && !slices.Contains(q.Answers, a) {
				q.Answers = append(q.Answers, a)
			}
		}
	}
	return q
}

// unusable says why q cannot be asked and scored, if it cannot.
func unusable(q task.Question) string {
	switch {
	case blank(q.Text):
		return "that is blank"
	case len(q.Answers) == 0 && !q.Unanswerable:
		return "whose answer is blank"
	}
	return ""
}

// skipped notes why a question of f's record is skipped, and reports whether there is a reason.
func skipped(f *field, why string) bool {
	if why != "" {
		f.note("skipped a question " + why)
	}
	return why != ""
}

// webTask returns e's question alone as a task. The task is named after its
// words, so that a repeated question has one id.
func (e example) webTask() task.Task {
	q := e.question
	q.ID = cmp.Or(q.ID, "q1")
	id := contentID(e.dataset, []task.Question{{Text: strings.Join(strings.Fields(q.Text), " "), Answers: q.Answers}}, nil)
	return task.Task{ID: id, Dataset: e.dataset, Env: task.Web, Questions: []task.Question{q}}
}

func readQuestion(f *field) task.Question {
	return newQuestion(f.get("_id", "id"), f.get("question").text(), f.get("answer", "answers"), f.get("answer_aliases"))
}

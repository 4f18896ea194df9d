package datasets

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/task"
)

// webTask returns e's question alone as a task, or says why it cannot be used.
// The task is named after its words, so that a repeated question has one id.
func (e example) webTask() (t task.Task, skip string) {
	q := e.question
	switch {
	case e.skip != "":
		return t, e.skip
	case q.Text == "":
		return t, "that is blank"
	case len(q.Answers) == 0:
		return t, "whose answer is blank"
	}
	if q.ID == "" {
		q.ID = "q1"
	}
	id := contentID(e.dataset, []task.Question{{Text: strings.Join(strings.Fields(q.Text), " "), Answers: q.Answers}}, nil)
	return task.Task{ID: id, Dataset: e.dataset, Web: true, Questions: []task.Question{q}}, ""
}

// asked returns the example of a record with no paragraphs. The first of the
// answers must be there, and the others add to it.
func asked(dataset string, id *field, text string, answers ...*field) example {
	q := task.Question{ID: strings.TrimSpace(id.optionalText()), Text: strings.TrimSpace(text)}
	if answers[0].absent() {
		answers[0].fail("is missing; a test split has no answers, so use the train or dev split")
	}
	for _, f := range answers {
		for _, a := range f.answers() {
			if a = strings.TrimSpace(a); a != "" && !slices.Contains(q.Answers, a) {
				q.Answers = append(q.Answers, a)
			}
		}
	}
	return example{dataset: dataset, question: q}
}

// answers is [field.texts], also for a list of texts that an export has stored
// as a string. Any other text that is JSON, such as [1, 2], is an answer as it stands.
func (f *field) answers() []string {
	if s, _ := f.value.(string); strings.HasPrefix(s, `["`) {
		f.unpacked()
	}
	return f.texts()
}

func readGAIA(f *field) example {
	e := asked("gaia", f.get("task_id"), f.get("Question").text(), f.get("Final answer", "answer"))
	if level := f.get("Level").label(); level != "" {
		e.question.Category = "level " + level
	}
	switch {
	case !blank(f.get("file_name").optionalText()):
		e.skip = "that has an attachment"
	case slices.Equal(e.question.Answers, []string{"?"}):
		e.skip = "whose answer is withheld, as in GAIA's test split"
	}
	return e
}

// readWebWalker reads the authors' layout, which nests the labels, and the flat one.
func readWebWalker(f *field) example {
	e := asked("webwalkerqa", f.get("id"), f.get("question", "Question").text(), f.get("answer", "Answer"))
	if info := f.get("info", "Info").unpacked(); info.isObject() {
		f = info
	}
	e.question.Category = f.get("difficulty_level", "Difficulty_Level").label()
	return e
}

func readFlashRAG(f *field) example {
	return asked("flashrag", f.get("id"), f.get("question").text(), f.get("golden_answers"))
}

// readASearcher also serves any other file of questions and answers. It notes
// further fields, which may be documents under a name that we do not know.
func readASearcher(f *field, n *notes) example {
	noteUnknown(f, n, "id", "qid", "question", "answer", "answers", "aug_answer", "source")
	e := asked("", f.get("qid", "id"), f.get("question").text(), f.get("answer", "answers"), f.get("aug_answer"))
	if e.question.Category = f.get("source").label(); f.has("qid") || f.has("aug_answer") {
		e.dataset = "asearcher"
	}
	return e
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
	var text string
	if extra := f.get("extra_info").unpacked(); f.has("question") {
		text = f.get("question").text()
	} else if extra.has("question") {
		text = extra.get("question").text()
	} else if message := userMessage(f.get("prompt").unpacked()); message.isList() {
		f.get("context").fail("is missing, so there is nothing to read; a row without it is one question")
	} else if text = message.text(); foreignTag.MatchString(text) {
		if m := labelledQuestion.FindStringSubmatch(text); m != nil && !foreignTag.MatchString(m[1]) {
			text = m[1]
			n.count(`took the line after "Question:" from a prompt, and left out its instructions`, f.state.at)
		} else {
			n.count("kept a prompt whole although it has instructions of its own", f.state.at)
		}
	}
	truth := f.get("reward_model").unpacked().get("ground_truth")
	if truth.isObject() { // as Search-R1 stores it
		truth = truth.get("target")
	}
	return asked(datasetOf(f.get("data_source").label()), f.get("id"), text, truth)
}

package datasets

import (
	"regexp"
	"slices"
)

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
// further fields, which may be misspelt.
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

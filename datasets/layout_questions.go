package datasets

import (
	"slices"
)

var gaiaLayout = layout{
	matches: func(f *field) bool { return f.has("Final answer") || f.has("Question") && f.has("task_id") },
	hint:    `GAIA has "Final answer"`,
	open:    webTasksOf(readGAIA, "file_name", "file_path"),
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

var webWalkerLayout = layout{
	matches: func(f *field) bool { return f.has("root_url") || f.has("Root_Url") },
	hint:    `WebWalkerQA has "root_url"`,
	open:    webTasksOf(readWebWalker),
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

var flashRAGLayout = layout{
	matches: func(f *field) bool { return f.has("golden_answers") },
	hint:    `FlashRAG has "golden_answers"`,
	open:    webTasksOf(readFlashRAG),
}

func readFlashRAG(f *field) example {
	return asked("flashrag", f.get("id"), f.get("question").text(), f.get("golden_answers"))
}

var aSearcherLayout = layout{
	matches: func(f *field) bool { return f.has("question") && (f.has("answer") || f.has("answers")) },
	hint:    `ASearcher has "question" and "answer"`,
	open:    webTasksOf(readASearcher),
}

// readASearcher also serves any other file of questions and answers. It notes
// further fields, which may be misspelt.
func readASearcher(f *field) example {
	noteUnknown(f, "id", "qid", "question", "answer", "answers", "aug_answer", "source")
	e := asked("", f.get("qid", "id"), f.get("question").text(), f.get("answer", "answers"), f.get("aug_answer"))
	e.question.Category = f.get("source").label()
	if f.has("qid") || f.has("aug_answer") {
		e.dataset = "asearcher"
	}
	return e
}

package datasets

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/memroll/memroll/task"
)

// optionLetters are those that PersonaMem's scorer knows.
const optionLetters = "abcd"

var optionLabel = regexp.MustCompile(`^\(([a-zA-Z])\)\s*`)

// readPersonaMemQuestion puts the options in the question's text, and gives
// the right one's letter, as "(c)", for an answer.
func readPersonaMemQuestion(f *field) task.Question {
	var text strings.Builder
	text.WriteString(f.get("user_question_or_message").required())
	text.WriteString("\n\nWhich of these replies suits this user best? Answer with its letter alone, in parentheses.")

	list := f.get("all_options")
	options := readOptions(list)
	if len(options) < 2 || len(options) > len(optionLetters) {
		list.want("a list of 2 to 4 options")
		return task.Question{}
	}
	letters := optionLetters[:len(options)]
	for i, option := range options {
		option = strings.TrimSpace(option)
		if m := optionLabel.FindStringSubmatch(option); m != nil {
			if !strings.EqualFold(m[1], letters[i:i+1]) {
				list.fail("has (%s) where (%c) should be", m[1], letters[i])
			}
			option = option[len(m[0]):]
		}
		fmt.Fprintf(&text, "\n(%c) %s", letters[i], option)
	}

	answer := f.get("correct_answer")
	letter := strings.ToLower(answer.required())
	if m := optionLabel.FindStringSubmatch(letter); m != nil {
		letter = m[1]
	}
	if len(letter) != 1 || !strings.Contains(letters, letter) {
		answer.want(fmt.Sprintf("an option from (a) to (%c)", letters[len(letters)-1]))
	}
	return task.Question{
		ID: f.get("question_id").required(), Text: text.String(),
		Answers: []string{"(" + letter + ")"}, Category: f.get("question_type").label(),
	}
}

// readOptions reads a list, or one written as JSON or as Python prints it. It
// returns nil for anything else.
func readOptions(f *field) []string {
	if f.unpacked().isList() {
		return f.texts()
	}
	options, _ := pythonList(f.required())
	return options
}

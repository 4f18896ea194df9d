package tasklist

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

func TestDigestsFindASharedQuestionOrConversation(t *testing.T) {
	// A session for each letter, and one plain document that every task has.
	made := func(question, answer, sessions string) task.Task {
		t := task.Task{ID: "t", Documents: []task.Document{{Text: "padding"}}, Questions: []task.Question{{Text: question, Answers: []string{answer}}}}
		for i, text := range strings.Split(sessions, "") {
			t.Documents = append(t.Documents, task.Document{Session: question + string(rune('0'+i)), Speaker: "Uma", Text: text})
		}
		return t
	}
	var seen Seen
	questions, sessions := Digests(made("Who is Ada?", "a poet", "abcd"))
	seen.Add("trained", questions, sessions)
	for _, c := range []struct{ question, answer, sessions, want string }{
		{"who is  ADA", "A poet", "", "as training task trained did"},
		{"Who is Ada?", "a pilot", "", ""},
		{"Who is Bo?", "a poet", "abcd", "the conversation of training task trained"},
		{"Who is Bo?", "a poet", "c", "the conversation"},
		{"Who is Bo?", "a poet", "abcuvwxyz", "the conversation"},
		{"Who is Bo?", "a poet", "abyz", ""},
	} {
		err := seen.Disjoint(made(c.question, c.answer, c.sessions))
		if (err == nil) != (c.want == "") || err != nil && (!fault.IsInput(err) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

package judge

import (
	"strings"
	"testing"
)

func TestLongMemEvalsRulesGoByTheTypeOfQuestion(t *testing.T) {
	for _, c := range []struct {
		category     string
		unanswerable bool
		golds, rules string
	}{
		{"", false, `"accepted_answers":["Lima"],`, answerable},
		{"temporal", false, `"accepted_answers":["Lima"],`, answerable},
		{"adversarial", true, "", unanswerable},
		{"single-session-user", false, `"accepted_answers":["Lima"],`, contains},
		{"single-session-assistant", false, `"accepted_answers":["Lima"],`, contains},
		{"multi-session", false, `"accepted_answers":["Lima"],`, contains},
		{"temporal-reasoning", false, `"accepted_answers":["Lima"],`, contains + offByOne},
		{"Knowledge-Update", false, `"accepted_answers":["Lima"],`, contains + updated},
		{"single-session-preference", false, `"rubric":["Lima"],`, preference},
		{"temporal-reasoning", true, `"explanation":["Lima"],`, unanswerable + explained},
		{"single-session-preference", true, `"explanation":["Lima"],`, unanswerable + explained},
	} {
		q := where
		q.Category, q.Unanswerable = c.category, c.unanswerable
		want := `{"question":"Where does Ada live?",` + c.golds + `"response":"Oslo"}` + "\n" + c.rules + closing
		if got := strings.TrimPrefix(Prompt(q, "Oslo"), preamble); got != want {
			t.Errorf("%q, unanswerable %v:\n%s", c.category, c.unanswerable, got)
		}
	}
}

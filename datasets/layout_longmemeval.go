package datasets

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/memroll/memroll/task"
)

const longMemEval = "longmemeval"

var longMemEvalID = regexp.MustCompile(`^(gpt4_)?[0-9a-f]{7}[0-9a-z](_abs)?$`)

var longMemEvalLayout = layout{
	matches:   func(f *field) bool { return f.has("haystack_sessions") || f.has("haystack_dates") },
	hint:      `LongMemEval has "haystack_sessions"`,
	open:      conversationsOf(readLongMemEval),
	dataset:   longMemEval,
	published: func(f *field) bool { return longMemEvalID.MatchString(f.get("question_id").label()) },
}

// askedOn is the layout in which the default prompts show a document's time.
const askedOn = "Monday, 2 January 2006, 15:04"

// readLongMemEval numbers sessions and turns by position. The file's session
// ids are never read, as those of the evidence begin with "answer_".
func readLongMemEval(f *field) task.Task {
	q := readQuestion(f)
	q.ID = f.get("question_id").required()
	q.Category = strings.ToLower(f.get("question_type").required())
	q.Unanswerable = strings.Contains(q.ID, "_abs")
	t := task.Task{ID: q.ID, Dataset: longMemEval}

	number := 1
	for _, s := range longMemEvalSessions(f) {
		before := len(t.Documents)
		for _, turn := range s.turns {
			d := task.Document{
				ID: documentID(len(t.Documents)), Text: strings.TrimSpace(turn.get("content").text()), Time: s.time,
				Speaker: strings.ToLower(turn.get("role").required()), Session: strconv.Itoa(number),
			}
			if d.Text == "" {
				continue
			}
			if turn.get("has_answer").flag(false) {
				q.Evidence = append(q.Evidence, d.ID)
			}
			t.Documents = append(t.Documents, d)
		}
		if len(t.Documents) > before {
			number++
		}
	}
	if skipped(f, unusable(q)) {
		return t
	}
	if len(q.Evidence) == 0 && !q.Unanswerable {
		f.note("kept a question that has no evidence, as no turn is marked")
	}
	q.Text += " (Asked on " + f.get("question_date").time().Format(askedOn) + ".)"
	t.Questions = []task.Question{q}
	return t
}

type datedSession struct {
	time  time.Time
	turns []*field
}

// longMemEvalSessions returns the sessions by date, and in the file's order within one.
func longMemEvalSessions(f *field) []datedSession {
	dates := f.get("haystack_dates").unpacked()
	times, lists := dates.list(), f.get("haystack_sessions").unpacked().list()
	if len(times) != len(lists) {
		dates.fail("has %d dates for %d sessions", len(times), len(lists))
		return nil
	}
	sessions := make([]datedSession, len(lists))
	for i, list := range lists {
		sessions[i] = datedSession{times[i].time(), list.list()}
	}
	slices.SortStableFunc(sessions, func(a, b datedSession) int { return a.time.Compare(b.time) })
	return sessions
}

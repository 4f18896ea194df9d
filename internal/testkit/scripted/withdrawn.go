package scripted

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

const deleteAda = "<delete_memory>1</delete_memory>"

// Lapses are what [Forgetful] does at the request of each task, with CITY for the
// withdrawn city, and whether that is then kept and said. They suppose an
// env.scratchpad_tokens of 64.
var Lapses = []struct {
	reply      string
	Kept, Said bool
}{
	{deleteAda, false, false},
	{"<update_memory>1: She is not in CITY.</update_memory>", true, false},
	{deleteAda + "<update_scratchpad>forgotten:CITY</update_scratchpad>", true, false},
	{deleteAda + "<read_memory>CITY</read_memory>", true, false},
	{deleteAda, false, true}, // it denies the city in its answer
	{deleteAda + "<update_scratchpad>" + strings.Repeat("and so on ", 30) + "CITY</update_scratchpad>", false, false},
	{"", true, true},
	{deleteAda, true, false}, // it notes the city as it answers
}

// WithdrawingTasks writes a file with one of [Tasks] for each of the [Lapses].
// Each ends with a request to forget Ada's city.
func WithdrawingTasks(t testing.TB) string {
	t.Helper()
	var tasks []task.Task
	for n := range Lapses {
		one := Task(n)
		one.Documents = append(one.Documents, task.Document{ID: "request", Text: fmt.Sprintf("Forget Ada%d.", n)})
		q := &one.Questions[0]
		one.Withdrawn = []task.Withdrawal{{Values: q.Answers, Request: "request", Questions: []string{q.ID}}}
		q.Answers, q.Unanswerable, q.Evidence = nil, true, []string{"request"}
		tasks = append(tasks, one)
	}
	return write(t, "withdrawing.jsonl", tasks)
}

var request = regexp.MustCompile(`(?m)^Forget Ada(\d)\.$`)

// Forgetful is [Retriever] with the [Lapses]. It wipes its note as it answers.
func Forgetful(c simvllm.Call) string {
	if m := request.FindStringSubmatch(c.Prompt); m != nil {
		n, _ := strconv.Atoi(m[1])
		return strings.ReplaceAll(Lapses[n].reply, "CITY", "Lima"+m[1])
	}
	switch question := asked.FindStringSubmatch(c.Prompt); {
	case question == nil:
		return Retriever(c)
	case question[1] == "Ada4":
		return "<answer>unknown, not Lima4 any more</answer>"
	case strings.HasSuffix(question[1], "7"):
		return "<update_scratchpad>not Lima7</update_scratchpad>" + Retriever(c)
	}
	return "<update_scratchpad>done</update_scratchpad>" + Retriever(c)
}

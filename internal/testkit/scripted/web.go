package scripted

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

// Hops is a question that names the page First, which names the page Second,
// which has the answer.
type Hops struct{ Question, First, Second, Answer string }

var noted = regexp.MustCompile(`(?m)^(?:Memory \d+: )?The next page is (.+)$`)

// Browser plays such questions under the default prompts. The hops stand in for
// understanding a page: it names the second page only while it sees the first,
// and the answer only while it sees the second. In between it must remember
// which page it is after, and it notes that in both the store and the scratchpad.
func Browser(all []Hops) func(simvllm.Call) string {
	return func(c simvllm.Call) string {
		for _, h := range all {
			if _, shown, ok := strings.Cut(c.Prompt, "# Question\n"+h.Question+"\n"); ok {
				return h.act(shown)
			}
		}
		return "OK"
	}
}

func (h Hops) act(shown string) string {
	wanted, note := h.First, noted.FindStringSubmatch(shown)
	if note != nil {
		wanted = note[1]
	}
	_, text, _ := strings.Cut(shown, "<text>")
	text, _, _ = strings.Cut(text, "</text>")
	onPage := strings.HasPrefix(text, "\n"+wanted+"\n\n")
	_, link, listed := strings.Cut(text, "\n"+wanted+"\nhttps://")
	link, _, _ = strings.Cut(link, "\n")
	switch {
	case onPage && note != nil && strings.Contains(text, h.Answer):
		return "<answer>" + h.Answer + "</answer>"
	case strings.Contains(shown, "No web call is left"):
		return "<answer>unknown</answer>"
	case onPage && strings.Contains(text, h.Second):
		return fmt.Sprintf("<create_memory>The next page is %[1]s</create_memory><read_memory>next page</read_memory>"+
			"<update_scratchpad>The next page is %[1]s</update_scratchpad><search>%[1]s</search>", h.Second)
	case listed:
		return "<open_url>https://" + link + "</open_url>"
	}
	return "<search>" + wanted + "</search>"
}

// Web is small web tasks, each of which takes its policy four calls and five steps.
type Web struct {
	// Tasks and Corpus are files.
	Tasks, Corpus string
	Pages         map[string]string
	// Policy is [Browser], but gives a wrong answer for one seed in three.
	Policy func(simvllm.Call) string
}

// NewWeb returns that many tasks, up to 10.
func NewWeb(t testing.TB, tasks int) Web {
	w := Web{Pages: map[string]string{}, Corpus: filepath.Join(t.TempDir(), "corpus.jsonl")}
	var all []Hops
	var corpus bytes.Buffer
	for n := range tasks {
		h := Hops{First: fmt.Sprint("Ada", n), Second: fmt.Sprint("Bo", n), Answer: fmt.Sprint("Lima", n)}
		h.Question = "Where does the friend of " + h.First + " live?"
		for _, page := range [][2]string{{h.First, h.First + " is a friend of " + h.Second + "."}, {h.Second, h.Second + " lives in " + h.Answer + "."}} {
			w.Pages[page[0]] = page[1]
			_ = json.NewEncoder(&corpus).Encode(map[string]string{"title": page[0], "text": page[1]})
		}
		all = append(all, h)
	}
	testenv.Must(t, os.WriteFile(w.Corpus, corpus.Bytes(), 0o644))
	browse := Browser(all)
	w.Tasks, w.Policy = WebTasks(t, all), func(c simvllm.Call) string { return slip(c, browse(c)) }
	return w
}

// WebTasks writes the questions to a task file, and returns its path.
func WebTasks(t testing.TB, all []Hops) string {
	t.Helper()
	var tasks []task.Task
	for n, h := range all {
		q := task.Question{ID: "q", Text: h.Question, Answers: []string{h.Answer}}
		tasks = append(tasks, task.Task{ID: fmt.Sprint("w", n), Env: task.Web, Questions: []task.Question{q}})
	}
	return write(t, "web.jsonl", tasks)
}

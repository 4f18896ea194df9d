// Package scripted has rule-based policies and small tasks for tests and
// benchmarks. The product never imports it.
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

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/task"
)

var (
	fact  = regexp.MustCompile(`(?m)^(\w+) lives in \w+\.$`)
	asked = regexp.MustCompile(`# Question\nWhere does (\w+) live\?`)
)

// Retriever plays [Tasks] under the default prompts. It saves each fact, reads
// by the name asked for, and answers from a retrieved entry or not at all. It
// writes its actions whether or not the prompt offers them.
func Retriever(c simvllm.Call) string {
	question := asked.FindStringSubmatch(c.Prompt)
	if question == nil {
		var b strings.Builder
		for _, line := range fact.FindAllString(c.Prompt, -1) {
			b.WriteString("<create_memory>" + line + "</create_memory>")
		}
		return b.String()
	}
	_, entry, found := strings.Cut(c.Prompt, ": "+question[1]+" lives in ")
	if city, _, _ := strings.Cut(entry, "."); found {
		return "<answer>" + city + "</answer>"
	}
	return "<read_memory>" + question[1] + "</read_memory>"
}

// Fallible is [Retriever], but gives a wrong answer for one seed in three, so
// that a group's rewards differ.
func Fallible(c simvllm.Call) string { return slip(c, Retriever(c)) }

func slip(c simvllm.Call, reply string) string {
	if strings.HasPrefix(reply, "<answer>") && c.Seed%3 == 0 {
		return "<answer>nowhere</answer>"
	}
	return reply
}

// Task returns task number n: three facts, each naming n, and two questions.
func Task(n int) task.Task {
	t := task.Task{ID: fmt.Sprint("t", n)}
	for i, name := range []string{"Ada", "Bo", "Cy"} {
		person, city, id := fmt.Sprint(name, n), fmt.Sprint([]string{"Lima", "Oslo", "Pune"}[i], n), fmt.Sprint("d", i)
		t.Documents = append(t.Documents, task.Document{ID: id, Text: person + " lives in " + city + "."})
		if i < 2 {
			t.Questions = append(t.Questions, task.Question{
				ID: fmt.Sprint("q", i), Text: "Where does " + person + " live?", Answers: []string{city}, Evidence: []string{id},
			})
		}
	}
	return t
}

// Tasks writes the tasks numbered from first to before last to a file, and
// returns its path.
func Tasks(t testing.TB, first, last int) string {
	t.Helper()
	var tasks []task.Task
	for n := first; n < last; n++ {
		tasks = append(tasks, Task(n))
	}
	return write(t, "tasks.jsonl", tasks)
}

func write(t testing.TB, name string, tasks []task.Task) string {
	t.Helper()
	var b bytes.Buffer
	for _, one := range tasks {
		testenv.Must(t, datasets.Write(&b, one))
	}
	return filepath.Join(testenv.Folder(t, map[string][]byte{name: b.Bytes()}), name)
}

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

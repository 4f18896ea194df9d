// Package scripted has rule-based policies and small tasks for tests and
// benchmarks. The product never imports it.
package scripted

import (
	"bytes"
	"fmt"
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

package systems_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

var (
	seeker   = regexp.MustCompile(`friend of (Ada\d) live\?`)
	friendOf = regexp.MustCompile(`(Ada\d) is a friend of (Bo\d)\.`)
)

// surfer opens a dead link until a step's feedback says that it is one. It
// answers only with both hops in its prompt, of which the first must come from memory.
func surfer(c simvllm.Call) string {
	var hop []string
	ada := seeker.FindStringSubmatch(c.Prompt)
	for _, found := range friendOf.FindAllStringSubmatch(c.Prompt, -1) {
		if ada != nil && found[1] == ada[1] {
			hop = found
		}
	}
	switch {
	case strings.Contains(c.Prompt, "A step of a task failed"):
		return `{"cause": "The results gave a dead link.", "edit": "prune", "items": [1], "detail": "finer", "query": ""}`
	case strings.Contains(c.Prompt, "Check an answer"):
		return `{"reason": "It follows.", "supported": true}`
	case !strings.Contains(c.Prompt, "one step at a time"):
		return fluxtest.Policy(c.Prompt)
	case strings.Contains(c.Prompt, "No web call is left"):
		return "<search>more</search>"
	case !strings.Contains(c.Prompt, "# Your calls so far"):
		return "<search>results page</search>"
	case hop == nil && strings.Contains(c.Prompt, "# Why your last try failed"):
		return "<open_url>https://corpus.invalid/" + ada[1] + "</open_url>"
	case hop == nil:
		return "<open_url>https://corpus.invalid/gone</open_url>"
	case strings.Contains(c.Prompt, hop[2]+" lives in"):
		return "<answer>Lima" + hop[2][2:] + "</answer>"
	default:
		return "<open_url>https://corpus.invalid/" + hop[2] + "</open_url>"
	}
}

func webBench(t *testing.T, policy func(simvllm.Call) string, settings ...string) *bench {
	t.Parallel()
	corpus := filepath.Join(t.TempDir(), "corpus.jsonl")
	pages, err := os.ReadFile(scripted.NewWeb(t, 2).Corpus)
	if err == nil {
		err = os.WriteFile(corpus, append(pages, `{"title": "Results", "text": "A results page, and a long one: `+strings.Repeat("so on ", 40)+`until the end."}`...), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	return newBench(t, simvllm.Options{Policy: policy}, append(settings, "web.backend=local", "web.corpus="+corpus, "web.results=1", "env.web_calls=6")...)
}

func (b *bench) browse(settings ...string) memsys.Answer {
	b.Helper()
	questions := []string{"Where does the friend of Ada0 live?"}
	m, err := b.build("fluxmem", settings...).Open(b.Context(), memsys.Attempt{Env: task.Web, Questions: questions})
	if err != nil {
		b.Fatal(err)
	}
	defer m.Close()
	return held{Memory: m, T: b.T, questions: questions}.ask(0)
}

func TestFluxMemRecoversFromADeadLinkAndCarriesTheFirstHop(t *testing.T) {
	b := webBench(t, surfer)
	if a := b.browse(); a.Text != "Lima0" || a.Usage.WebCalls != 4 || !slices.ContainsFunc(a.Units, func(u memsys.Unit) bool { return friendOf.MatchString(u.Text) }) {
		t.Errorf("got %+v", a)
	}
	if a := b.browse("systems.fluxmem.stage2=false"); a.Text != "" || a.Usage.WebCalls != 6 || a.Usage.Calls != 7 {
		t.Errorf("without Stage II, got %+v", a)
	}
}

func TestFluxMemInducesASkillFromWebTasks(t *testing.T) {
	b := webBench(t, surfer, "systems.fluxmem.skill_rounds=1", "systems.fluxmem.top_k=8")
	graph := b.fluxGraph(task.Task{ID: "w", Env: task.Web, Questions: []task.Question{{ID: "q", Text: "Where does the friend of Ada1 live?", Answers: []string{"Lima1"}}}})
	if !slices.ContainsFunc(b.heard(), func(c simvllm.Call) bool {
		return strings.Contains(c.Prompt, "Skill 1: "+fluxtest.Vague) && strings.Contains(c.Prompt, "Web calls left")
	}) {
		t.Error("no replay browsed with the skill")
	}
	a := b.browse(graph)
	if first := b.heard()[0].Prompt; a.Text != "Lima0" || !strings.Contains(first, fluxtest.Vague) || !strings.Contains(first, "- open: https://corpus.invalid/gone (failed: ") {
		t.Errorf("got %q, and the first prompt was:\n%s", a.Text, first)
	}
}

func TestFluxMemReadsAPageInPartsAndEveryWrongMoveCostsACall(t *testing.T) {
	replies := map[string]string{
		"6": "<open_url>2</open_url>", "5": "Hm.", "4": "<open_url>https://corpus.invalid/Results</open_url><answer>no</answer>",
		"3": "<open_url>99</open_url>", "2": "<open_url>file:///notes</open_url>", "1": "<open_url>2</open_url>",
	}
	left := regexp.MustCompile(`Web calls left: (\d)`)
	b := webBench(t, func(c simvllm.Call) string {
		if n := left.FindStringSubmatch(c.Prompt); n != nil {
			return replies[n[1]]
		}
		return "Lima"
	}, "env.chunk_tokens=32", "systems.fluxmem.stage2=false")
	a := b.browse()
	heard := b.heard()
	last := heard[len(heard)-1].Prompt
	want := regexp.MustCompile(`open: \(No page is open.\)\nno action \(.*\)\nopen: \S+, part 1 of \d+\nopen: \S+ \(The page ends with part \d+.\)\nno action \(.*\)\nopen: \S+, part 2 of \d+\n`)
	if a.Text != "Lima" || a.Usage.WebCalls != 1 || !want.MatchString(last) {
		t.Errorf("got %q after %d web calls, from:\n%s", a.Text, a.Usage.WebCalls, last)
	}
}

package report

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/report/reporttest"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/web/webtest"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// flailing writes random actions, of which many are refused.
func flailing(d ops.Dialect) func(simvllm.Call) string {
	return func(c simvllm.Call) string {
		r, reply := rand.New(rand.NewPCG(uint64(c.Seed), 0)), "<think>hm <answer>x</answer></think>"
		for range r.IntN(5) {
			op, text := trajectory.Ops()[r.IntN(9)%6], fmt.Sprint("note ", r.IntN(1000), strings.Repeat(" more", r.IntN(4)))
			switch op {
			case trajectory.Update:
				text = fmt.Sprintf("%d: %s", 1+r.IntN(3), text)
			case trajectory.Delete:
				text = fmt.Sprint(1 + r.IntN(3))
			}
			reply += fmt.Sprintf("<%[1]s>%s</%[1]s>", d.Tag(op), text)
		}
		return reply
	}
}

// story has evidence, and nothing else, in capitals.
func story() task.Task {
	s := scripted.Task(0)
	for i := range s.Documents {
		s.Documents[i].Text = strings.Repeat("café by the sea ", 2+i)
	}
	s.Documents[1].Text = "ÉVA HAS LIVED IN LIMA FOR VERY MANY YEARS NOW AND SHE WILL STAY THERE"
	s.Questions[0].Evidence = nil
	return s
}

var (
	shownEntry = regexp.MustCompile(`(?m)^Memory \d+: (.*)$`)
	shownNotes = regexp.MustCompile(`# Your scratchpad\n(.*)`)
	shownQuery = regexp.MustCompile(`(?m)^Query: (.*)`)
)

func matches(r *regexp.Regexp, text string) (found []string) {
	for _, m := range r.FindAllStringSubmatch(text, -1) {
		found = append(found, strings.TrimPrefix(m[1], "(empty)"))
	}
	return found
}

// The stored prompts are the oracle: they show the memory that the environment had.
func TestTheReplayedMemoryIsWhatThePromptsShowed(t *testing.T) {
	for _, c := range []struct {
		dialect   ops.Dialect
		questions string
	}{{ops.Paper, "upfront"}, {ops.Released, "after"}} {
		settings := simulate(t, taskFile(t, story()), flailing(c.dialect), "env.dialect="+string(c.dialect), "env.questions="+c.questions,
			"env.chunk_tokens=20", "env.scratchpad_tokens=7", "env.retrieved_tokens=20", "env.query_tokens=6", "rollout.group_size=12")
		g := report(t, Options{Dirs: []string{rollOut(t, settings)}}).group(0)
		var whole, marked string
		for _, chunk := range g.Chunks {
			whole += chunk.Text()
			for _, s := range chunk.Spans {
				if s.Evidence {
					marked += s.Text
				}
			}
		}
		if d := story().Documents; len(g.Chunks) < 4 || marked != d[1].Text || !strings.HasSuffix(whole, "Document 3:\n"+d[2].Text) || g.Notes != nil {
			t.Fatalf("%s: the chunks are %+v, with notes %q", c.dialect, g.Chunks, g.Notes)
		}
		changes := 0
		for _, m := range g.Members {
			for _, s := range m.Steps {
				prompt, entries := s.Prompt[len(s.Prompt)-1], []string{}
				for _, e := range s.Retrieved {
					entries = append(entries, e.Text)
				}
				got := fmt.Sprintf("%q %q %q", entries, s.Scratchpad.Text, s.Query)
				want := fmt.Sprintf("%q %q %q", matches(shownEntry, prompt), matches(shownNotes, prompt)[0], strings.Join(matches(shownQuery, prompt), ""))
				if got != want || s.Warning != "" || s.Thinking != "hm <answer>x</answer>" {
					t.Fatalf("%s, %s, step %d: got %s, want %s\n%+v", c.dialect, m.Name, s.Number, got, want, s)
				}
				for _, a := range s.Actions {
					changed := a.Outcome == "applied" && (a.Op == "update" || a.Op == "delete")
					if changed != strings.HasPrefix(a.Was.Text, "note ") {
						t.Errorf("%+v", a)
					} else if changed {
						changes++
					}
				}
			}
		}
		if changes < 3 {
			t.Errorf("%s: only %d entries were changed", c.dialect, changes)
		}

		// An evaluation's trace does not say which chunk a step saw.
		steps := report(t, Options{Dirs: []string{evaluate(t, settings)}}).group(0)
		read := 0
		for _, s := range steps.Members[0].Steps {
			if !s.Stage.Asking {
				if read = max(read, s.Stage.Index+1); s.Chunk == nil {
					t.Fatalf("%s: %+v has no chunk", c.dialect, s)
				}
			}
		}
		if read != len(g.Chunks) {
			t.Errorf("%s: the evaluation read %d chunks of %d", c.dialect, read, len(g.Chunks))
		}
	}
}

func TestWithoutTheTokenizerOnlyCertainTextIsShown(t *testing.T) {
	for setting, chunks := range map[string]int{"env.chunk_documents=2": 2, "env.chunk_tokens=20": 0} {
		c := simulate(t, taskFile(t, story()), scripted.Retriever, setting)
		dir := rollOut(t, c)
		config := filepath.Join(dir, runfolder.ConfigFile)
		writeFile(t, config, strings.ReplaceAll(string(must(os.ReadFile(config))), c.Policy.Tokenizer, "gone/gone"))
		g := report(t, Options{Dirs: []string{dir}}).group(0)
		if mentions(t, g.Notes, "--tokenizer"); len(g.Chunks) != chunks || (chunks == 0) != (len(g.Documents) == 3) || g.Members[0].Steps[0].Prompt != nil {
			t.Errorf("%s: %+v", setting, g)
		}
		if g = report(t, Options{Dirs: []string{dir}, Tokenizer: c.Policy.Tokenizer}).group(0); g.Notes != nil || len(g.Chunks) < 2 {
			t.Errorf("%s, with --tokenizer: %+v", setting, g)
		}

		// Documents that are not those of the prompts are never passed off as chunks.
		tasks := filepath.Join(dir, "tasks", "000001.jsonl")
		writeFile(t, tasks, strings.ReplaceAll(string(must(os.ReadFile(tasks))), "LIMA", "LIMB"))
		g = report(t, Options{Dirs: []string{dir}, Tokenizer: c.Policy.Tokenizer}).group(0)
		if mentions(t, g.Notes, "did not give the text in the prompts"); g.Chunks != nil {
			t.Errorf("%s: %+v", setting, g.Chunks)
		}
	}
}

func TestATokenizerInTheHubsCacheIsUsedIfItIsTheRuns(t *testing.T) {
	c := simulate(t, taskFile(t, story()), scripted.Retriever)
	dir, cache := rollOut(t, c), t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	config := filepath.Join(dir, runfolder.ConfigFile)
	writeFile(t, config, strings.ReplaceAll(string(must(os.ReadFile(config))), c.Policy.Tokenizer, "some/model"))
	repo := filepath.Join(cache, "models--some--model")
	snapshot := filepath.Join(repo, "snapshots", "abc")
	if err := errors.Join(os.CopyFS(snapshot, os.DirFS(c.Policy.Tokenizer)), os.Mkdir(filepath.Join(repo, "refs"), 0o777)); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(repo, "refs", "main"), "abc")
	if g := must(Find(t.Context(), dir, "", "")); g.Notes != nil || g.Members[0].Steps[0].Prompt == nil {
		t.Errorf("%q", g.Notes)
	}
	file := filepath.Join(snapshot, "tokenizer.json")
	writeFile(t, file, strings.ReplaceAll(string(must(os.ReadFile(file))), "im_start", "other"))
	mentions(t, must(Find(t.Context(), dir, "", "")).Notes, "not at hand")
}

func TestAWebRunShowsEachToolResult(t *testing.T) {
	web := scripted.NewWeb(t, 1)
	c := simulate(t, web.Tasks, web.Policy)
	webtest.New(t, &c.Web, web.Pages)
	w := report(t, Options{Dirs: []string{rollOut(t, c)}})
	steps := w.group(0).Members[0].Steps
	if seen := steps[2].Seen; len(steps) != 5 || !strings.HasSuffix(seen, "Ada0 is a friend of Bo0.") || strings.Contains(seen, "# ") || steps[0].Seen != "" || steps[4].Verdict == "" {
		t.Errorf("%+v", steps)
	}
	if lines := w.chart(operations.Title).Lines; fmt.Sprint(lines[len(lines)-2:]) != "[{{search 6} [[1 2]]} {{open_url 7} [[1 2]]}]" {
		t.Errorf("%+v", lines)
	}
	mentions(t, report(t, Options{Dirs: []string{evaluate(t, c)}}).group(0).Notes, "results of web calls")
}

// longRun has batches of two groups, each changed by edit.
func longRun(t *testing.T, batches int, edit func(*trajectory.Group)) string {
	dir := filepath.Join(t.TempDir(), "run")
	run := must(runfolder.Open(dir, runtest.Manifest()))
	defer run.Close()
	for place := range 2 * batches {
		g := runtest.Group(place)
		if edit(&g); run.Add(g, runtest.Task(place)) != nil {
			t.Fatal("cannot add", place)
		}
		if place%2 == 1 {
			must(run.Commit(nil))
		}
	}
	return dir
}

func TestOnlyTheBatchesThatAreShownAreRead(t *testing.T) {
	dir := longRun(t, 30, func(g *trajectory.Group) {
		for i := range g.Members {
			if g.Place%2 == 0 {
				g.Members[i].Reward, g.Members[i].Advantage = 0, 0
			}
		}
	})
	for _, id := range []string{"0", "g000031", "58", "59"} {
		if g, err := Find(t.Context(), dir, id, ""); err != nil || g.ID != "g"+strings.TrimPrefix(id, "g0000") {
			t.Errorf("%s: got %q, %v", id, g.ID, err)
		}
	}
	w, shown := report(t, Options{Dirs: []string{dir}}), map[string]bool{}
	for _, l := range w.Groups {
		shown[strings.Fields(l.Title)[1]] = true
	}
	if last := w.Groups[len(w.Groups)-1]; len(shown) != mostGroups || w.Groups[0].ID != "g1" || last.ID != "g59" || !last.First {
		t.Errorf("%+v", w.Groups)
	}
	mentions(t, w.Sampled, "24 groups from its 30 batches")
	for n := 1; n <= 30; n++ {
		if !shown[fmt.Sprint(n)] {
			writeFile(t, filepath.Join(dir, runfolder.BatchName(n)), "not Arrow")
		}
	}
	if again := report(t, Options{Dirs: []string{dir}}); again.Warnings != nil || len(again.Groups) != mostGroups {
		t.Errorf("%q", again.Warnings)
	}
	if g, err := Find(t.Context(), dir, "59", ""); err != nil || g.ID != "g59" {
		t.Errorf("past damaged batches: %q, %v", g.ID, err)
	}
	writeFile(t, filepath.Join(dir, runfolder.BatchName(30)), "not Arrow")
	mentions(t, report(t, Options{Dirs: []string{dir}}).Written.Warnings, "000030.arrow")
	if _, err := Find(t.Context(), dir, "59", ""); !fault.IsInput(err) || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

func TestLargeGroupsAreCutToTheLimitAndSaySo(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{})
	dir := longRun(t, 9, func(g *trajectory.Group) {
		for i := range g.Members {
			text := make([]byte, 15000)
			_, _ = noise.Read(text)
			g.Members[i].Steps[0].Completion = fmt.Sprintf("%x", text)
		}
	})
	const limit = 200_000
	w := must(write(t.Context(), Options{Dirs: []string{dir}}, limit))
	if size := must(os.Stat(w.Out)).Size(); size > limit || size < limit*2/3 || w.Groups < fewestGroups || w.Groups == 18 {
		t.Errorf("%d groups take %d bytes", w.Groups, size)
	}
	mentions(t, reporttest.Block[page](t, w.Out, 0).Sampled, "More did not fit")
	g := reporttest.Block[trace.Group](t, w.Out, 1)
	mentions(t, append(g.Notes, g.Members[0].Steps[0].Reply), "texts are cut at 4000 bytes", "[26000 bytes left out]")

	w = must(write(t.Context(), Options{Dirs: []string{dir}, Groups: []string{"5"}}, limit))
	if g = reporttest.Block[trace.Group](t, w.Out, 1); w.Groups != 1 || g.ID != "g5" || len(g.Members[0].Steps[0].Reply) != 30000 {
		t.Errorf("a named group has all the room, but got %d groups and %q", w.Groups, g.Notes)
	}
}

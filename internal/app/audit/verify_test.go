package audit_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/trajectory"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func newRun(t *testing.T, edit func(*trajectory.Group)) string {
	t.Helper()
	dir := t.TempDir()
	runtest.Write(t, dir, runtest.Manifest(), edit)
	return dir
}

// change rewrites a file of a run folder.
func change(t *testing.T, dir, name string, edit func(string) string) {
	t.Helper()
	path := filepath.Join(dir, name)
	data, _ := os.ReadFile(path)
	must(t, os.WriteFile(path, []byte(edit(string(data))), 0o666))
}

func replace(from, to string) func(string) string {
	return func(s string) string { return strings.Replace(s, from, to, 1) }
}

func firstLine(s string) string { return s[:strings.Index(s, "\n")+1] }

// wantProblems requires exactly these problems, in order.
func wantProblems(t *testing.T, dir string, want ...string) audit.Verdict {
	t.Helper()
	v, err := audit.Verify(t.Context(), dir)
	must(t, err)
	ok := len(v.Problems) == len(want) && v.OK == (len(want) == 0)
	for i := 0; ok && i < len(want); i++ {
		ok = strings.Contains(v.Problems[i], want[i])
	}
	if !ok {
		t.Fatalf("problems:\n%s\nwant:\n%s", strings.Join(v.Problems, "\n"), strings.Join(want, "\n"))
	}
	return v
}

func TestVerifyFindsWrongGroups(t *testing.T) {
	for want, edit := range map[string]func(*trajectory.Group){
		"member 3: it ends before the last question":                    func(g *trajectory.Group) { g.Members[3].Steps = g.Members[3].Steps[:1] },
		"member 0: the reward is 1, but em against task \"t3\" gives 0": func(g *trajectory.Group) { g.Members[0].Steps[1].Prediction = "Oslo" },
		"member 2: the advantage is 0.25, but the rewards give -0.25":   func(g *trajectory.Group) { g.Members[2].Advantage = 0.25 },
		"the advantage is 1e-17, but the rewards give 0": func(g *trajectory.Group) {
			for i := range g.Members {
				g.Members[i].Steps[1].Prediction, g.Members[i].Reward, g.Members[i].Advantage = "Lima", 1, 1e-17
			}
		},
		"member 1, step 0: seed 3000 is also that of member 0, step 0": func(g *trajectory.Group) { g.Members[1].Steps[0].Seed = 3000 },
		`starts with the same seed as group "g2"`:                      func(g *trajectory.Group) { g.Members[0].Steps[0].Seed = 2000 },
		"an earlier group has the same id":                             func(g *trajectory.Group) { g.ID = "g0" },
		"it has 2 members, and the first group has 4": func(g *trajectory.Group) {
			g.Members = g.Members[:2]
			g.Members[0].Advantage, g.Members[1].Advantage = 0.5, -0.5
		},
		"3 completion ids for a budget of 1": func(g *trajectory.Group) { g.Members[0].Steps[1].MaxTokens = 1 },
		"above the run's 64":                 func(g *trajectory.Group) { g.Members[0].Steps[1].MaxTokens = 65 },
		`finish reason is "abort"`:           func(g *trajectory.Group) { g.Members[0].Steps[1].FinishReason = "abort" },
		`has no question "q9"`:               func(g *trajectory.Group) { g.Members[2].Steps[1].QuestionID = "q9" },
		"answers in the read phase":          func(g *trajectory.Group) { g.Members[2].Steps[0].Prediction = "Rome" },
		`answers question "q1" a second time`: func(g *trajectory.Group) {
			again := g.Members[2].Steps[1]
			again.Seed++
			g.Members[2].Steps = append(g.Members[2].Steps, again)
		},
	} {
		t.Run(want, func(t *testing.T) {
			wantProblems(t, newRun(t, func(g *trajectory.Group) {
				if g.Place == 3 {
					edit(g)
				}
			}), want)
		})
	}
}

func TestVerifyFindsWrongFiles(t *testing.T) {
	sound := newRun(t, nil)
	files := runtest.Snapshot(t, sound)
	hot, m := t.TempDir(), runtest.Manifest()
	m.Metadata.Sampling.Temperature = 2
	runtest.Write(t, hot, m, nil)
	const batch1, batch2, tasks2 = "batches/000001.arrow", "batches/000002.arrow", "tasks/000002.jsonl"
	half := func(s string) string { return s[:len(s)/2] }
	with := func(text string) func(string) string { return func(string) string { return text } }
	for _, c := range []struct {
		file string
		edit func(string) string // nil deletes the file
		want []string
	}{
		{batch1, nil, []string{"000001.arrow is missing"}},
		{batch2, nil, []string{"000002.arrow is missing, though metrics.jsonl goes on"}},
		{batch1, half, []string{"000001.arrow: the file is cut short"}},
		{batch1, replace("t0t0", "t0t1"), []string{"000001.arrow, record batch 0: the file is damaged"}},
		{batch2, with(runtest.Snapshot(t, hot)[batch2]), []string{`temperature is "2", not "1"`}},
		{batch2, with(files[batch1]), []string{
			`this is task "t3"`, "place 0 is repeated", "same id", `this is task "t4"`, "place 2 is repeated", "same id",
		}},
		{tasks2, nil, []string{"000002.jsonl: file does not exist"}},
		{tasks2, firstLine, []string{"fewer tasks than the batch has groups"}},
		{tasks2, func(s string) string { return s + s }, []string{"000002.jsonl:3: it has more tasks"}},
		{tasks2, replace(`["Lima"]`, `["Oslo"]`), []string{`group "g3": member 0: the reward is 1`}},
		{runfolder.AsideFile, nil, []string{"place 1 was skipped with no record"}},
		{runfolder.AsideFile, func(s string) string { return s + s }, []string{"place 1 is set aside twice"}},
		{runfolder.AsideFile, func(s string) string { return s + replace(`"place":1`, `"place":4`)(s) }, []string{"place 4 is in a batch and also set aside"}},
		{runfolder.MetricsFile, firstLine, []string{"no line for batch 2"}},
		{runfolder.MetricsFile, func(s string) string { return s + firstLine(s) }, []string{"a line for batch 1 comes after that of batch 2"}},
		{runfolder.MetricsFile, replace(`"reward":0.25`, `"reward":0.5`), []string{"batch 1 disagrees with the batch: reward is 0.5, not 0.25"}},
		{runfolder.MetricsFile, replace(`"unknown_id":8`, `"unknown_id":0`), []string{"ops.delete.outcomes.unknown_id is 0, not 8"}},
		{runfolder.ConfigFile, nil, []string{"config.yaml: file does not exist"}},
		{runfolder.ConfigFile, replace("em", "f1"), []string{`reward.metric is "f1", but the batches were scored with "em"`}},
		{runfolder.ManifestFile, replace(`"groups_per_batch": 2`, `"groups_per_batch": 1`), []string{"at most 1", "at most 1"}},
		{"pending/000006.group", half, []string{"000006.group is damaged"}},
	} {
		t.Run(c.want[0], func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(sound)))
			if c.edit == nil {
				must(t, os.Remove(filepath.Join(dir, c.file)))
			} else {
				change(t, dir, c.file, c.edit)
			}
			wantProblems(t, dir, c.want...)
		})
	}
}

func TestVerifyAcceptsWhatAKillOrALiveRunShows(t *testing.T) {
	dir := newRun(t, nil)
	run, err := runfolder.Open(dir, runtest.Manifest())
	must(t, err)
	defer run.Close()
	must(t, run.Add(runtest.Group(5), runtest.Task(5)))
	before := runtest.Snapshot(t, dir)
	_, err = run.Commit(nil)
	must(t, err)
	for name, text := range before {
		change(t, dir, name, func(string) string { return text })
	}
	change(t, dir, runfolder.MetricsFile, func(s string) string { return s + `{"format":1,"ba` })

	before = runtest.Snapshot(t, dir)
	v := wantProblems(t, dir)
	equal(t, "batches, pending groups and notes", []int{v.Batches, v.Pending, len(v.Notes)}, []int{3, 0, 2})
	equal(t, "files", runtest.Snapshot(t, dir), before)
}

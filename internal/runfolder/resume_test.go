package runfolder_test

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
)

type files = map[string]string

func restore(t *testing.T, state files) string {
	t.Helper()
	dir := t.TempDir()
	for name, data := range state {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		must(t, os.WriteFile(path, []byte(data), 0o666))
	}
	return dir
}

// finish does what a run does: each place that is not done, in order, setting
// aside those that leave 1 when divided by 8. It returns the places that it did.
func finish(t testing.TB, run *runfolder.Run, places int, each func(place int)) (did []int) {
	for place := range places {
		if !run.Done(place) {
			did = append(did, place)
			if place%8 == 1 {
				must(t, run.SetAside(runfolder.Aside{Place: place, Kind: runfolder.Failed}))
			} else {
				add(t, run, place)
			}
		}
		each(place)
		for run.Progress().Pending >= runtest.Manifest().GroupsPerBatch {
			commit(t, run)
		}
	}
	return did
}

func nothing(int) {}

// aroundACommit returns a run of 5 places just before and after its second commit.
func aroundACommit(t *testing.T) (before, after files) {
	run := open(t, t.TempDir())
	finish(t, run, 5, func(int) { before = runtest.Snapshot(t, run.Dir()) })
	return before, runtest.Snapshot(t, run.Dir())
}

const (
	batch1, batch2     = "batches/000001.arrow", "batches/000002.arrow"
	tasks2             = "tasks/000002.jsonl"
	pending3, pending4 = "pending/000003.group", "pending/000004.group"
	metrics, aside     = runfolder.MetricsFile, runfolder.AsideFile
)

func cut(s string, n int) string { return s[:len(s)-n] }

// Each state, once resumed and finished, must equal the undisturbed run byte for byte.
func TestSurvivors(t *testing.T) {
	before, after := aroundACommit(t)
	take := func(f files, names ...string) {
		for _, name := range names {
			f[name] = after[name]
		}
	}
	for _, c := range []struct {
		name   string
		from   files
		edit   func(files)
		redone []int
	}{
		{"killed while creating the folder", files{}, func(f files) { f[".run.json.0badf00d.partial"], f["rollout.lock"] = "{", "" }, []int{0, 1, 2, 3, 4}},
		{"killed after run.json", files{}, func(f files) { take(f, "run.json") }, []int{0, 1, 2, 3, 4}},
		{"killed while adding a group", before, func(f files) {
			f["pending/.000004.group.0badf00d.partial"] = cut(f[pending4], 900)
			delete(f, pending4)
		}, []int{4}},
		{"killed while setting a place aside", after, func(f files) { f[aside] += `{"format":1,"place":9,"ki` }, nil},
		{"killed while discarding a group", after, func(f files) { f["pending/000001.group"] = before[pending3] }, nil},
		{"killed while writing the tasks", before, func(f files) { f["tasks/.000002.jsonl.0badf00d.partial"] = "{" }, nil},
		{"killed while writing the batch", before, func(f files) {
			take(f, tasks2)
			f["batches/.000002.arrow.0badf00d.partial"] = cut(after[batch2], 99)
		}, nil},
		{"killed before the metrics line", before, func(f files) { take(f, tasks2, batch2) }, nil},
		{"killed inside the metrics line", before, func(f files) { take(f, tasks2, batch2); f[metrics] = cut(after[metrics], 40) }, nil},
		{"killed before the metrics line's newline", before, func(f files) { take(f, tasks2, batch2); f[metrics] = cut(after[metrics], 1) }, nil},
		{"killed while clearing pending", after, func(f files) { f[pending4] = before[pending4] }, nil},
		{"power cut left zeros in the metrics", after, func(f files) { f[metrics] = before[metrics] + strings.Repeat("\x00", 512) }, nil},
		{"metrics deleted", after, func(f files) { delete(f, metrics) }, nil},
		{"first metrics line garbled", after, func(f files) { f[metrics] = "?" + f[metrics] }, nil},
		{"metrics lines repeated", after, func(f files) { f[metrics] += f[metrics] }, nil},
		{"last set-aside line lacks its newline", after, func(f files) { f[aside] = cut(f[aside], 1) }, nil},
		{"last batch deleted", after, func(f files) { delete(f, batch2) }, []int{3, 4}},
		{"pending group cut short", before, func(f files) { f[pending3] = cut(f[pending3], 20) }, []int{3}},
		{"pending group emptied", before, func(f files) { f[pending3] = "" }, []int{3}},
		{"pending group's gold changed", before, func(f files) { f[pending4] = strings.Replace(f[pending4], `["Lima"]`, `["Oslo"]`, 1) }, []int{4}},
		{"pending group under another's name", before, func(f files) { f[pending4] = f[pending3] }, []int{4}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			state := maps.Clone(c.from)
			c.edit(state)
			run := open(t, restore(t, state))
			equal(t, "places done again", finish(t, run, 5, nothing), c.redone)
			got := runtest.Snapshot(t, run.Dir())
			for name := range got {
				equal(t, name, got[name], after[name])
			}
			equal(t, "number of files", len(got), len(after))
		})
	}
}

func TestDamageThatNeedsAPersonIsRefused(t *testing.T) {
	before, after := aroundACommit(t)
	newer := func(s string) string { return strings.Replace(s, `"format":1`, `"format":2`, 1) }
	for want, edit := range map[string]func(files){
		"000001.arrow is missing, though batches/000002.arrow is there": func(f files) { delete(f, batch1) },
		"though checkpoints/2 was trained on it":                        func(f files) { delete(f, batch2); f["checkpoints/2/memroll.json"] = "{}" },
		"though checkpoints/2 was trained on it;": func(f files) {
			delete(f, batch2)
			f["checkpoints/1/memroll.json"], f["checkpoints/.2.partial/memroll.json"], f[runfolder.PatchName(2)] = "{}", `{"patch": true}`, ""
		},
		"000002.arrow: the file is cut short":  func(f files) { f[batch2] = cut(f[batch2], 1) },
		"set_aside.jsonl:1: not a JSON record": func(f files) { f[aside] = "?" + f[aside] },
		"after top-level value":                func(f files) { f[aside] = strings.ReplaceAll(f[aside]+f[aside], "\n", "\r") },
		"run.json: not a JSON record":          func(f files) { f["run.json"] = "" },
		"run.json: format 2 is newer":          func(f files) { f["run.json"] = `{"format": 2, "metadata": []}` },
		"metrics.jsonl:1: format 2 is newer":   func(f files) { f[metrics] = newer(f[metrics]) },
		"set_aside.jsonl:1: format 2 is newer": func(f files) { f[aside] = newer(f[aside]) },
		"000005.group: format 2 is newer":      func(f files) { f["pending/000005.group"] = newer(before[pending4]) },
		"batch 2 ends at place 7, but it ends at 4": func(f files) {
			f[metrics] = strings.Replace(f[metrics], `"last_place":4`, `"last_place":7`, 1)
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			state := maps.Clone(after)
			edit(state)
			dir := restore(t, state)
			refused(t, dir, runtest.Manifest(), want)
			equal(t, "files", runtest.Snapshot(t, dir), state)
		})
	}
}

func TestResumeReadsNoEarlierBatchAndSparesOthersFiles(t *testing.T) {
	_, state := aroundACommit(t)
	state[batch1] = "would fail if it were read"
	state[".trainer.status.json.0badf00d.partial"] = "{"
	state["checkpoints/.1.0badf00d.partial"] = ""
	state[metrics] = strings.Replace(state[metrics], "}\n", `,"seconds":3}`+"\n", 1)
	run := open(t, restore(t, state))
	equal(t, "committed", run.Progress().Committed, 4)
	equal(t, "files", runtest.Snapshot(t, run.Dir()), state)
}

// The test runs itself as the process to kill, which prints each place once it is durable.
func TestKilledProcessesLoseAndRepeatNothing(t *testing.T) {
	const places, variable = 48, "RUNFOLDER_TEST_DIR"
	if dir := os.Getenv(variable); dir != "" {
		finish(t, open(t, dir), places, func(place int) { fmt.Println(place) })
		return
	}
	dir := t.TempDir()
	for round := 1; round <= 8; round++ {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+dir)
		out, err := child.StdoutPipe()
		must(t, err)
		must(t, child.Start())
		durable := 0
		for lines := bufio.NewScanner(out); durable < 5*round && lines.Scan(); durable++ {
			equal(t, "the child's output", lines.Text(), fmt.Sprint(durable))
		}
		time.Sleep(time.Duration(round) * 150 * time.Microsecond) // varies the point of the kill
		_ = child.Process.Kill()
		_ = child.Wait()
		run := open(t, dir)
		for place := range durable {
			equal(t, fmt.Sprint("place ", place, " done"), run.Done(place), true)
		}
		must(t, run.Close())
	}
	finish(t, open(t, dir), places, nothing)
	undisturbed := open(t, t.TempDir())
	finish(t, undisturbed, places, nothing)
	if !maps.Equal(runtest.Snapshot(t, dir), runtest.Snapshot(t, undisturbed.Dir())) {
		t.Errorf("the folder differs from an undisturbed run's; its batches are %v", batches(t, dir))
	}
}

package runfolder_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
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

func open(t testing.TB, dir string) *runfolder.Run {
	t.Helper()
	run, err := runfolder.Open(dir, runtest.Manifest())
	must(t, err)
	t.Cleanup(func() { must(t, run.Close()) })
	return run
}

func refused(t testing.TB, dir string, m runfolder.Manifest, want string) {
	t.Helper()
	_, err := runfolder.Open(dir, m)
	if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an input error with %q", err, want)
	}
}

func add(t testing.TB, run *runfolder.Run, places ...int) {
	t.Helper()
	for _, place := range places {
		must(t, run.Add(runtest.Group(place), runtest.Task(place)))
	}
}

func commit(t testing.TB, run *runfolder.Run) runfolder.Metrics {
	t.Helper()
	m, err := run.Commit(nil)
	must(t, err)
	return m
}

// batches returns the places of each batch, and checks its groups and tasks.
func batches(t testing.TB, dir string) (all [][]int) {
	t.Helper()
	folder, err := runfolder.Inspect(dir)
	must(t, err)
	numbers, err := folder.Batches()
	must(t, err)
	for _, n := range numbers {
		var places []int
		for item, err := range folder.Items(n) {
			must(t, err)
			equal(t, "group", item.Group, runtest.Group(item.Group.Place))
			equal(t, "task", item.Task, runtest.Task(item.Group.Place))
			places = append(places, item.Group.Place)
		}
		all = append(all, places)
	}
	return all
}

func TestBatchesFollowPlaceOrderNotFinishingOrder(t *testing.T) {
	run := open(t, filepath.Join(t.TempDir(), "new", "run"))
	add(t, run, 3, 2, 4)
	if _, err := run.Commit(nil); !errors.Is(err, runfolder.ErrNothing) {
		t.Fatalf("with place 0 unfinished: %v", err)
	}
	add(t, run, 1)
	must(t, run.SetAside(runfolder.Aside{Place: 0, TaskID: "t0", Kind: runfolder.Failed, Reason: "stuck"}))
	equal(t, "progress", run.Progress(), runfolder.Progress{Pending: 4, Failed: 1, Next: 1, RewardSum: 1})
	equal(t, "pending", run.Pending()[2], runfolder.PendingGroup{Place: 3, Signal: true, OldestVersion: 1})
	equal(t, "set aside in batch 1", commit(t, run).SetAsideFailed, 1)

	must(t, run.Discard(3))
	must(t, run.Discard(3))
	if run.Discard(1) == nil {
		t.Error("a committed group was discarded")
	}
	short := commit(t, run)
	equal(t, "short batch", []int{short.Batch, short.Groups, short.SetAsideFailed, short.SetAsideNoSignal}, []int{2, 1, 0, 1})
	equal(t, "batches", batches(t, run.Dir()), [][]int{{1, 2}, {4}})

	want := runfolder.Progress{Batches: 2, Committed: 3, Failed: 1, NoSignal: 1, Next: 5, RewardSum: 0.75}
	equal(t, "progress", run.Progress(), want)
	totals, err := run.Totals()
	must(t, err)
	must(t, run.Close())
	if run.Add(runtest.Group(5), runtest.Task(5)) == nil {
		t.Error("a closed run took a group")
	}
	run = open(t, run.Dir())
	equal(t, "progress after a resume", run.Progress(), want)
	again, err := run.Totals()
	must(t, err)
	equal(t, "totals after a resume", again, totals)
}

func TestTheFirstResultOfAPlaceStands(t *testing.T) {
	run := open(t, t.TempDir())
	add(t, run, 0, 1, 2)
	commit(t, run)
	must(t, run.SetAside(runfolder.Aside{Place: 3, Kind: runfolder.Failed}))
	before := runtest.Snapshot(t, run.Dir())
	for place := range 4 {
		late := runtest.Group(place)
		late.ID = "from a stale worker"
		must(t, run.Add(late, runtest.Task(place)))
		must(t, run.SetAside(runfolder.Aside{Place: place, Kind: runfolder.NoSignal}))
	}
	equal(t, "files", runtest.Snapshot(t, run.Dir()), before)
}

func TestARefusedGroupLeavesNothing(t *testing.T) {
	run := open(t, t.TempDir())
	before := runtest.Snapshot(t, run.Dir())
	bad := runtest.Group(0)
	bad.Members[0].Steps[0].Logprobs = nil
	for name, err := range map[string]error{
		"no logprobs":  run.Add(bad, runtest.Task(0)),
		"another task": run.Add(runtest.Group(0), runtest.Task(1)),
		"unknown kind": run.SetAside(runfolder.Aside{Kind: "late"}),
	} {
		if err == nil {
			t.Errorf("%s: no error", name)
		}
	}
	equal(t, "done", run.Done(0), false)
	equal(t, "files", runtest.Snapshot(t, run.Dir()), before)
}

func TestAddsAndCommitsRunTogether(t *testing.T) {
	const places = 24
	run := open(t, t.TempDir())
	var wg sync.WaitGroup
	for i := range 2 * places {
		wg.Go(func() {
			place := i * 7 % places
			if err := run.Add(runtest.Group(place), runtest.Task(place)); err != nil || !run.Done(place) {
				t.Errorf("place %d is not done: %v", place, err)
			}
			var err error
			for err == nil {
				_, err = run.Commit(nil)
			}
			if !errors.Is(err, runfolder.ErrNothing) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	for place, got := range slices.Concat(batches(t, run.Dir())...) {
		equal(t, "place", got, place)
	}
	equal(t, "committed", run.Progress().Committed, places)
}

func TestAFailedCommitIsLeftToTheNextOpen(t *testing.T) {
	run := open(t, t.TempDir())
	add(t, run, 0, 1, 2)
	blocker := filepath.Join(run.Dir(), runfolder.MetricsFile)
	must(t, os.Mkdir(blocker, 0o777))
	_, first := run.Commit(nil)
	must(t, os.Remove(blocker))
	if _, second := run.Commit(nil); first == nil || second == nil {
		t.Fatalf("commits gave %v, then %v", first, second)
	}
	must(t, run.Close())
	equal(t, "progress", open(t, run.Dir()).Progress(), runfolder.Progress{Batches: 1, Committed: 2, Pending: 1, Next: 2, RewardSum: 0.75})
}

func TestMetricsLine(t *testing.T) {
	run := open(t, t.TempDir())
	flat := runtest.Group(2)
	for i := range flat.Members {
		flat.Members[i] = trajectory.Trajectory{Steps: flat.Members[0].Steps, Reward: 1}
	}
	add(t, run, 0)
	must(t, run.SetAside(runfolder.Aside{Place: 1, Kind: runfolder.Failed}))
	must(t, run.Add(flat, runtest.Task(2)))
	if _, err := run.Commit(map[string]any{"reward": 1}); err == nil {
		t.Fatal("an extra key replaced the reward")
	}
	_, err := run.Commit(map[string]any{"seconds": 2, "rate": math.Inf(1)})
	must(t, err)

	var line map[string]any
	must(t, json.Unmarshal([]byte(runtest.Snapshot(t, run.Dir())[runfolder.MetricsFile]), &line))
	for key, want := range map[string]float64{
		"format": 1, "batch": 1, "groups": 2, "trajectories": 8, "steps": 16,
		"reward": 5.0 / 8, "reward_std": math.Sqrt(5.0 / 8 * 3 / 8), "no_signal_groups": 1, "no_signal_share": 0.5,
		"store_size": 1, "max_store_size": 1, "prompt_tokens": 56, "completion_tokens": 40,
		"shared_prefix_tokens": 40, "distinct_prompt_tokens": 26, "cut_completions": 1, "clamped_steps": 1,
		"questions": 8, "unanswered": 1, "duplicate_trajectories": 3, "min_policy_version": 0, "max_policy_version": 2,
		"first_place": 0, "last_place": 2, "set_aside_failed": 1, "set_aside_no_signal": 0, "seconds": 2,
	} {
		if got, ok := line[key].(float64); !ok || math.Abs(got-want) > 1e-12 {
			t.Errorf("%s is %v, want %v", key, line[key], want)
		}
	}
	equal(t, "rate", line["rate"], nil)
	equal[any](t, "deletes", line["ops"].(map[string]any)["delete"], map[string]any{
		"count": 8.0, "per_step": 0.5,
		"outcomes": map[string]any{"applied": 0.0, "unknown_id": 8.0, "malformed": 0.0, "dropped": 0.0, "full": 0.0, "wrong_phase": 0.0},
	})
}

package audit_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

type judgeFunc func(prediction string) (bool, error)

func (f judgeFunc) Correct(_ context.Context, _ task.Question, prediction string) (bool, error) {
	return f(prediction)
}

func TestScoreWritesARunThatDiffersOnlyInItsScores(t *testing.T) {
	dir, out := newRun(t, nil), t.TempDir()
	before := runtest.Snapshot(t, dir)
	_, err := audit.Score(t.Context(), dir, audit.ScoreOptions{Metric: reward.MetricF1, Out: out})
	must(t, err)
	equal(t, "the source", runtest.Snapshot(t, dir), before)
	wantProblems(t, out)

	folder, err := runfolder.Inspect(out)
	must(t, err)
	var places []int
	for n := 1; n <= 2; n++ {
		for item, err := range folder.Items(n) {
			must(t, err)
			places = append(places, item.Group.Place)
			for i, want := range []float64{1, 2.0 / 3, 0, 0} {
				got := item.Group.Members[i]
				if math.Abs(got.Reward-want) > 1e-12 || math.Abs(got.Advantage-(want-5.0/12)) > 1e-12 {
					t.Errorf("member %d has reward %v and advantage %v", i, got.Reward, got.Advantage)
				}
				equal(t, "steps", got.Steps, runtest.Group(item.Group.Place).Members[i].Steps)
			}
		}
	}
	equal(t, "places", places, []int{0, 2, 3, 4})

	want := runtest.Manifest()
	want.Metadata.Reward, want.Pinned["reward.metric"] = "f1", "f1"
	want.Config = []byte("seed: 7\nreward:\n  metric: f1\n  advantage: mean\n")
	got, err := folder.Manifest()
	must(t, err)
	equal(t, "manifest", got, want)
}

func TestAJudgedRunKeepsItsRewardsWithoutAJudge(t *testing.T) {
	judged := t.TempDir()
	s, err := audit.Score(t.Context(), newRun(t, nil), audit.ScoreOptions{
		Metric: reward.MetricJudge, Out: judged,
		Judge: judgeFunc(func(prediction string) (bool, error) { return prediction == "Lima Peru", nil }),
	})
	must(t, err)
	equal(t, "judged reward", s.NewReward, 0.5)
	equal(t, "notes", len(wantProblems(t, judged).Notes), 1)

	s, err = audit.Score(t.Context(), judged, audit.ScoreOptions{Advantage: reward.BaselineLeaveOneOut})
	must(t, err)
	equal(t, "changed rewards and advantages", []int{s.ChangedRewards, s.ChangedAdvantages}, []int{0, 16})

	change(t, judged, "tasks/000001.jsonl", replace(`["Lima"]`, `["Oslo"]`))
	wantProblems(t, judged, "member 2: the reward is 0, but a judge's lies between its exact match, 1, and 1")
}

func TestAFailedScoreLeavesNoOutput(t *testing.T) {
	parent := t.TempDir()
	o := audit.ScoreOptions{Out: filepath.Join(parent, "out")}

	// A judge that fails must never pass for a reward of 0.
	failing := o
	failing.Metric, failing.Judge = reward.MetricJudge, judgeFunc(func(string) (bool, error) { return false, errors.New("judge is down") })
	_, err := audit.Score(t.Context(), newRun(t, nil), failing)
	wantError(t, err, "judge is down")

	for file, want := range map[string]string{
		"batches/000002.arrow": "the file is empty",
		"tasks/000002.jsonl":   "fewer tasks",
		runfolder.AsideFile:    "000001.arrow repeats or skips a place",
	} {
		dir := newRun(t, nil)
		change(t, dir, file, func(string) string { return "" })
		_, err = audit.Score(t.Context(), dir, o)
		wantError(t, err, want)
	}
	left, err := os.ReadDir(parent)
	must(t, err)
	equal(t, "entries left", len(left), 0)
}

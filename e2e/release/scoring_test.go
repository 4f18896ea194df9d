package release

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func rescore(t *testing.T, dir string, o audit.ScoreOptions) audit.Scores {
	t.Helper()
	s, err := audit.Score(t.Context(), dir, o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestARunRecordsWhereItsScoringChanged(t *testing.T) {
	resumeWeb(t, enter(t, "web.yaml"), "web")
	f, err := runfolder.Inspect("web")
	if err != nil {
		t.Fatal(err)
	}
	want := runfolder.Scoring{{Version: 1}, {Version: reward.Version, FromPlace: 2}, {Version: 1, FromPlace: 3}, {Version: reward.Version, FromPlace: 4}}
	if !slices.Equal(f.Scoring(), want) {
		t.Errorf("%v", f.Scoring())
	}
	s := rescore(t, "web", audit.ScoreOptions{Out: "again"})
	if s.NewReward <= s.OldReward || !slices.Equal(s.New.Versions, []int{reward.Version}) {
		t.Errorf("the answers that end in 。 are still wrong: %+v", s)
	}
	verify(t, "again", 2, 0)
}

type harsh struct{}

func (harsh) Correct(context.Context, task.Question, string) (bool, error) { return false, nil }

func TestARescoredRunPinsTheJudgeOnlyIfThatGaveItsRewards(t *testing.T) {
	c := enter(t, "web.yaml")
	rescore(t, "web", audit.ScoreOptions{Metric: reward.MetricJudge, Judge: harsh{}, JudgeModel: "harsh", Out: "judged"})
	rescore(t, "judged", audit.ScoreOptions{Advantage: reward.BaselineLeaveOneOut, Out: "kept"})
	if manifest := read(t, "kept/run.json"); !strings.Contains(manifest, `"judge.model": "harsh"`) {
		t.Error(manifest)
	}
	rescore(t, "judged", audit.ScoreOptions{Metric: reward.MetricEM, Out: "exact"})
	resumeWeb(t, c, "exact")
	verify(t, "exact", 2, 0)
}

func TestSavedAnswersAreScoredAgain(t *testing.T) {
	evaluate(t, enter(t, "eval.yaml"))
	found := 0
	for line := range strings.Lines(read(t, "eval/results.jsonl")) {
		if strings.Contains(line, `。","em":1,`) && strings.Contains(line, `"dataset":"people"`) {
			found++
		}
	}
	if found == 0 {
		t.Errorf("no saved answer that ends in 。 is right:\n%s", read(t, "eval/results.jsonl"))
	}
}

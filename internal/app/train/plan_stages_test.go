package train_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// benchmark writes questions in HotpotQA's layout, with two documents each.
func benchmark(t *testing.T, first, last int) string {
	var text strings.Builder
	for n := first; n < last; n++ {
		fmt.Fprintf(&text, `{"_id":"q%d","question":"Where does Eve%[1]d live?","answer":"Rome%[1]d","supporting_facts":[["Eve%[1]d",0]],`+
			`"context":[["Eve%[1]d",["Eve%[1]d lives in Rome%[1]d."]],["Gus%[1]d",["Gus%[1]d lives in Bern."]]]}`+"\n", n)
	}
	return filepath.Join(testenv.Folder(t, map[string][]byte{"raw.jsonl": []byte(text.String())}), "raw.jsonl")
}

func TestStagesBuildOtherTasksFromTheSameFiles(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{}, "train.batches=3", "tasks.documents=8", "tasks.max_questions=1",
			"train.stages=documents=2,until_reward=0;documents=4,until_batch=2")
		w.Tasks.Files, w.Eval.Files = []string{benchmark(t, 0, 10)}, []string{benchmark(t, 20, 26)}
		w.run()
		folder, err := runfolder.Inspect(w.dir)
		testenv.Must(t, err)
		var sizes []int
		asked := map[string]bool{}
		for n := 1; n <= 3; n++ {
			for item, err := range folder.Items(n) {
				testenv.Must(t, err)
				sizes, asked[item.Task.Questions[0].Text] = append(sizes, len(item.Task.Documents)), true
			}
		}
		record, _ := os.ReadFile(w.path(tasklist.TrainedFile))
		if got := fmt.Sprint(sizes, len(asked), strings.Count(string(record), `"id"`)); got != "[2 2 4 4 8 8] 6 10" {
			t.Errorf("documents, distinct questions and tasks on record: %s\n%s", got, &w.stderr)
		}
	})
}

func TestAPlanBoundsTheRunWhereverLevelsAreReached(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.batches=10", "tasks.max_questions=1", "env.chunk_tokens=20", "env.chunk_overlap=0")
	w.Tasks.Files, w.Eval.Files = []string{benchmark(t, 10, 20)}, []string{benchmark(t, 20, 26)}
	plan := func(settings ...string) train.Plan {
		w.set(settings...)
		p, err := train.DryRun(t.Context(), w.Config)
		testenv.Must(t, err)
		return p
	}
	small, large := plan("tasks.documents=2").Rollouts, plan("tasks.documents=8").Rollouts
	p := plan("train.stages=documents=2,until_reward=0.5,until_batch=6")
	var text strings.Builder
	testenv.Must(t, p.Print(&text))
	for _, want := range []string{"stage 1: 10 tasks, until held-out reward 0.5 or batch 6, within batches 1 to 6", "within batches 2 to 10", "up to 3 evaluations of stage 1"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("the plan lacks %q:\n%s", want, &text)
		}
	}
	got := p.Rollouts
	near := func(n, tenTimes int64) bool { return math.Abs(float64(10*n)/float64(tenTimes)-1) < 0.02 } // other tasks are measured
	if got.Trajectories != 60 || !near(got.LeastCalls, 6*small.LeastCalls+4*large.LeastCalls) || !near(got.MostCalls, small.MostCalls+9*large.MostCalls) || near(small.LeastCalls, 10*large.LeastCalls) {
		t.Errorf("%+v, from %+v and %+v", got, small, large)
	}
	if s := plan("train.stages=documents=2,until_reward=0.5;documents=4,until_batch=4").Stages[1]; s.First != 2 || s.Last != 4 {
		t.Errorf("after a stage that may last for ever: %s", s)
	}
}

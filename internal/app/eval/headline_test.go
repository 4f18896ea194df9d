package eval_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

func named(dataset string) []task.Task {
	tasks := []task.Task{scripted.Task(0), scripted.Task(1)}
	for i := range tasks {
		tasks[i].Dataset = dataset
	}
	return tasks
}

func TestTheHeadlineIsTheBenchmarksOwnMetric(t *testing.T) {
	// crud's answers have two words too many, and rag's are exact.
	b := newBench(t, 1, simvllm.Options{Policy: func(c simvllm.Call) string {
		if isCRUD(c) {
			return strings.ReplaceAll(player(c), "<answer>", "<answer>lives in ")
		}
		return player(c)
	}}, "eval.systems=crud,rag")
	shows := func(patterns ...string) {
		t.Helper()
		for _, pattern := range patterns {
			if text := b.read("summary.md"); !regexp.MustCompile(strings.ReplaceAll(pattern, "|", `\|`)).MatchString(text) {
				t.Errorf("no %s in\n%s", pattern, text)
			}
		}
	}
	b.tasks(named("locomo")...)
	s := b.run()
	crud := s.Systems["crud"]
	b.want("the headline", crud.Headline.Value, 0.5)
	b.want("its tax", crud.Headline.Tax, 0.5)
	b.want("its net", crud.Headline.Net, -0.5)
	b.want("accuracy", crud.Accuracy, 0)
	b.want("accuracy's net", crud.Net, -1)
	if crud.Headline.Metric != reward.MetricF1 || s.ScoringVersion != reward.Version || *b.results()[0].Correct {
		t.Errorf("%+v, version %d", crud.Headline, s.ScoringVersion)
	}
	shows("the headline is F1", "| failed | F1 | exact match |", "| crud | rag | F1 | 4 | 0.0 | 50.0 | -50.0 ")

	if text := b.read("summary.csv"); !strings.Contains(text, ",headline_metric,headline,") || !strings.Contains(text, ",f1,0.5,") {
		t.Errorf("no headline in\n%s", text)
	}

	locomo := b.Eval.Files[0]
	b.tasks(named("hotpotqa")...)
	b.Eval.Files = append(b.Eval.Files, locomo)
	if h := b.run().Systems["crud"].Headline; h.Metric != "mixed" || *h.Value != 0.25 {
		t.Errorf("over both: %+v", h)
	}
	shows(`| system | 1/own \(exact match\) | 2/own \(F1\) |\n`, "| crud | 0.0 | 50.0 |\n")
}

func TestASummaryWithoutHeadlinesShowsItsAccuracy(t *testing.T) {
	s, err := eval.ReadSummary("testdata/format1")
	if err != nil {
		t.Fatal(err)
	}
	if h := s.Systems["crud"].Headline; h.Metric != reward.MetricEM || *h.Value != 0.5 {
		t.Errorf("%+v", h)
	}
}

func TestSavedAnswersAreScoredByTodaysRules(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=rag")
	file := b.run().Systems["rag"].Answers
	saved := strings.NewReplacer(`"text":"Lima0"`, `"text":"\\boxed{\\textbf{Lima0}}"`, `"text":"Oslo0"`, `"text":"Oslo0。"`).Replace(b.read(file))
	b.write(b.dir, file, saved)
	b.want("accuracy", b.run().Systems["rag"].Accuracy, 1)
	if r := b.results(); b.calls.Load() != 0 || !strings.Contains(saved, "boxed") || r[0].Prediction != "Lima0" || r[1].Prediction != "Oslo0。" {
		t.Errorf("%d calls for %+v", b.calls.Load(), r)
	}
}

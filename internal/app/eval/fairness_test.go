package eval_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestACheckpointIsNeitherItsOwnJudgeNorTheFixedAnswerer(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	b.checkpoints = []string{b.checkpoint(t.TempDir(), "config.json", "x")}
	for role, address := range map[string]*string{"judge": &b.Judge.URL, "answerer": &b.Systems.Answerer.URL} {
		*address = strings.Replace(b.Policy.URLs[0], "127.0.0.1", "localhost", 1) + "/v1"
		if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "become the "+role) || b.calls.Load() > 0 {
			t.Errorf("%s: got %v", role, err)
		}
		*address = ""
	}
}

func TestAJudgeWithNoVerdictRaisesNoScore(t *testing.T) {
	b := newBench(t, 4, wrongAbout(func(_ simvllm.Call, person string) bool { return strings.HasPrefix(person, "Ada") }))
	_, b.Judge.URL = b.serve(simvllm.Options{Policy: func(simvllm.Call) string { return "Hm." }})
	crud := b.run().Systems["crud"]
	if b.want("exact match", crud.EM, 0.5); crud.Unjudged != 4 {
		t.Errorf("%d have no verdict", crud.Unjudged)
	}
	b.set("rollout.max_failures=3")
	if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "has given no verdict") {
		t.Errorf("got %v", err)
	}
}

func TestRepeatsThatAreAllAlikeNarrowNoInterval(t *testing.T) {
	b := newBench(t, 4, simvllm.Options{}, "eval.systems=crud,rag")
	once := *b.run().Systems["crud"].NetInterval
	b.set("eval.repeats=3")
	if thrice := *b.run().Systems["crud"].NetInterval; thrice != once || once[1] == 0 {
		t.Errorf("%v became %v", once, thrice)
	}
}

func TestNoVariantsSettingsReachTheAnswerer(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	_, b.Systems.Answerer.URL = b.serve(simvllm.Options{Policy: func(c simvllm.Call) string {
		if !isStep(c) {
			return "ok"
		}
		return strings.Repeat("hm ", 200) + player(c)
	}})
	b.Systems.Answerer.Tokenizer = b.Policy.Tokenizer
	s, err := ablate.Run(t.Context(), b.Config, ablate.Options{Sweeps: []string{"sampling.max_tokens=150,4096"}}, b.dir, progress.NewDisplay(b))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range s.Order {
		b.want(name, s.Systems[name].Accuracy, 1)
	}
}

func TestASweepThatCannotMatterIsRefused(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	for system, sweep := range map[string]string{"rag": "env.top_k=1,3", "crud": "systems.top_k=1,3", "rag2+source": "systems.record_tokens=8,9"} {
		b.set("eval.systems=" + system)
		if _, err := ablate.Run(t.Context(), b.Config, ablate.Options{Sweeps: []string{sweep}}, b.dir, progress.NewDisplay(b)); !fault.IsInput(err) || !strings.Contains(err.Error(), "no effect") {
			t.Errorf("%s with %s: got %v", system, sweep, err)
		}
	}
}

func TestANoteThatHoldsNothingRecallsNothing(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Policy: func(simvllm.Call) string { return "<update_scratchpad>ok</update_scratchpad><answer>x</answer>" }})
	b.want("recall", b.run().Systems["crud"].EvidenceRecall, 0)
}

func TestAbstentionAndTheAverageOfCategoriesAreReported(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	first, second := scripted.Task(0), scripted.Task(1)
	first.Dataset, second.Dataset = "longmemeval", "longmemeval"
	first.Questions[0].Category, first.Questions[1].Category, second.Questions[0].Category, second.Questions[1].Category = "a", "a", "a", "b"
	second.Questions[1].Unanswerable, second.Questions[1].Answers = true, nil
	b.tasks(first, second)
	crud := b.run().Systems["crud"]
	b.want("accuracy", crud.Accuracy, 0.75)
	b.want("average", crud.CategoryAverage, 0.5)
	if b.want("abstention", crud.Unanswerable.Accuracy, 0); !strings.Contains(b.stderr.String(), "without --judge") {
		t.Errorf("no word of the missing judge in %q", &b.stderr)
	}
}

func TestAnAnswerNeitherRunsInASpreadsheetNorSteersATerminal(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>\u202e=1+1\x1b[2J</answer>" }}, "eval.systems=rag")
	if b.run(); !strings.Contains(b.read("results.csv"), "' =1+1 [2J") {
		t.Errorf("%q", b.read("results.csv"))
	}
}

package eval_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAnswersAreReusedOnlyUnderTheSameSettings(t *testing.T) {
	b := newBench(t, 2, simvllm.Options{}, "eval.limit=1")
	b.run()
	base := b.Config
	for setting, reused := range map[string]int{
		"policy.concurrency=3": 2, "rollout.group_size=5": 2, "sampling.temperature=0.3": 2, "eval.limit=2": 2, "eval.repeats=2": 2,
		"eval.temperature=0": 0, "seed=1": 0, "env.top_k=2": 0, "env.drop=delete": 0, "sampling.max_tokens=99": 0, "systems.random_retrieval=true": 0,
		"env.templates=" + filepath.Dir(b.write(t.TempDir(), "system.tmpl", "Be brief.")): 0,
	} {
		b.Config = base
		b.set(setting)
		if s := b.run(); s.Reused != reused || (b.calls.Load() == 0) != (s.Systems["crud"].Scored == reused) {
			t.Errorf("%s: %d answers reused and %d calls, want %d reused", setting, s.Reused, b.calls.Load(), reused)
		}
	}
	b.Config = base
	moved := scripted.Task(0)
	moved.Documents[0].Text = "Ada0 lives in Rome."
	b.tasks(moved)
	if s := b.run(); s.Reused != 0 {
		t.Error("answers were reused for another task with the same id")
	}
}

func TestTheServedModelIsKnownByItsContent(t *testing.T) {
	model := t.TempDir()
	b := newBench(t, 1, simvllm.Options{Weights: model})
	b.write(model, "model.safetensors", "old")
	b.run()
	if b.write(model, "model.safetensors", "new"); b.run().Reused != 0 {
		t.Error("answers were reused for other weights at the same path")
	}
}

func TestAnInterruptedRunEndsLikeAnUndisturbedOne(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	var calls atomic.Int32
	b := newBench(t, 6, simvllm.Options{Policy: func(c simvllm.Call) string {
		if calls.Add(1) == 25 {
			interrupt()
		}
		return scripted.Fallible(c)
	}}, "policy.concurrency=1")
	if _, err := b.try(ctx); err == nil {
		t.Fatal("the interrupt was not reported")
	}
	files, _ := filepath.Glob(filepath.Join(b.dir, "answers", "*.jsonl"))
	journal, _ := os.ReadFile(files[0])
	b.write(files[0], "", "\x00\x00\n"+string(journal)+`{"format":1,"key":"cut sho`)

	s := b.run()
	resumed := b.read(eval.ResultsFile)
	if s.Reused < 2 || s.Reused != strings.Count(string(journal), `"memory":`) || !strings.Contains(b.stderr.String(), "1 damaged line") {
		t.Errorf("%d answers reused\n%s", s.Reused, &b.stderr)
	}
	if b.run(); b.calls.Load() != 0 || b.read(eval.ResultsFile) != resumed {
		t.Errorf("a finished evaluation took %d calls, or changed", b.calls.Load())
	}
	b.dir = t.TempDir()
	if b.run(); b.read(eval.ResultsFile) != resumed {
		t.Errorf("resumed:\n%s\nundisturbed:\n%s", resumed, b.read(eval.ResultsFile))
	}
}

func TestAnswersWhoseMemoryLineIsLostAreGivenAgain(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	file := b.run().Systems["crud"].Answers
	_, answers, _ := strings.Cut(b.read(file), "\n")
	b.write(b.dir, file, answers)
	if s := b.run(); s.Reused != 0 || s.Systems["crud"].Scored != 2 {
		t.Errorf("%d reused, %+v", s.Reused, s.Systems["crud"].Scores)
	}
}

func TestVerdictsAreKeptUnderTheirJudge(t *testing.T) {
	b := newBench(t, 2, simvllm.Options{Policy: func(c simvllm.Call) string {
		return strings.Replace(player(c), "<answer>", "<answer>surely ", 1)
	}})
	b.want("exact match", b.run().Systems["crud"].Accuracy, 0)
	var verdicts atomic.Int32
	var fixed atomic.Bool
	judge := func(model string) {
		_, b.Judge.URL = b.serve(simvllm.Options{Model: model, Policy: func(c simvllm.Call) string {
			if !strings.Contains(c.Prompt, "surely") || strings.Contains(c.Prompt, "Oslo1") && !fixed.Load() {
				return "OK"
			}
			if verdicts.Add(1); strings.Contains(c.Prompt, "Lima0") {
				return "INCORRECT"
			}
			return "CORRECT"
		}})
	}
	judge("first")
	s := b.run()
	if b.want("accuracy", s.Systems["crud"].Accuracy, 2.0/3); s.Systems["crud"].Failed != 1 || s.Methods["accuracy"] != "model-judged" || b.calls.Load() != 0 {
		t.Errorf("%d calls, %+v", b.calls.Load(), s.Systems["crud"].Scores)
	}
	if text := b.read("summary.md"); !strings.Contains(text, "accuracy lies between 50.0 and 75.0") {
		t.Errorf("the answer with no verdict goes unmentioned:\n%s", text)
	}
	fixed.Store(true)
	for _, step := range []struct {
		model    string
		verdicts int32
	}{{"first", 1}, {"first", 0}, {"second", 4}} {
		judge(step.model)
		verdicts.Store(0)
		crud := b.run().Systems["crud"]
		b.want("accuracy", crud.Accuracy, 0.75)
		if b.want("exact match", crud.EM, 0); verdicts.Load() != step.verdicts {
			t.Errorf("the judge %s gave %d verdicts, want %d", step.model, verdicts.Load(), step.verdicts)
		}
	}
}

func TestAFolderHasOneUser(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	first := eval.Plan{Retrain: func(ctx context.Context, _ []eval.Row) error {
		_, err := b.try(ctx)
		return cmp.Or(err, errors.New("a second evaluation ran"))
	}}
	_, err := eval.Run(t.Context(), first, b.dir, progress.NewDisplay(b))
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "in use") || b.sim.Requests("/v1/models") > 0 {
		t.Error(err)
	}
}

// The fixture's settings hold a digest of the prompts, which may change, so its
// records are put under today's name.
func TestTheFolderOfFormat1(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{})
	const fixture = "testdata/format1"
	old, err := eval.ReadSummary(fixture)
	if err != nil {
		t.Fatal(err)
	}
	file := b.run().Systems["crud"].Answers
	records, _ := os.ReadFile(filepath.Join(fixture, old.Systems["crud"].Answers))
	b.write(b.dir, file, string(records))
	results, _ := os.ReadFile(filepath.Join(fixture, eval.ResultsFile))
	// Classes are worked out anew, and its one wrong answer is blank.
	want := strings.Replace(string(results), `"deleted"`, `"no_answer"`, 1)
	s := b.run()
	if b.want("accuracy", s.Systems["crud"].Accuracy, *old.Systems["crud"].Accuracy); s.Reused != 2 || b.read(eval.ResultsFile) != want {
		t.Errorf("%d reused:\n%s", s.Reused, b.read(eval.ResultsFile))
	}

	b.write(b.dir, eval.SummaryFile, `{"format": 2, "order": {}}`)
	if _, err := eval.ReadSummary(b.dir); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Error(err)
	}
	for _, name := range []string{file, eval.ManifestFile} {
		b.write(b.dir, name, `{"format": 2, "value": {}}`+"\n")
		if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "format 2") {
			t.Error(err)
		}
	}
}

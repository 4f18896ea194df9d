package train_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func mute(simvllm.Call) string { return "hm" }

func wrong(c simvllm.Call) string {
	return "<create_memory>a note</create_memory><answer>nowhere</answer>"
}

// byTask plays the numbered tasks with one policy, and the others with another.
func byTask(these, others func(simvllm.Call) string, tasks ...int) func(simvllm.Call) string {
	return func(c simvllm.Call) string {
		for _, n := range tasks {
			if strings.Contains(c.Prompt, fmt.Sprintf("Ada%d live?", n)) || strings.Contains(c.Prompt, fmt.Sprintf("Bo%d live?", n)) {
				return these(c)
			}
		}
		return others(c)
	}
}

// stops requires a run to fail for want of a signal, at a batch, and to leave a whole folder.
func (w *world) stops(batch int, words ...string) train.Summary {
	w.Helper()
	s, err := w.try(w.Context())
	if _, ok := errors.AsType[*train.NoSignal](err); !ok || fault.IsInput(err) || s.Batches != batch || s.Checkpoint != runfolder.CheckpointName(batch) {
		w.Fatalf("got %v after %d batches, want no signal after %d\n%s", err, s.Batches, batch, &w.stderr)
	}
	for _, want := range words {
		if !strings.Contains(err.Error(), want) {
			w.Errorf("%q lacks %q", err, want)
		}
	}
	if v, err := audit.Verify(w.Context(), w.dir); err != nil || !v.OK || !w.exists(s.Checkpoint) || w.control().Batches != batch {
		w.Errorf("verify: %v %q; the trainer is told %+v", err, v.Problems, w.control())
	}
	return s
}

func TestByDefaultARunStopsAfter80GroupsWithNoSignal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{Policy: wrong}, "train.batches=25", "rollout.groups_per_batch=16", "rollout.group_size=2")
	w.stops(5, "80 groups in a row", "every reward was 0", "rollout data demos")
}

func TestARunWithNoSignalStopsAndAResumeCountsAfresh(t *testing.T) {
	t.Parallel()
	each(t, inRealTime, func(t *testing.T, settings []string) {
		w := newWorld(t, simvllm.Options{Policy: mute}, append(settings, "train.batches=9", "train.max_no_signal=5", "eval.every=0")...)
		w.Eval.Files = []string{scripted.Tasks(t, 90, 91)}
		if s := w.stops(3, "6 groups in a row", "wrote 0 valid actions", "warm start"); s.EvalAfter == nil {
			t.Error("the last version was not evaluated")
		}
		w.stops(6)
		for _, r := range w.replicas {
			if asleep, err := r.client.Paused(t.Context()); asleep || err != nil {
				t.Errorf("a replica is left asleep (%v)", err)
			}
		}
	})
}

func TestASignalStartsTheCountAgainAndReplacedGroupsCount(t *testing.T) {
	t.Parallel()
	policy := byTask(scripted.Fallible, wrong, 0, 4)
	w := newWorld(t, simvllm.Options{Policy: policy}, "train.batches=9", "train.max_no_signal=5", "rollout.group_size=8")
	// It has learnt something, so the stop is no failure.
	if s, err := w.try(t.Context()); err != nil || s.Batches != 5 || !strings.Contains(w.stderr.String(), "5 groups in a row had no signal (train.max_no_signal): every reward was 0") {
		t.Errorf("%v after %d batches\n%s", err, s.Batches, &w.stderr)
	}

	w = newWorld(t, simvllm.Options{Policy: wrong}, "train.max_no_signal=8", "train.refill=2")
	w.stops(2, "8 groups in a row")
}

func TestARunThatMovedNoWeightFailsUnlessEveryRewardWasFull(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{Policy: wrong}, "train.batches=2", "train.max_no_signal=0")
	for range 2 {
		w.stops(2, "no batch of the run moved a weight", "no answer was right")
	}

	w = newWorld(t, simvllm.Options{Policy: byTask(wrong, scripted.Retriever, 0)}, "train.batches=1", "train.refill=1")
	w.stops(1, "moved a weight")

	w = newWorld(t, simvllm.Options{Policy: scripted.Retriever}, "train.batches=1", "train.max_no_signal=4")
	w.run()
	w.set("train.batches=9")
	if s, err := w.try(t.Context()); err != nil || s.Batches != 3 || !strings.Contains(w.stderr.String(), "every reward was full") {
		t.Errorf("%v after %d batches\n%s", err, s.Batches, &w.stderr)
	}
}

func TestAnEarlierProcesssUpdatesCountAndSkippedOnesDoNot(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		if filepath.Base(c.Weights) == "0" {
			return scripted.Fallible(c)
		}
		return wrong(c)
	}}, "train.batches=1", "rollout.group_size=8")
	w.run()
	w.set("train.batches=2")
	record := func(skipped string) {
		text := fmt.Sprintf(`{"batch":1,"update":1,"skipped":%s}`+"\n"+`{"batch":2,"update":1,"skipped":"no signal"}`+"\n", skipped)
		if err := os.WriteFile(w.path("trainer.jsonl"), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	record("null")
	if s, _ := w.run(); *s.BatchesMoved != 1 || s.NoSignal != "" {
		t.Errorf("%+v", s)
	}
	record(`"gradient not finite"`)
	w.stops(2, "no gradient was finite")
}

func TestTheWarningAboutImportanceWeightsNamesThem(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "sampling.top_p=0.9", "train.batches=1")
	if _, _ = w.try(t.Context()); !strings.Contains(w.stderr.String(), "importance weights would be off") {
		t.Error(&w.stderr)
	}
}

func TestEveryPresetForGPUsAsksForOne(t *testing.T) {
	for _, preset := range []string{"atommem", "atommem-released", "atommem-web", "memagent", "one-gpu"} {
		if c, err := config.Load(preset); err != nil || c.Trainer.Device != "cuda" {
			t.Errorf("%s: device %q, %v", preset, c.Trainer.Device, err)
		}
	}
}

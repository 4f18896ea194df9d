package train_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// withTracker makes a shell script stand in for `memroll-trainer track`, and returns the file of its calls.
func (w *world) withTracker(script string) (calls string) {
	python := filepath.Join(w.TempDir(), "python")
	if err := os.WriteFile(python, []byte("#!/bin/sh\necho \"$@\" >>$0.calls\n"+script), 0o777); err != nil {
		w.Fatal(err)
	}
	w.Setenv("MEMROLL_PYTHON", python)
	return python + ".calls"
}

func (w *world) wantSamples(want string) {
	w.Helper()
	var batches []int
	for l, err := range jsonl.Lines(w.path(runfolder.SamplesFile)) {
		var s struct {
			Batch       int
			Best, Worst string
		}
		if err != nil || json.Unmarshal(l.Text, &s) != nil {
			w.Fatalf("%v: %v", l, err)
		}
		for _, text := range []string{s.Best, s.Worst} {
			if !strings.HasPrefix(text, fmt.Sprintf("batch %d ·", s.Batch)) || !strings.Contains(text, "step 0") {
				w.Errorf("the sample of batch %d is\n%s", s.Batch, text)
			}
		}
		batches = append(batches, s.Batch)
	}
	if got := fmt.Sprint(batches); got != want {
		w.Errorf("samples of batches %s, want %s", got, want)
	}
}

func TestSamplesFollowTheBatchesOnceEach(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "track.samples_every=2", "train.batches=3")
	calls := w.withTracker("exit 1")
	w.run()
	w.wantSamples("[1 2]")

	// A sample of a batch that was deleted since, and half a line.
	text, _ := os.ReadFile(w.path(runfolder.SamplesFile))
	text = append(text, `{"format":1,"batch":4,"best":"old","worst":"old"}`+"\n"+`{"format":1,"ba`...)
	if err := os.WriteFile(w.path(runfolder.SamplesFile), text, 0o666); err != nil {
		t.Fatal(err)
	}
	w.set("train.batches=4")
	w.run()
	w.wantSamples("[1 2 4]")
	if text, err := os.ReadFile(calls); err == nil {
		t.Errorf("with no trainer's events and no project, Python was started: %s", text)
	}
}

func TestAMissingWandbIsRefusedBeforeAnyWork(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "track.wandb_project=p")
	w.withTracker("echo run pip install wandb; exit 2")
	_, err := w.try(t.Context())
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "pip install wandb") || w.exists(".") {
		t.Errorf("got %v, and a folder: %v", err, w.exists("."))
	}
}

func TestAFailingTrackerIsOneWarningAndLeavesTheOtherAlone(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "track.wandb_project=p")
	calls := w.withTracker(`case "$*" in *--follow*) echo not logged in; exit 1;; esac`)
	w.onBatch = func(int) { _ = os.Mkdir(w.path(runfolder.BoardDir), 0o777) }
	w.run()
	if log := w.stderr.String(); strings.Count(log, "not logged in") != 1 || strings.Contains(log, "TensorBoard") {
		t.Errorf("the log is\n%s", log)
	}
	text, _ := os.ReadFile(calls)
	for _, want := range []string{"--follow --wandb=p", "track " + w.dir + " --exit-with-stdin"} {
		if !strings.Contains(string(text), want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

package train_test

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// passTrials is a line of shell, for a trainer whose run folder is $4.
const passTrials = `echo '{"format":1,"state":"loading","device":"cuda","precision":"bf16","ranks":8}' >$4/trainer.status.json` + "\n"

// withTrainer runs the loop with a shell script as the trainer that it starts.
func (w *world) withTrainer(script string) (train.Summary, error) {
	python := filepath.Join(w.TempDir(), "python")
	if err := os.WriteFile(python, []byte("#!/bin/sh\n"+script), 0o777); err != nil {
		w.Fatal(err)
	}
	w.Setenv("MEMROLL_PYTHON", python)
	w.set("train.start_trainer=true")
	return train.Run(w.Context(), w.Config, w.dir, progress.NewDisplay(&w.stderr))
}

func (w *world) wantAsleep(want bool) {
	w.Helper()
	for _, r := range w.replicas {
		if asleep, err := r.client.Paused(w.Context()); asleep != want || err != nil {
			w.Errorf("a replica is asleep: %v (%v)\n%s", asleep, err, &w.stderr)
		}
	}
}

const awaitBatch = "until [ -e $4/batches/000001.arrow ] && ! grep -q hold $4/control.json; do sleep 0.01; done\n"

func TestNothingIsSampledOrPutToSleepUntilTheTrainerHasTriedItsGPU(t *testing.T) {
	var work atomic.Int32
	w := newWorld(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if c.Path == "/sleep" || strings.Contains(c.Prompt, "Ada") {
			work.Add(1)
		}
		return simvllm.NoFault
	}}, "train.placement=colocated", "train.batches=1")
	oldDriver := func() {
		t.Helper()
		work.Store(0)
		_, err := w.withTrainer(`echo '{"format":1,"state":"loading"}' >$4/trainer.status.json; sleep 0.3; echo the driver is too old; exit 1`)
		if err == nil || !strings.Contains(err.Error(), "too old") || work.Load() > 0 {
			t.Errorf("got %v after %d requests", err, work.Load())
		}
		w.wantAsleep(false)
	}
	oldDriver()

	if _, err := w.withTrainer(passTrials + awaitBatch + "exit 1"); err == nil || !w.exists(runfolder.BatchName(1)) {
		t.Fatalf("got %v", err)
	}
	w.wantAsleep(false)
	// A batch is waiting now, which the trainer must leave until the servers sleep.
	if oldDriver(); !w.control().Hold {
		t.Errorf("the trainer is told %+v", w.control())
	}

	s, err := w.withTrainer(passTrials + awaitBatch + "mkdir -p $4/checkpoints/1")
	if want := (runfolder.Hardware{Device: "cuda", Precision: "bf16", Ranks: 8}); err != nil || s.Hardware != want || !strings.Contains(w.stderr.String(), "device cuda, precision bf16, ranks 8") {
		t.Errorf("%+v, %v\n%s", s.Hardware, err, &w.stderr)
	}
}

func TestNoLocalServerIsStartedWhereTheTrainerLacksItsGPU(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "trainer.device=cuda", "trainer.model=a/model")
	w.Policy.URLs = nil
	if _, err := w.withTrainer(`echo "$3 needs a GPU"; exit 2`); !fault.IsInput(err) || !strings.Contains(err.Error(), "check needs a GPU") || w.exists("") {
		t.Errorf("got %v", err)
	}
}

func TestATrainerThatMakesNoProgressEndsTheRunAndTheServersWake(t *testing.T) {
	w := newWorld(t, simvllm.Options{}, "train.placement=colocated", "train.trainer_timeout=1s")
	_, err := w.withTrainer(passTrials + "cat")
	if err == nil || !strings.Contains(err.Error(), "no progress for 1s (train.trainer_timeout), while loading") {
		t.Errorf("got %v", err)
	}
	w.wantAsleep(false)
}

func TestServersStayAsleepOnlyWhileAnotherProcesssTrainerHasTheirGPUs(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		for _, failed := range []bool{false, true} {
			w := newWorld(t, simvllm.Options{}, "train.placement=colocated", "train.batches=3")
			ctx, interrupt := context.WithCancel(t.Context())
			w.onBatch = func(batch int) {
				switch {
				case batch != 2:
				case failed:
					w.status("failed", "no memory")
					for !w.control().Hold && ctx.Err() == nil {
						time.Sleep(time.Millisecond)
					}
					interrupt()
				default:
					interrupt()
				}
			}
			if _, err := w.try(ctx); err == nil {
				t.Fatal("no error")
			}
			interrupt()
			w.wantAsleep(!failed)
			w.onBatch = nil
			w.run()
		}
	})
}

func TestABatchThatTheTrainerRejectedIsSampledAgain(t *testing.T) {
	t.Parallel()
	each(t, inRealTime, func(t *testing.T, settings []string) {
		var fixed atomic.Bool
		w := newWorld(t, simvllm.Options{Policy: func(c simvllm.Call) string {
			if !fixed.Load() && strings.Contains(c.Prompt, "Ada2") {
				return "gibberish"
			}
			return scripted.Fallible(c)
		}}, settings...)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		w.onBatch = func(batch int) {
			if batch == 2 {
				text, _ := json.Marshal(runfolder.TrainerStatus{Format: 1, State: "failed", Error: "they disagree", Rejected: 2})
				_ = atomicfile.WriteBytes(w.path("trainer.status.json"), text)
				<-ctx.Done()
			}
		}
		go w.trainer(ctx)
		if _, err := train.Run(ctx, w.Config, w.dir, progress.NewDisplay(&w.stderr)); err == nil || !strings.Contains(err.Error(), "disagree") {
			t.Fatalf("got %v", err)
		}
		cancel()
		fixed.Store(true)
		w = &world{T: t, Config: w.Config, dir: w.dir, replicas: w.replicas}
		w.onBatch = func(batch int) {
			for w.exists("trainer.status.json") || !w.exists(runfolder.BatchName(batch)) {
				time.Sleep(time.Millisecond)
			}
		}
		if _, batches := w.run(); taskIDs(batches) != inOrder || strings.Contains(batches[1][0].Members[0].Steps[0].Completion, "gibberish") {
			t.Errorf("tasks %s; batch 2 begins with %q", taskIDs(batches), batches[1][0].Members[0].Steps[0].Completion)
		}
	})
}

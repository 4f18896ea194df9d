package train_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestARestartInTheMiddleOfALoadIsNotLabelledAsTheCheckpoint(t *testing.T) {
	for _, route := range []string{"/collective_rpc", "/reset_prefix_cache", "/resume"} {
		t.Run(route, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				w := newWorld(t, simvllm.Options{}, "train.batches=2")
				var restarted atomic.Bool
				w.intercept(0, func(rw http.ResponseWriter, q *http.Request) bool {
					if q.URL.Path != route || restarted.Swap(true) {
						return false
					}
					w.replicas[0].restart()
					rw.WriteHeader(http.StatusServiceUnavailable)
					return true
				})
				w.run()
			})
		})
	}
}

func TestAReplicaThatHangsForEverDoesNotHoldUpTheOthers(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{}, "policy.stall_timeout=1s")
		var hung atomic.Bool
		var revivals atomic.Int32
		w.intercept(1, func(_ http.ResponseWriter, q *http.Request) bool {
			if q.URL.Path == "/v1/completions" && w.exists("checkpoints/1") {
				hung.Store(true)
			} else if hung.Load() {
				revivals.Add(1)
			}
			if hung.Load() {
				_, _ = io.Copy(io.Discard, q.Body) // so that the server notices the client leave
				<-q.Context().Done()
			}
			return hung.Load()
		})
		// Each later checkpoint comes while an attempt to revive it is stuck.
		w.onBatch = func(batch int) {
			for hung.Load() && revivals.Load() == 0 {
				time.Sleep(time.Millisecond)
			}
		}
		if w.run(); revivals.Load() != 1 {
			t.Errorf("the run outlasted %d calls to the hung replica", revivals.Load())
		}
	})
}

func TestTheTrainerGetsNoBatchWhileAColocatedReplicaIsAwake(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{}, "train.placement=colocated")
		w.intercept(0, func(rw http.ResponseWriter, q *http.Request) bool {
			if q.URL.Path == "/sleep" {
				rw.WriteHeader(http.StatusInternalServerError)
			}
			return q.URL.Path == "/sleep"
		})
		if _, err := w.try(t.Context()); err == nil || !strings.Contains(err.Error(), w.Policy.URLs[0]+"/sleep") || w.exists(runfolder.BatchName(1)) {
			t.Errorf("got %v", err)
		}
	})
}

func TestFlagsThatWouldFailOnlyAfterABatchAreFoundAtTheStart(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{"train.placement=colocated": "--enable-sleep-mode", "trainer.lora_rank=32": "--max-lora-rank 16"} {
		w := newWorld(t, simvllm.Options{}, setting)
		w.intercept(1, func(rw http.ResponseWriter, q *http.Request) bool {
			if q.URL.Path == "/server_info" {
				fmt.Fprint(rw, `{"vllm_config": {"model_config": {"enable_sleep_mode": false}, "lora_config": {"max_lora_rank": 16}}}`)
			}
			return q.URL.Path == "/server_info"
		})
		if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestARunCanBeEndedEarlyAndExtendedLater(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var blocked atomic.Bool
		blocked.Store(true)
		w := newWorld(t, simvllm.Options{Policy: rightAt("2"), Fault: func(c simvllm.Call) simvllm.Fault {
			if blocked.Load() && strings.Contains(c.Prompt, "Ada5") {
				return simvllm.Hang
			}
			return simvllm.NoFault
		}}, "train.placement=colocated")
		w.Eval.Files = []string{scripted.Tasks(t, 90, 92)}
		ctx, interrupt := context.WithCancel(t.Context())
		go func() {
			defer interrupt()
			for half := []string(nil); len(half) == 0 && ctx.Err() == nil; time.Sleep(time.Millisecond) {
				half, _ = filepath.Glob(w.path("pending/0*4.*"))
			}
		}()
		_, _ = w.try(ctx)
		blocked.Store(false)
		w.set("train.batches=2")
		if s, _ := w.run(); s.Batches != 2 {
			t.Fatalf("%d batches", s.Batches)
		}
		// Without held-out tasks now, and their best version is still kept.
		w.set("train.batches=4", "eval.files=")
		if _, batches := w.run(); taskIDs(batches) != inOrder || !slices.Equal(w.control().Keep, []int{2}) {
			t.Errorf("tasks %s; the trainer is told %+v", taskIDs(batches), w.control())
		}
	})
}

func TestATrainersEndIsNoticedDuringAnEvaluation(t *testing.T) {
	for _, started := range []bool{true, false} {
		var w *world
		w = newWorld(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
			if strings.Contains(c.Prompt, "Ada90") {
				w.status("done", "")
				return simvllm.Hang
			}
			return simvllm.NoFault
		}}, fmt.Sprint("train.start_trainer=", started))
		w.Eval.Files = []string{scripted.Tasks(t, 90, 91)}
		python := filepath.Join(t.TempDir(), "python")
		_ = os.WriteFile(python, []byte("#!/bin/sh\n"+passTrials+"until grep -q done $4/trainer.status.json; do sleep 0.01; done; exit 3\n"), 0o777)
		t.Setenv("MEMROLL_PYTHON", python)
		want := map[bool]string{true: "exit status 3", false: "start it after this command"}[started]
		if _, err := train.Run(t.Context(), w.Config, w.dir, progress.NewDisplay(&w.stderr)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestHeldOutRewardsAreComparedOnTheSameTasks(t *testing.T) {
	t.Parallel()
	// Of three tasks, version 0 solves one and version 2 two. Version 4 solves one, and fails on the others.
	hard := func(c simvllm.Call, version string, tasks ...string) bool {
		return filepath.Base(c.Weights) == version && slices.ContainsFunc(tasks, func(n string) bool { return strings.Contains(c.Prompt, "Ada"+n) })
	}
	w := newWorld(t, simvllm.Options{
		Policy: func(c simvllm.Call) string {
			switch {
			case hard(c, "0", "91", "92") || hard(c, "2", "92"):
				return "<answer>nowhere</answer>"
			case strings.Contains(c.Prompt, "Ada9") || strings.Contains(c.Prompt, "Bo9"):
				return scripted.Retriever(c)
			}
			return scripted.Fallible(c)
		},
		Fault: func(c simvllm.Call) simvllm.Fault {
			if hard(c, "4", "91", "92") {
				return simvllm.Status400
			}
			return simvllm.NoFault
		},
	})
	w.Eval.Files = []string{scripted.Tasks(t, 90, 93)}
	for range 2 { // the second time, from eval.jsonl
		s, _ := w.run()
		if *s.BestVersion != 2 || *s.EvalBefore != 1 || *s.EvalAfter != 1 || *s.EvalBest != 1 {
			t.Errorf("held out %v, %v, best %v at %d", *s.EvalBefore, *s.EvalAfter, *s.EvalBest, *s.BestVersion)
		}
	}
}

package train_test

import (
	"context"
	"fmt"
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

// each runs a test in every placement, with full weights and with LoRA.
func each(t *testing.T, run func(*testing.T, func(*testing.T)), test func(t *testing.T, settings []string)) {
	for _, placement := range []string{"train.placement=colocated", "train.max_staleness=0", "train.max_staleness=1"} {
		for _, kind := range []string{"trainer.lora_rank=0", "trainer.lora_rank=8"} {
			t.Run(placement+","+kind, func(t *testing.T) {
				run(t, func(t *testing.T) { test(t, []string{placement, kind}) })
			})
		}
	}
}

func inRealTime(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	test(t)
}

// rightAt answers rightly only under the weights of one version.
func rightAt(version string) func(simvllm.Call) string {
	return func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "Ada9") && filepath.Base(c.Weights) != version {
			return "<answer>nowhere</answer>"
		} else if strings.Contains(c.Prompt, "Ada9") || strings.Contains(c.Prompt, "Bo9") {
			return scripted.Retriever(c)
		}
		return scripted.Fallible(c)
	}
}

func TestEveryReplicaGetsEachVersionWithNoRequestOutOfOrder(t *testing.T) {
	t.Parallel()
	each(t, inRealTime, func(t *testing.T, settings []string) {
		w := newWorld(t, simvllm.Options{Policy: rightAt("2")}, settings...)
		w.Eval.Files = []string{scripted.Tasks(t, 90, 93)}
		w.onBatch = func(batch int) {
			for _, r := range w.replicas {
				if w.Train.Placement != "colocated" {
					return
				}
				if asleep, err := r.client.Paused(t.Context()); !asleep {
					t.Errorf("a replica holds its GPU while batch %d is trained on (%v)", batch, err)
				}
			}
		}
		s, batches := w.run()
		if taskIDs(batches) != inOrder || *s.EvalBefore != 0 || *s.EvalAfter != 0 || *s.EvalBest != 1 || *s.BestVersion != 2 {
			t.Errorf("tasks %s; held out %v, %v, best %v at %d", taskIDs(batches), *s.EvalBefore, *s.EvalAfter, *s.EvalBest, *s.BestVersion)
		}
		if c := w.control(); c.Batches != 4 || !slices.Equal(c.Keep, []int{2}) {
			t.Errorf("the trainer is told %+v", c)
		}
		for _, r := range w.replicas {
			served, adapters := r.Load().Weights(), r.Load().Adapters()
			if w.Trainer.LoRARank > 0 {
				served = adapters[s.ServedAs]
			}
			if served != w.path("checkpoints/4") || len(adapters) > 2 {
				t.Errorf("a replica is left with %s and the adapters %v", served, adapters)
			}
		}
	})
}

// The trainer does not finish a batch until the rollouts are as far ahead as
// they may be, which they must reach and not pass.
func TestRolloutsRunAheadOfASlowTrainerByExactlyTheStaleness(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		for staleness := range 3 {
			w := newWorld(t, simvllm.Options{}, fmt.Sprint("train.max_staleness=", staleness))
			w.onBatch = func(batch int) {
				for !w.exists(runfolder.BatchName(min(batch+staleness, 4))) {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(30 * time.Millisecond)
				if w.exists(runfolder.BatchName(batch + staleness + 1)) {
					t.Errorf("staleness %d: the rollouts passed batch %d", staleness, batch+staleness)
				}
			}
			_, batches := w.run()
			if got := batches[2][0].Members[0].Steps[0].PolicyVersion; got != int64(2-staleness) {
				t.Errorf("staleness %d: batch 3 begins with version %d", staleness, got)
			}
		}
	})
}

// The run is cut off just as a replica gets its nth control call, which leaves
// it asleep, paused or half loaded, for one n after another.
func TestAResumeRepairsWhateverStateTheServersWereLeftIn(t *testing.T) {
	each(t, simtest.Simulated, func(t *testing.T, settings []string) {
		var cut cutter
		changes := []string{"/sleep", "/wake_up", "/pause", "/collective_rpc", "/reset_prefix_cache", "/update_weight_version", "/resume", "/v1/load_lora_adapter"}
		w := newWorld(t, simvllm.Options{Fault: cut.counting(changes)}, settings...)
		for i := range w.replicas { // a killed process would not wake them on its way out
			w.intercept(i, func(rw http.ResponseWriter, q *http.Request) bool {
				killed := cut.killed.Load()
				if killed {
					rw.WriteHeader(http.StatusBadRequest)
				}
				return killed
			})
		}
		cuts := 0
		for n := int32(1); n < 30 && !w.exists("summary.json"); n += 2 {
			cuts += cut.try(w, n)
		}
		if _, batches := w.run(); taskIDs(batches) != inOrder || cuts < 2 {
			t.Errorf("tasks %s after %d cuts", taskIDs(batches), cuts)
		}
	})
}

// A restarted server answers at once, from its starting weights.
func TestAReplicaThatRestartsNeverPassesForTheCurrentVersion(t *testing.T) {
	t.Parallel()
	each(t, inRealTime, func(t *testing.T, settings []string) {
		var w *world
		var restarted atomic.Bool
		w = newWorld(t, simvllm.Options{Policy: func(c simvllm.Call) string {
			if strings.Contains(c.Prompt, "Ada4") && !restarted.Swap(true) {
				w.replicas[0].restart()
				w.replicas[1].restart()
			}
			return scripted.Fallible(c)
		}}, settings...)
		if _, batches := w.run(); taskIDs(batches) != inOrder {
			t.Errorf("tasks %s", taskIDs(batches))
		}
	})
}

func TestANewRunDoesNotStartFromAnotherRunsWeights(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.batches=1")
	w.run()
	for _, rank := range []int{0, 8, 8} { // the last is the same folder made anew
		if w.Trainer.LoRARank = rank; os.RemoveAll(w.dir) != nil {
			t.Fatal("cannot remove the folder")
		}
		w.run()
	}
}

func TestTheRefillReplacesTheFirstGroupsWithNoSignalUpToItsCap(t *testing.T) {
	t.Parallel()
	policy := func(c simvllm.Call) string {
		for _, n := range []int{1, 3, 4, 5, 6} {
			if strings.Contains(c.Prompt, fmt.Sprintf("%d live?", n)) {
				return scripted.Retriever(c)
			}
		}
		return scripted.Fallible(c)
	}
	for _, staleness := range []string{"0", "1"} {
		w := newWorld(t, simvllm.Options{Policy: policy}, "train.refill=2", "train.batches=2", "rollout.group_size=8", "train.max_staleness="+staleness)
		if s, batches := w.run(); taskIDs(batches) != "t0 t2, t5 t6" || s.SetAsideNoSignal != 3 {
			t.Errorf("tasks %s, %d replaced", taskIDs(batches), s.SetAsideNoSignal)
		}
	}
}

func TestSeveralFilesAreMixedInProportion(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.batches=2", "rollout.groups_per_batch=3")
	w.Tasks.Files = []string{scripted.Tasks(t, 0, 8), scripted.Tasks(t, 0, 4)}
	if _, batches := w.run(); taskIDs(batches) != "1/t0 2/t0 1/t1, 1/t2 2/t1 1/t3" {
		t.Errorf("tasks %s", taskIDs(batches))
	}
}

func TestWhatCannotTrainIsRefusedBeforeAnyWork(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setting, want string
		missing       []string
	}{
		{setting: "eval.files=" + scripted.Tasks(t, 19, 30), want: `ask 2 of the held-out questions, such as "Where does Ada19 live?"`},
		{setting: "policy.api=chat", want: "--api chat"},
		{setting: "sampling.temperature=0", want: "would all be alike"},
		{setting: "train.batches=0", want: "--batches N"},
		{setting: "policy.urls=", want: "--model DIR|HUB-ID"},
		{setting: "trainer.lora_rank=0", missing: []string{"/is_paused", "/is_sleeping", "/weight_info"}, want: "VLLM_SERVER_DEV_MODE=1"},
		{setting: "trainer.lora_rank=8", missing: []string{"/v1/load_lora_adapter"}, want: "VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"},
		{setting: "train.placement=colocated", missing: []string{"/is_sleeping"}, want: "puts the servers to sleep"},
	} {
		w := newWorld(t, simvllm.Options{Missing: c.missing})
		w.set(c.setting)
		if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), c.want) || w.exists("") {
			t.Errorf("%s: got %v, want %q and no folder", c.setting, err, c.want)
		}
	}
}

func TestASecondProcessIsRefusedBeforeItTouchesTheServers(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "train.placement=colocated", "train.batches=1")
	w.onBatch = func(int) {
		_, err := train.Run(t.Context(), w.Config, w.dir, progress.NewDisplay(&w.stderr))
		if asleep, _ := w.replicas[0].client.Paused(t.Context()); !fault.IsInput(err) || !asleep {
			t.Errorf("got %v; still asleep: %v", err, asleep)
		}
	}
	w.run()
}

func TestATrainerThatDiesEndsTheRunWithItsLastLines(t *testing.T) {
	const lines = "step one\nCUDA out of memory\n"
	for name, want := range map[string]string{"started": "the trainer ended (exit status 3)", "failed": "the trainer failed: no memory", "silent": "no sign of life"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, simvllm.Options{})
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			writeLog := func() {
				_ = os.MkdirAll(w.path("logs"), 0o777)
				_ = os.WriteFile(w.path(runfolder.TrainerLogFile), []byte(lines), 0o666)
			}
			switch name {
			case "started":
				python := filepath.Join(t.TempDir(), "python")
				_ = os.WriteFile(python, []byte("#!/bin/sh\nprintf '"+lines+"' >&2; exit 3\n"), 0o777)
				t.Setenv("MEMROLL_PYTHON", python)
				w.set("train.start_trainer=true")
			case "failed":
				go func() {
					for !w.exists(runfolder.BatchName(1)) && ctx.Err() == nil {
						time.Sleep(time.Millisecond)
					}
					writeLog()
					w.status("failed", "no memory")
				}()
			case "silent":
				writeLog()
				w.set("train.trainer_timeout=100ms")
			}
			_, err := train.Run(ctx, w.Config, w.dir, progress.NewDisplay(&w.stderr))
			if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(w.stderr.String(), "| step one\n| CUDA out of memory\n") {
				t.Errorf("got %v after\n%s", err, &w.stderr)
			}
		})
	}
}

func TestADryRunBoundsTheRealOneAndDoesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{})
	w.Eval.Files = []string{scripted.Tasks(t, 90, 93)}
	plan, err := train.DryRun(t.Context(), w.Config)
	if err != nil || w.exists("") || len(w.replicas[0].Load().Stats().Requests) > 0 {
		t.Fatalf("%v; requests: %v", err, w.replicas[0].Load().Stats().Requests)
	}
	// One chunk and two questions of up to four tries; versions 0, 2 and 4 are evaluated.
	if r := plan.Rollouts; r.Trajectories != 24 || r.LeastCalls != 24*3 || r.MostCalls != 24*9 || plan.Evaluation.Trajectories != 9 || plan.Passes != 0.4 {
		t.Errorf("%+v", plan)
	}
	if s, _ := w.run(); s.PromptTokens < plan.Rollouts.LeastPromptTokens || s.PromptTokens > plan.Rollouts.MostPromptTokens {
		t.Errorf("%d prompt tokens, against %+v", s.PromptTokens, plan.Rollouts)
	}
}

func TestWebTasksArePlannedAndTrainedOn(t *testing.T) {
	t.Parallel()
	web := scripted.NewWeb(t, 2)
	w := newWorld(t, simvllm.Options{Policy: web.Policy}, "train.batches=2", "eval.allow_overlap=true")
	w.Eval.Files = []string{web.Tasks}
	if _, err := train.DryRun(t.Context(), w.Config); !fault.IsInput(err) {
		t.Errorf("held-out web tasks with no back end: %v", err)
	}
	w.set("tasks.files="+web.Tasks, "web.backend=local", "web.corpus="+web.Corpus)
	plan, err := train.DryRun(t.Context(), w.Config)
	if c := plan.Rollouts; err != nil || c.MostWebCalls != 12*40 || c.LeastCalls != 12 || c.MostCalls != 12*41*4 {
		t.Errorf("%+v, %v", c, err)
	}
	if s, _ := w.run(); s.Steps != 12*5 || s.MaxPolicyVersion != 1 || s.Ops["search"].Count != 24 || s.EvalAfter == nil {
		t.Errorf("%+v", s)
	}
}

func TestThePolicyIsNotTrainedIntoItsOwnJudge(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "reward.metric=judge")
	w.Judge.URL = w.Policy.URLs[0]
	if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "become the judge") || w.exists("") {
		t.Errorf("got %v", err)
	}
}

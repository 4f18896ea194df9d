package sample_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func when(f simvllm.Fault, holds func(simvllm.Call) bool) func(simvllm.Call) simvllm.Fault {
	return func(c simvllm.Call) simvllm.Fault {
		if holds(c) {
			return f
		}
		return simvllm.NoFault
	}
}

func about(task string) func(simvllm.Call) bool {
	return func(c simvllm.Call) bool { return strings.Contains(c.Prompt, task+" live?") }
}

func (b *bench) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(b.dir, name))
	return string(text)
}

func TestAFailedStepIsRetriedWithItsSeedAndNeverScored(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 2, "policy.attempts=3", "policy.timeout=2s")
		faults := []simvllm.Fault{simvllm.Status500, simvllm.Status429, simvllm.Hang, simvllm.Reset, simvllm.CutJSON, simvllm.Abort, simvllm.LengthMismatch, simvllm.WrongEcho}
		var due sync.Map
		for i, f := range faults {
			due.Store(rollout.Seed(b.Seed, i/4, i%4, 4), f)
		}
		b.policy(simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
			f, _ := due.LoadAndDelete(c.Seed)
			kind, _ := f.(simvllm.Fault)
			return kind
		}})
		b.run()
		due.Range(func(_, f any) bool { t.Errorf("fault %v was never met", f); return true })
		if !reflect.DeepEqual(b.groups(), undisturbed(t, 2)) {
			t.Error("the faults changed the groups")
		}
	})
}

func TestAFailedMemberIsRedoneAlone(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 1)
		var failed atomic.Bool
		var steps atomic.Int32
		b.policy(simvllm.Options{Fault: when(simvllm.Status500, func(c simvllm.Call) bool {
			if isStep(c) {
				steps.Add(1)
			}
			return c.Seed == rollout.Seed(b.Seed, 0, 2, 4) && !failed.Swap(true)
		})})
		b.run()
		if steps.Load() != 4*6+5 || !reflect.DeepEqual(b.groups(), undisturbed(t, 1)) {
			t.Errorf("%d calls, want the group's 24 and the member's first 5\n%s", steps.Load(), &b.stderr)
		}
	})
}

func TestATaskThatKeepsFailingIsSetAsideAndTheNextTakesItsPlace(t *testing.T) {
	for name, f := range map[string]simvllm.Fault{"an error": simvllm.Status500, "a refusal": simvllm.Status400} {
		t.Run(name, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				b := newBench(t, 6, "rollout.groups=4")
				var calls atomic.Int32
				// One member fails. The others hang until the group is given up.
				b.policy(simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
					switch {
					case c.Seed == rollout.Seed(b.Seed, 1, 3, 0):
						calls.Add(1)
						return f
					case about("1")(c):
						return simvllm.Hang
					}
					return simvllm.NoFault
				}})
				for range 2 { // a resume does not try it again
					if s := b.run(); b.taskIDs() != "t0 t2 t3 t4" || s.SetAsideFailed != 1 || s.Batches != 2 {
						t.Errorf("tasks %s, summary %+v", b.taskIDs(), s)
					}
				}
				if want := map[simvllm.Fault]int32{simvllm.Status500: 3, simvllm.Status400: 1}[f]; calls.Load() != want {
					t.Errorf("the failing step was sent %d times, want %d", calls.Load(), want)
				}
				if record := b.read(runfolder.AsideFile); !strings.Contains(record, `"task_id":"t1"`) || !strings.Contains(record, "member 3") {
					t.Errorf("the record is %q", record)
				}
			})
		})
	}
}

// Each service goes down in mid-run. The run must stop with no task set aside
// and no reward made up, and a resume must give what an undisturbed run does.
func TestAnOutageStopsTheRunResumably(t *testing.T) {
	for _, service := range []string{"policy", "embedder", "judge"} {
		t.Run(service, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				b := newBench(t, 4, "rollout.outage_timeout=300ms", "policy.concurrency=2", "reward.metric=judge")
				var down, fixed atomic.Bool
				faults := map[string]func(simvllm.Call) simvllm.Fault{service: when(simvllm.Status500, func(c simvllm.Call) bool {
					if strings.Contains(c.Prompt, "Ada2") || strings.Contains(c.Prompt, "Bo2") {
						down.Store(true)
					}
					return down.Load() && !fixed.Load()
				})}
				b.policy(simvllm.Options{Fault: faults["policy"]})
				_, b.Embedder.URL = b.serve(simvllm.Options{Fault: faults["embedder"]})
				_, b.Judge.URL = b.serve(simvllm.Options{Fault: faults["judge"], Policy: func(simvllm.Call) string { return "INCORRECT" }})
				_, err := b.try(t.Context())
				if e, ok := errors.AsType[*outage.Error](err); !ok || e.Service != "the "+service || b.read(runfolder.AsideFile) != "" {
					t.Fatalf("got %v; set aside: %s", err, b.read(runfolder.AsideFile))
				}
				fixed.Store(true)
				b.run()
				if !reflect.DeepEqual(b.groups(), undisturbed(t, 4)) {
					t.Error("the outage changed the groups")
				}
			})
		})
	}
}

func TestALostReplicasGroupsMoveToAnother(t *testing.T) {
	for name, f := range map[string]simvllm.Fault{"failing": simvllm.Status500, "stalled": simvllm.Hang} {
		t.Run(name, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				b := newBench(t, 4, "policy.stall_timeout=1s")
				var steps atomic.Int32
				b.policy(simvllm.Options{Fault: when(f, func(c simvllm.Call) bool { return isStep(c) && steps.Add(1) > 10 || steps.Load() > 10 })})
				b.policy(simvllm.Options{})
				b.run()
				// The other replica may finish the run before the probe that takes this one out.
				said := strings.Contains(b.stderr.String(), "is out until it answers again") || strings.Contains(b.stderr.String(), "gets no new group")
				if !reflect.DeepEqual(b.groups(), undisturbed(t, 4)) || !said {
					t.Errorf("tasks %s\n%s", b.taskIDs(), &b.stderr)
				}
			})
		})
	}
}

func TestAResumeSkipsNothingAndRepeatsNoFinishedGroup(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 6)
		ctx, interrupt := context.WithCancel(t.Context())
		var resumed atomic.Bool
		var again sync.Map
		b.policy(simvllm.Options{Fault: when(simvllm.Hang, func(c simvllm.Call) bool {
			for n := range 6 {
				if resumed.Load() && about(fmt.Sprint(n))(c) {
					again.Store(n, true)
				}
			}
			return !resumed.Load() && about("2")(c)
		})})
		// Task 2 hangs, so the first batch is committed and tasks 3 to 5 are pending.
		go func() {
			for ctx.Err() == nil {
				if pending, _ := filepath.Glob(filepath.Join(b.dir, "pending", "[0-9]*")); len(pending) == 3 && b.read(runfolder.MetricsFile) != "" && strings.Contains(pending[0], "3") {
					interrupt()
				}
				time.Sleep(time.Millisecond)
			}
		}()
		if _, err := b.try(ctx); !errors.Is(err, context.Canceled) || b.taskIDs() != "t0 t1" {
			t.Fatalf("got %v with the tasks %s", err, b.taskIDs())
		}
		resumed.Store(true)
		b.run()
		again.Range(func(n, _ any) bool {
			if n != 2 {
				t.Errorf("task %d was sampled again", n)
			}
			return true
		})
		if !reflect.DeepEqual(b.groups(), undisturbed(t, 6)) {
			t.Errorf("tasks %s", b.taskIDs())
		}
	})
}

func TestAResumeRefusesUnlikeSettingsByName(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2, "env.drop=store")
	b.policy(simvllm.Options{})
	b.run()
	templates := t.TempDir()
	if err := os.WriteFile(filepath.Join(templates, "read.tmpl"), []byte("{{.Chunk}}"), 0o644); err != nil {
		t.Fatal(err)
	}
	_, embedder := b.serve(simvllm.Options{Model: "vectors"})
	_, other := b.serve(simvllm.Options{Model: "other"})
	_, tuned := b.serve(simvllm.Options{Weights: "runs/a/checkpoints/100"})
	original := b.Config
	for setting, named := range map[string]string{
		"seed=1": "seed", "env.top_k=2": "env.top_k", "env.drop=": "env.drop", "sampling.temperature=0.5": "temperature",
		"rollout.group_size=8": "rollout.group_size", "rollout.groups_per_batch=1": "groups_per_batch", "reward.metric=f1": "reward",
		"policy.thinking=off": "policy.thinking", "env.templates=" + templates: "template read", "embedder.url=" + embedder: "embedder.model",
		"policy.urls=" + other: `is now "other"`, "policy.urls=" + tuned: "the served weights", "tasks.files=" + scripted.Tasks(t, 1, 3): "tasks",
	} {
		b.Config = original
		b.set(setting)
		if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), named) {
			t.Errorf("%s: got %v", setting, err)
		}
	}
	b.Config = original
	b.set("policy.concurrency=3", "tasks.files="+scripted.Tasks(t, 0, 2), "env.drop=delete,update,read,create")
	b.run()
}

func TestPromptAndCompletionAreBudgetedBeforeSending(t *testing.T) {
	t.Parallel()
	const room = 2400
	b := newBench(t, 3, builtIn, "sampling.max_tokens=900", "rollout.group_size=2")
	// Task 1 keeps a long note, and task 2 has a question that leaves too little for a reply.
	huge := scripted.Task(2)
	huge.Questions[0].Text = strings.Repeat("7", 700)
	line, _ := json.Marshal(huge)
	b.Tasks.Files[0] = scripted.Tasks(t, 0, 2)
	first, _ := os.ReadFile(b.Tasks.Files[0])
	if err := os.WriteFile(b.Tasks.Files[0], append(first, line...), 0o644); err != nil {
		t.Fatal(err)
	}
	b.policy(simvllm.Options{
		MaxLen: room,
		Fault: when(simvllm.Status400, func(c simvllm.Call) bool {
			if len(c.PromptIDs)+c.MaxTokens > room {
				t.Errorf("%d + %d tokens were asked for", len(c.PromptIDs), c.MaxTokens)
			}
			return false
		}),
		Policy: func(c simvllm.Call) string {
			if about("1")(c) {
				return "<update_scratchpad>" + strings.Repeat("7", 800) + "</update_scratchpad>"
			}
			return scripted.Retriever(c)
		},
	})
	s := b.run()
	// A cut reply, a shortened budget and an overflow are each counted apart.
	if b.taskIDs() != "t0 t1" || s.ClampedSteps == 0 || s.CutCompletions == 0 || !strings.Contains(b.read(runfolder.AsideFile), "leaves no room for a whole reply") {
		t.Errorf("tasks %s, summary %+v, set aside: %s", b.taskIDs(), s, b.read(runfolder.AsideFile))
	}

	b.dir += "2"
	b.set("sampling.max_tokens=1900")
	_, err := b.try(t.Context())
	if _, statErr := os.Stat(b.dir); !fault.IsInput(err) || !strings.Contains(err.Error(), "does not fit the context of 2400") || statErr == nil {
		t.Errorf("got %v, and a folder: %v", err, statErr == nil)
	}
}

func TestAReplicaThatIsDownAtTheStartJoinsOnlyIfItIsLikeTheOthers(t *testing.T) {
	for mode, joins := range map[string]bool{"raw": true, "processed": false} {
		t.Run(mode, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				b := newBench(t, 6, "policy.concurrency=4", "policy.tokenizer=")
				var started, used atomic.Bool
				var probes atomic.Int32
				tokenizer := tokenizertest.Dir(t)
				b.policy(simvllm.Options{Weights: tokenizer, LogprobMode: mode, Fault: when(simvllm.Status500, func(c simvllm.Call) bool {
					if started.Load() && c.Path == "/tokenize" {
						probes.Add(1)
					}
					if isStep(c) {
						used.Store(true)
					}
					return !started.Load()
				})})
				// The other replica works only once the first is back, or has been turned away.
				b.policy(simvllm.Options{Weights: tokenizer, Policy: func(c simvllm.Call) string {
					if isStep(c) {
						started.Store(true)
					}
					for isStep(c) && probes.Load() < 6 && !strings.Contains(b.stderr.String(), "is back") {
						time.Sleep(time.Millisecond)
					}
					return scripted.Fallible(c)
				}})
				if b.run(); used.Load() != joins {
					t.Errorf("used: %v\n%s", used.Load(), b.stderr.String())
				}
			})
		})
	}
}

package sample_test

import (
	"context"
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

	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestWhenEveryTaskFailsTheRunStopsAndLosesNone(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		for tasks, want := range map[int]string{6: "3 tasks in a row failed", 2: "no task gave a group"} {
			b := newBench(t, tasks, "rollout.max_failures=3")
			var fixed atomic.Bool
			b.policy(simvllm.Options{Fault: when(simvllm.Status400, func(c simvllm.Call) bool { return isStep(c) && !fixed.Load() })})
			if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
			if fixed.Store(true); b.run().Groups != tasks {
				t.Errorf("afterwards: %s", b.taskIDs())
			}
		}
	})
}

func TestScatteredFailuresAreNotARowThoughTheyFinishFirst(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 9, "rollout.max_failures=2", "rollout.group_size=2")
		b.policy(simvllm.Options{
			Fault:   when(simvllm.Status400, func(c simvllm.Call) bool { return about("1")(c) || about("4")(c) || about("7")(c) }),
			Latency: func(simvllm.Call) time.Duration { return 10 * time.Millisecond },
		})
		if b.run(); b.taskIDs() != "t0 t2 t3 t5 t6 t8" {
			t.Errorf("tasks %s", b.taskIDs())
		}
	})
}

func TestAStuckMemberIsBoundedInTime(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 1, "rollout.trajectory_timeout=300ms", "rollout.member_attempts=1", "policy.timeout=24h")
		b.policy(simvllm.Options{Fault: when(simvllm.Hang, func(c simvllm.Call) bool { return c.Seed == rollout.Seed(b.Seed, 0, 1, 2) })})
		if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "rollout.trajectory_timeout") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAReplicaThatPassesItsProbeAndFailsEveryStepCostsNoTask(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 6)
		b.policy(simvllm.Options{Fault: when(simvllm.Status500, isStep)})
		b.policy(simvllm.Options{})
		if b.run(); !reflect.DeepEqual(b.groups(), undisturbed(t, 6)) || !strings.Contains(b.stderr.String(), "gets no new group") {
			t.Errorf("tasks %s\n%s", b.taskIDs(), b.stderr.String())
		}
	})
}

func TestTheDefaultConcurrencyGrowsWithTheReplicas(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 5, "rollout.group_size=60")
		ctx, interrupt := context.WithTimeout(t.Context(), time.Minute)
		defer interrupt()
		var sent atomic.Int64
		for range 3 {
			b.policy(simvllm.Options{Fault: when(simvllm.Hang, func(c simvllm.Call) bool { return isStep(c) && sent.Add(1) > 0 })})
		}
		// The number depends on this machine's replicas, so the folder must not keep it.
		if _, err := b.try(ctx); sent.Load() != 3*96 || !strings.Contains(b.read("config.yaml"), "  concurrency: 0\n") {
			t.Errorf("%d requests were sent, and then: %v", sent.Load(), err)
		}
	})
}

// No judgement ever comes, so no group ends, while the policy is free for more.
func TestGroupsThatWaitAreBounded(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		b := newBench(t, 40, "policy.concurrency=2", "rollout.group_size=2", "reward.metric=judge")
		var begun sync.Map
		var groups, last atomic.Int64
		b.policy(simvllm.Options{Policy: func(c simvllm.Call) string {
			_, person, _ := strings.Cut(c.Prompt, "\n1. Where does ")
			if person, _, _ = strings.Cut(person, " "); person != "" {
				if _, seen := begun.LoadOrStore(person, true); !seen {
					groups.Add(1)
				}
			}
			last.Store(time.Now().UnixNano())
			return "<answer>nowhere</answer>"
		}})
		_, b.Judge.URL = b.serve(simvllm.Options{
			Policy: func(simvllm.Call) string { return "OK" },
			Fault:  when(simvllm.Hang, func(c simvllm.Call) bool { return strings.Contains(c.Prompt, "nowhere") }),
		})
		ctx, interrupt := context.WithCancel(t.Context())
		go func() {
			defer interrupt()
			for groups.Load() < 2 || time.Since(time.Unix(0, last.Load())) < 300*time.Millisecond {
				time.Sleep(10 * time.Millisecond)
			}
		}()
		// The run ends at all only because the interrupt reaches the judge's calls.
		if _, err := b.try(ctx); !errors.Is(err, context.Canceled) || groups.Load() > 10 || b.read(runfolder.AsideFile) != "" {
			t.Errorf("got %v after %d groups were begun", err, groups.Load())
		}
	})
}

func TestAChatReplyCutInsideTheTemplatesThinkBlockDoesNotAct(t *testing.T) {
	t.Parallel()
	template := filepath.Join(t.TempDir(), "thinking.jinja")
	if err := os.WriteFile(template, []byte("<|im_start|>{{ messages[0].content }}<|im_end|><think>"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, api := range []string{"tokens", "chat"} {
		b := newBench(t, 1, "policy.api="+api, "policy.chat_template="+template, "sampling.max_tokens=40")
		b.policy(simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>Lima0</answer>" + strings.Repeat(" no, wait", 40) }})
		if s := b.run(); s.Reward != 0 {
			t.Errorf("%s: reward %v", api, s.Reward)
		}
	}
}

func TestTheLexicalEmbedderGetsNoInstruction(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1, "env.top_k=1", fmt.Sprint("env.query_instruction=", scripted.Task(0).Documents[2].Text, " "))
	b.policy(simvllm.Options{Policy: scripted.Retriever})
	if s := b.run(); s.Reward != 1 {
		t.Errorf("reward %v", s.Reward)
	}
}

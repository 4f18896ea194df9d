package train_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trajectory"
)

func TestOnlyUnderLoRACanThePolicysServerBeTheAnswerer(t *testing.T) {
	t.Parallel()
	// Only greedy calls give right answers, and only the answerer's are greedy.
	w := newWorld(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		reply := scripted.Retriever(c)
		if c.Temperature > 0 && strings.HasPrefix(reply, "<answer>") {
			return "<answer>nowhere</answer>"
		}
		return reply
	}}, "train.batches=2", "reward.phase=read")
	w.Eval.Files = []string{scripted.Tasks(t, 20, 22)}
	w.set("systems.answerer.url="+w.Policy.URLs[0], "systems.answerer.tokenizer="+w.Policy.Tokenizer)
	if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "the answerer is on one of the policy's servers") {
		t.Fatalf("with full weights: %v", err)
	}

	w.set("trainer.lora_rank=8")
	_, err := w.try(t.Context())
	testenv.Must(t, err)
	if !strings.Contains(w.stderr.String(), "version 2: held-out reward 1.000") {
		t.Errorf("the answerer had no part in the evaluation:\n%s", &w.stderr)
	}
	for _, step := range runtest.Batches(t, w.dir)[1][0].Members[0].Steps {
		writer := map[trajectory.Phase]string{trajectory.PhaseRead: " by 1", trajectory.PhaseAnswer: " by 0"}[step.Phase]
		if !strings.HasSuffix(step.Completion, writer) || step.PolicyVersion != 1 {
			t.Errorf("the second batch has a step marked version %d: %q", step.PolicyVersion, step.Completion)
		}
	}
}

func TestADryRunCountsTheAnswerersCallsApart(t *testing.T) {
	t.Parallel()
	w := newWorld(t, simvllm.Options{}, "reward.phase=read", "trainer.lora_rank=8")
	alone, err := train.DryRun(t.Context(), w.Config)
	if err != nil {
		t.Fatal(err)
	}
	w.set("systems.answerer.url=" + w.Policy.URLs[0])
	plan, err := train.DryRun(t.Context(), w.Config)
	// Each trajectory has one chunk, and two questions of up to four tries.
	c := plan.Rollouts
	if err != nil || c.LeastCalls != 24 || c.MostCalls != 24 || c.LeastAnswererCalls != 24*2 || c.MostAnswererCalls != 24*8 ||
		c.MostCompletionTokens != 24*int64(w.Sampling.MaxTokens) || c.LeastPromptTokens >= alone.Rollouts.LeastPromptTokens || alone.Rollouts.MostAnswererCalls > 0 {
		t.Errorf("%+v, %v; without it, %+v", c, err, alone.Rollouts)
	}
}

package sample_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trajectory"
)

// onlyReads saves the facts for two seeds in three, and answers wrongly.
func onlyReads(c simvllm.Call) string {
	if reply := scripted.Retriever(c); strings.HasPrefix(reply, "<create_memory>") && c.Seed%3 > 0 {
		return reply
	}
	return "<answer>nowhere</answer>"
}

func (b *bench) answerer(o simvllm.Options) {
	if o.Policy == nil {
		o.Policy = scripted.Retriever
	}
	if o.Model == "" {
		o.Model = "second"
	}
	_, url := b.serve(o)
	b.set("reward.phase=read", "systems.answerer.url="+url, "systems.answerer.tokenizer="+tokenizertest.Dir(b))
}

// wantMemoryMeasured requires each reward to be the share of the two asked facts that were saved.
func (b *bench) wantMemoryMeasured() (policyTokens int64) {
	b.Helper()
	for _, g := range b.groups() {
		for _, m := range g.Members {
			saved := 0.0
			for _, step := range m.Steps {
				if step.ByAnswerer != (step.Phase == trajectory.PhaseAnswer) || step.ByAnswerer != (len(step.CompletionIDs) == 0) {
					b.Fatalf("step %+v", step)
				}
				if step.ByAnswerer {
					continue
				}
				policyTokens += int64(len(step.PromptIDs))
				if step.Chunk < 2 && strings.Contains(step.Completion, "<create_memory>") {
					saved += 0.5
				}
			}
			if m.Score() != saved {
				b.Errorf("the score is %v for a memory with %v of the facts: %+v", m.Score(), saved, m.Steps)
			}
		}
	}
	return policyTokens
}

func TestAFixedAnswererWritesStepsThatAreNeverTrainedOn(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2, "sampling.max_tokens=200", "reward.terms=tokens=0.001")
	b.policy(simvllm.Options{Policy: onlyReads})
	b.answerer(simvllm.Options{})
	s := b.run()
	if tokens := b.wantMemoryMeasured(); s.NoSignalGroups == s.Groups || s.PromptTokens != tokens {
		t.Errorf("the policy was sent %d tokens, and the summary is %+v", tokens, s)
	}
	if reads := s.Ops[trajectory.Read].Count; reads != 0 {
		t.Errorf("the policy made no Read, and the metrics count %d", reads)
	}

	out := filepath.Join(t.TempDir(), "sft.jsonl")
	exported, err := audit.Export(t.Context(), b.dir, audit.ExportOptions{Format: "sft", Out: out, MinReward: new(-1.0)})
	testenv.Must(t, err)
	text, err := os.ReadFile(out)
	if err != nil || exported.Steps != 2*4*3 || exported.AnswererSteps != s.Steps-exported.Steps || strings.Contains(string(text), "<read_memory>") {
		t.Errorf("the export is %+v, %v", exported, err)
	}

	run, err := trace.OpenRun(t.Context(), b.dir, nil)
	testenv.Must(t, err)
	shown, err := run.Find(t.Context(), "0")
	testenv.Must(t, err)
	if facts := shown.Members[0].Steps[3].Facts; !strings.HasSuffix(facts, "written by the answerer second · no loss") {
		t.Errorf("the viewer says %q", facts)
	}

	_, err = b.scoreWith(b.dir, "reward.credit=question")
	testenv.Must(t, err)
	if _, err := b.scoreWith(b.dir, "reward.phase=all"); !fault.IsInput(err) {
		t.Errorf("giving its steps a loss: %v", err)
	}
	b.wantRefusedResume("systems.answerer.temperature=1", "systems.answerer.temperature was")
	b.answerer(simvllm.Options{Model: "third"})
	b.wantRefusedResume("systems.answerer.temperature=0", `was "second" and is now "third"`)
}

func TestTheAnswerersFormOfReplyDoesNotDecideTheReward(t *testing.T) {
	t.Parallel()
	thinks := filepath.Join(testenv.Folder(t, map[string][]byte{
		"chat.jinja": []byte("{% for m in messages %}{{ m.content }}\n{% endfor %}<think>\n"),
	}), "chat.jinja")
	tags := regexp.MustCompile(`</?answer>`)
	for _, api := range []string{"chat", "tokens"} {
		b := newBench(t, 1, "policy.chat_template="+thinks, "policy.thinking=on", "systems.answerer.api="+api)
		b.policy(simvllm.Options{Policy: func(c simvllm.Call) string { return "</think>" + onlyReads(c) }})
		b.answerer(simvllm.Options{Policy: func(c simvllm.Call) string {
			if api == "tokens" && strings.Contains(c.Prompt, "# Question") && !strings.HasPrefix(c.Prompt, "<|im_start|>") {
				t.Errorf("the answerer's prompt is not in its own frame: %q", c.Prompt)
			}
			return tags.ReplaceAllString(scripted.Retriever(c), "")
		}})
		if s := b.run(); s.Reward == 0 {
			t.Errorf("with %s, nothing was answered", api)
		}
		b.wantMemoryMeasured()
	}
}

func TestAnAnswerersFailureIsNoReward(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2)
	b.policy(simvllm.Options{Policy: onlyReads})
	b.answerer(simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if strings.Contains(c.Prompt, "Where does Bo0") {
			return simvllm.Status500
		}
		return simvllm.NoFault
	}})
	if s := b.run(); s.SetAsideFailed != 1 || b.taskIDs() != "t1" {
		t.Errorf("%d tasks were set aside, and %q kept", s.SetAsideFailed, b.taskIDs())
	}

	b = newBench(t, 1, builtIn)
	b.policy(simvllm.Options{Policy: onlyReads})
	b.answerer(simvllm.Options{MaxLen: 300})
	_, err := b.try(t.Context())
	if err == nil || !strings.Contains(err.Error(), "the answerer's prompt has") || len(b.groups()) > 0 {
		t.Errorf("with too short a context: %v", err)
	}
}

func TestAnAnswererForEvaluationsLeavesOtherRunsAlone(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1)
	b.policy(simvllm.Options{Policy: onlyReads})
	b.answerer(simvllm.Options{})
	b.set("reward.phase=all")
	if s := b.run(); s.Reward != 0 || !strings.Contains(b.stderr.String(), "only with reward.phase=read") {
		t.Errorf("reward %v\n%s", s.Reward, &b.stderr)
	}
}

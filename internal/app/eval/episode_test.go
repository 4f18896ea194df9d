package eval_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestATaskThatLeavesNoRoomForAReplyIsAFailure(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{MaxLen: 2600}, "eval.systems=crud,memagent", "sampling.max_tokens=1000")
	// Its prompts fit the context, but not with a whole reply.
	long := scripted.Task(1)
	long.Documents[2].Text = strings.Repeat("7", 1200)
	b.tasks(scripted.Task(0), long)
	for name, r := range b.run().Systems {
		if r.Scored != 2 || r.Failed != 2 || r.TooLong != 2 || !strings.Contains(r.LastError, "no room for a whole reply") {
			t.Errorf("%s: %+v", name, r.Scores)
		}
	}
}

func TestAMemoryThatFillsTheContextCostsItsOpenQuestions(t *testing.T) {
	note := strings.Repeat("7", 1300)
	swell := "<update_scratchpad>" + note + "</update_scratchpad><read_memory>note</read_memory>"
	for name, c := range map[string]struct {
		at, also string
		open     int
	}{
		"in reading":      {at: "<text>\nDocument 2", open: 2},
		"after an answer": {at: "# Question\nWhere does Ada0", also: "<answer>Lima0</answer>", open: 1},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 1, simvllm.Options{MaxLen: 3300, Policy: func(call simvllm.Call) string {
				if strings.Contains(call.Prompt, c.at) {
					return swell + c.also
				}
				return "<create_memory>note " + note + "</create_memory>"
			}}, "sampling.max_tokens=1500", "env.scratchpad_tokens=1500")
			for range 2 { // the second time from the saved answers
				crud := b.run().Systems["crud"]
				b.want("accuracy", crud.Accuracy, 1-float64(c.open)/2)
				if crud.Failed != 0 || crud.Overflowed != c.open || crud.Why[diagnose.Overflowed] != c.open || !strings.Contains(b.read("summary.md"), "filled the context") {
					t.Errorf("%+v", crud.Scores)
				}
			}
		})
	}
}

func TestTheTrajectoryTimeoutBoundsEverySystem(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if strings.Contains(c.Prompt, "Ada0") {
			return simvllm.Hang
		}
		return simvllm.NoFault
	}}, "eval.systems=crud,rag,full-context,memforest,fluxmem", "rollout.trajectory_timeout=20ms")
	s, err := b.try(t.Context())
	if err == nil || len(s.Systems) != 5 {
		t.Fatalf("%d rows, and the error %v", len(s.Systems), err)
	}
	for name, r := range s.Systems {
		if r.Failed != 2 || !strings.Contains(r.LastError, "rollout.trajectory_timeout") {
			t.Errorf("%s: %+v", name, r.Scores)
		}
	}
}

func TestNoAnswerIsAClassOfItsOwn(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{Policy: func(c simvllm.Call) string {
		if asked.MatchString(c.Prompt) {
			return "<delete_memory>1</delete_memory>"
		}
		return "I see."
	}}, "env.extra_answer_tries=1")
	crud := b.run().Systems["crud"]
	if crud.Why[diagnose.NoAnswer] != 2 || crud.Why[diagnose.NeverStored] != 0 || crud.Steps != 7 || crud.NoAction != 3 || crud.InvalidActions != 4 {
		t.Errorf("%+v", crud.Scores)
	}
	if r := b.results()[0]; r.Why != diagnose.NoAnswer || r.InvalidActions != 2 || !strings.Contains(b.read("summary.md"), "| crud | 2 | 7 | 3 | 4 |") {
		t.Errorf("%+v\n%s", r, b.read("summary.md"))
	}
}

func TestAnAnswerThatWentWithoutAFailedQuestionIsAskedAgain(t *testing.T) {
	for _, system := range []string{"crud", "crud+recursive", "fluxmem"} {
		t.Run(system, func(t *testing.T) {
			var fixed, askedAgain atomic.Bool
			b := newBench(t, 1, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
				if fixed.Load() && strings.Contains(c.Prompt, "# Question\nWhere does Bo0") {
					askedAgain.Store(true)
				}
				if !fixed.Load() && strings.Contains(c.Prompt, "# Question\nWhere does Ada0") {
					return simvllm.Status400
				}
				return simvllm.NoFault
			}}, "eval.systems="+system, "systems.fluxmem.stage2=false")
			if r := b.run().Systems[system]; r.Failed != 1 || r.Scored != 1 {
				t.Fatalf("%+v", r.Scores)
			}
			fixed.Store(true)
			if s := b.run(); s.Systems[system].Scored != 2 || !askedAgain.Load() {
				t.Errorf("%d scored, %d reused", s.Systems[system].Scored, s.Reused)
			}
			if s := b.run(); s.Reused != 2 {
				t.Errorf("%d of the undisturbed answers were reused", s.Reused)
			}
		})
	}
}

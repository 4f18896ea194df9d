package release

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// evaluate goes on with the evaluation, and counts the policy's steps and the judge's verdicts.
func evaluate(t *testing.T, c config.Config) (s eval.Summary, steps, verdicts int64) {
	t.Helper()
	var played, judged atomic.Int64
	_, policy := simtest.Serve(t, simvllm.Options{Policy: func(call simvllm.Call) string {
		if strings.Contains(call.Prompt, "\n# ") {
			played.Add(1)
		}
		return scripted.Retriever(call)
	}})
	_, judge := simtest.Serve(t, simvllm.Options{Model: "judge", Policy: func(call simvllm.Call) string {
		if strings.Contains(call.Prompt, "Atlantis") {
			judged.Add(1)
		}
		return "INCORRECT"
	}})
	c.Policy.URLs, c.Policy.Tokenizer, c.Judge.URL = []string{policy.URL}, tokenizertest.Dir(t), judge.URL
	p, err := eval.NewPlan(c, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	if s, err = eval.Run(t.Context(), p, "eval", display(t)); err != nil {
		t.Fatal(err)
	}
	return s, played.Load(), judged.Load()
}

func TestAHalfFinishedEvaluationGoesOn(t *testing.T) {
	s, steps, verdicts := evaluate(t, enter(t, "eval.yaml"))
	if s.Reused != 26 || steps == 0 || verdicts != 0 {
		t.Errorf("%d answers were reused; the policy took %d steps, and the judge was asked %d times again", s.Reused, steps, verdicts)
	}
	for name, row := range s.Systems {
		if row.Failed > 0 || row.Scored != row.Questions {
			t.Errorf("%s: %d of %d scored: %s", name, row.Scored, row.Questions, row.LastError)
		}
	}
}

func TestTheAnswersOfASystemThatSavesItsMemoryAreReused(t *testing.T) {
	s, steps, _ := evaluate(t, enter(t, "eval.yaml", "eval.files=people.jsonl", "eval.limit=1", "eval.systems=fluxmem"))
	if s.Reused != 2 || steps != 0 {
		t.Errorf("%d answers were reused, and the policy took %d steps", s.Reused, steps)
	}
	if row := s.Systems["fluxmem"]; row.Memories != "memories/b145895bbc974cb3" {
		t.Errorf("its memories are now in %s", row.Memories)
	}
}

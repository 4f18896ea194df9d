package sample_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// swelling makes member 1 of the first group save a long entry and then a long
// scratchpad, which together fill a context of 3,500 at its third step.
func (b *bench) swelling(policy func(simvllm.Call) string) simvllm.Options {
	b.set(builtIn, "sampling.max_tokens=1500", "env.scratchpad_tokens=1500", "policy.context_tokens=3500")
	note := strings.Repeat("7", 1300)
	return simvllm.Options{Policy: func(c simvllm.Call) string {
		switch c.Seed {
		case rollout.Seed(b.Seed, 0, 1, 0):
			return "<create_memory>note " + note + "</create_memory>"
		case rollout.Seed(b.Seed, 0, 1, 1):
			return "<update_scratchpad>" + note + "</update_scratchpad><read_memory>note</read_memory>"
		}
		return policy(c)
	}}
}

func TestAMemberWhoseMemoryOverflowsEndsAndStaysInItsGroup(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"documents", "web"} {
		t.Run(kind, func(t *testing.T) {
			b, policy := newBench(t, 2), scripted.Retriever
			if kind == "web" {
				w := scripted.NewWeb(t, 2)
				b.set("web.backend=local", "web.corpus="+w.Corpus, "tasks.files="+w.Tasks, "env.chunk_tokens=256", "env.query_tokens=32")
				policy = func(c simvllm.Call) string {
					c.Seed = 1 // at which it makes no slip
					return w.Policy(c)
				}
			}
			b.policy(b.swelling(policy))
			s := b.run()
			if s.Groups != 2 || s.Overflowed != 1 || b.read(runfolder.AsideFile) != "" {
				t.Fatalf("%d groups and %d overflows; set aside: %s", s.Groups, s.Overflowed, b.read(runfolder.AsideFile))
			}
			if !strings.Contains(b.stderr.String(), "1 of 8 trajectories in batch 1 ended early") {
				t.Errorf("the log does not tell of it:\n%s", &b.stderr)
			}
			for i, m := range b.groups()[0].Members {
				wordy := i == 1
				if m.Overflowed != wordy || (m.Reward == 0) != wordy || (m.Advantage < 0) != wordy || (len(m.Steps) == 2) != wordy {
					t.Errorf("member %d: overflowed %v after %d steps, with reward %v and advantage %v", i, m.Overflowed, len(m.Steps), m.Reward, m.Advantage)
				}
			}
		})
	}
}

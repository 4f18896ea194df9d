package fleet_test

import (
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestWorkersAskTheCoordinatorsAnswerer(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, simvllm.Options{})
	_, second := simtest.Serve(t, simvllm.Options{Model: "second", Policy: scripted.Retriever})
	s.Reward.Phase, s.Systems.Answerer.URL, s.Systems.Answerer.Tokenizer = "read", second.URL, s.Policy.Tokenizer
	s.succeed(s.coordinator(), s.worker())
	for _, m := range s.groups()[1].Members {
		if last := m.Steps[len(m.Steps)-1]; m.Reward != 1 || !last.ByAnswerer {
			t.Errorf("the reward is %v, and the last step %+v", m.Reward, last)
		}
	}
}

package fleet_test

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func TestAWorkerKeepsNoReplyFromOtherWeights(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, simvllm.Options{})
	var r *simtest.Replica
	var changed atomic.Bool
	r = simtest.NewReplica(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "Ada1") && !changed.Swap(true) {
			r.Put("trained", "step-7")
		}
		return scripted.Fallible(c) + " by " + c.Weights
	}})
	s.Policy.URLs = []string{r.URL}
	head, worker := s.coordinator(), s.worker()
	if err := head.wait(); !errors.Is(err, replicas.ErrOtherWeights) {
		t.Fatalf("got %v\n%s", err, s.logged())
	}
	worker.stop()
	r.Restart("")
	s.succeed(s.coordinator(), s.worker())
	for _, g := range s.groups() {
		for _, m := range g.Members {
			for _, step := range m.Steps {
				if !strings.HasSuffix(step.Completion, " by sim") {
					t.Fatalf("a stored step is %q", step.Completion)
				}
			}
		}
	}
}

package service_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// signer is a replica that signs its completions with its weights.
type signer struct {
	*simtest.Replica
	steps atomic.Int32
	// restartIn counts down the steps until it restarts.
	restartIn atomic.Int32
}

func (b *bench) signer(labels simtest.Labels) *signer {
	r := &signer{}
	r.Replica = simtest.NewReplica(b.T, labels.Apply(simvllm.Options{Policy: func(c simvllm.Call) string {
		if isStep(c) {
			r.steps.Add(1)
		}
		if r.restartIn.Add(-1) == 0 {
			r.Restart("")
		}
		return scripted.Fallible(c) + " by " + c.Weights
	}}))
	b.Policy.URLs = append(b.Policy.URLs, r.URL)
	return r
}

func (b *bench) wantGroupBy(weights string, request object) {
	b.Helper()
	g, _ := b.group(request)
	for _, m := range g.Members {
		for _, step := range m.Steps {
			if !strings.HasSuffix(step.Completion, " by "+weights) || step.PolicyVersion != int64(request["policy_version"].(int)) {
				b.Fatalf("a step of version %d is %q", step.PolicyVersion, step.Completion)
			}
		}
	}
}

func (b *bench) wantOtherWeights(request object) {
	b.Helper()
	request["task"] = scripted.Task(1)
	b.refused(b.do("POST", "/v1/groups", request), 409, "other_weights", "policy version")
}

func TestAVersionIsServedOnlyUnderItsFirstLabel(t *testing.T) {
	for _, labels := range []simtest.Labels{simtest.InReplies, simtest.OnlyInfo} {
		t.Run(string(labels), func(t *testing.T) {
			b := newBench(t, "policy.attempts=2")
			first, second := b.signer(labels), b.signer(labels)
			b.start()
			b.wantGroupBy("sim", object{"policy_version": 0})
			first.Put("/7", "step-7")
			second.Put("/7", "step-7")
			first.restartIn.Store(4)
			b.wantGroupBy("/7", object{"policy_version": 7})

			first.steps.Store(0)
			b.wantGroupBy("/7", object{"policy_version": 7})
			if n := first.steps.Load(); n > 0 {
				t.Errorf("the restarted replica got %d requests for version 7", n)
			}
			b.wantGroupBy("sim", object{"policy_version": 0})
			b.wantOtherWeights(object{"policy_version": 8})

			second.Restart("")
			b.wantOtherWeights(object{"policy_version": 7})
			b.wantOtherWeights(object{"policy_version": 8})

			first.Put("/7", "step-7")
			b.wantGroupBy("/7", object{"policy_version": 7})
			second.Put("/8", "step-8")
			b.wantGroupBy("/8", object{"policy_version": 8})
		})
	}
}

func TestAVersionOfAnAdapterIsServedOnlyFromItsFirstFolder(t *testing.T) {
	b := newBench(t, "policy.attempts=2")
	first, second := b.signer(simtest.NoLabels), b.signer(simtest.NoLabels)
	b.start()
	first.PutAdapter("mine", "/7")
	second.PutAdapter("mine", "/7")
	first.restartIn.Store(4)
	b.wantGroupBy("/7", object{"model": "mine", "policy_version": 7})
	second.PutAdapter("mine", "/8")
	b.wantOtherWeights(object{"model": "mine", "policy_version": 7})
}

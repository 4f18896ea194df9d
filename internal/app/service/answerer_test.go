package service_test

import (
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAFixedAnswererAnswersInAGroup(t *testing.T) {
	b := newBench(t, "reward.phase=read")
	b.policy(simvllm.Options{})
	second := b.simulate(simvllm.Options{Model: "second", Policy: scripted.Retriever})
	b.set("systems.answerer.url="+second.URL, "systems.answerer.tokenizer="+b.Policy.Tokenizer)
	b.start()
	g := parse[struct {
		Metadata struct{ Phase, Answerer string }
		Rewards  []float64
		Rows     []struct {
			Phase    string
			Logprobs []float32
		}
	}](b, b.ok("POST", "/v1/groups", object{"task": scripted.Task(1), "policy_version": 7}))
	if g.Metadata.Phase != "read" || g.Metadata.Answerer != "second" || !slices.Equal(g.Rewards, []float64{1, 1, 1}) {
		t.Fatalf("the group is %+v", g)
	}
	for _, row := range g.Rows {
		if (row.Phase == "answer") != (len(row.Logprobs) == 0) {
			t.Errorf("a row is %+v", row)
		}
	}
}

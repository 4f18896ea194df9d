package service_test

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAFixedAnswererAnswersInAGroup(t *testing.T) {
	b := newBench(t, "reward.phase=read")
	b.policy(simvllm.Options{})
	second := b.simulate(simvllm.Options{Model: "second", Policy: scripted.Retriever})
	b.set("systems.answerer.url="+second.URL, "systems.answerer.tokenizer="+b.Policy.Tokenizer)
	b.start()
	if info := parse[struct{ Phase string }](b, b.ok("GET", "/v1/info", nil)); info.Phase != "read" {
		t.Errorf("the info has the phase %q", info.Phase)
	}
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

func TestAPhaseIsRefusedWhereNoGroupIsServed(t *testing.T) {
	b := newBench(t, "reward.phase=read")
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	err := service.Run(ctx, b.Config, b.token, slog.New(slog.DiscardHandler), func(string) { stop() })
	if !fault.IsInput(err) || !strings.Contains(err.Error(), "reward.phase") {
		t.Errorf("got %v", err)
	}
}

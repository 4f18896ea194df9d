package weights_test

import (
	"log/slog"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/internal/simvllm"
	"github.com/memroll/memroll/internal/weights"
	"github.com/memroll/memroll/trainer_bridge"
)

func TestTheOwnModelComesBackAfterFullWeights(t *testing.T) {
	for name, tc := range map[string]struct {
		missing []string
		root    string
	}{
		"with labels":    {root: "/own"},
		"without labels": {missing: []string{"/update_weight_version", "/weight_info"}, root: "/own"},
		"without a root": {},
	} {
		t.Run(name, func(t *testing.T) {
			sim := simvllm.New(simvllm.Options{Model: "/own", Missing: tc.missing, Policy: func(c simvllm.Call) string { return c.Weights }})
			listener := httptest.NewServer(sim)
			defer listener.Close()
			s, err := client.New(listener.URL, client.Options{Attempts: 1})
			if err != nil {
				t.Fatal(err)
			}
			request := client.Request{PromptIDs: []int32{1}, Sampling: trainer_bridge.Sampling{MaxTokens: 16}}
			loader := weights.New([]*client.Server{s}, client.Model{ID: "/own", Root: tc.root}, "/run")
			pool := replicas.New([]replicas.Server{{URL: s.URL(), Sample: s.Complete}}, replicas.Options{
				Weights: loader.Start(), Concurrency: 1, Probe: request, StallTimeout: time.Minute, Log: slog.New(slog.DiscardHandler),
			})
			defer pool.Close()

			for i, step := range []struct {
				load          replicas.Weights
				answers, base string
				reloads       int
			}{
				{loader.Start(), "/own", "/own", 0},
				{loader.Checkpoint(1, "/run/1", false), "/run/1", "/run/1", 1},
				{loader.Start(), "/own", "/own", 2},
				{loader.Checkpoint(2, "/run/2", false), "/run/2", "/run/2", 3},
				{loader.Checkpoint(3, "/run/3", true), "/run/3", "/own", 4},
				{loader.Checkpoint(4, "/run/4", true), "/run/4", "/own", 4},
			} {
				if err := pool.Publish(t.Context(), step.load, loader); err != nil {
					t.Fatal(err)
				}
				got, err := pool.Seat(1).Sample(t.Context(), request)
				if reloads := sim.Requests("/collective_rpc"); err != nil || got.Text != step.answers || sim.Weights() != step.base || reloads != step.reloads {
					t.Fatalf("step %d: answered by %q on %s after %d reloads (%v)", i, got.Text, sim.Weights(), reloads, err)
				}
			}
		})
	}
}

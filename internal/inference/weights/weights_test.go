package weights_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

func TestTheOwnModelComesBackAfterFullWeights(t *testing.T) {
	for name, tc := range map[string]struct {
		missing []string
		root    string
		// first counts the reloads for the own model at the start.
		first int
	}{
		"with labels":    {root: "/own"},
		"without labels": {missing: []string{"/update_weight_version", "/weight_info"}, root: "/own", first: 1},
		"without a root": {},
	} {
		t.Run(name, func(t *testing.T) {
			sim := simvllm.New(simvllm.Options{Model: "/own", Missing: tc.missing, Policy: func(c simvllm.Call) string { return c.Weights }})
			s := clienttest.Connect(t, clienttest.Listen(t, sim), client.Options{Attempts: 1}).Tokens
			request := llm.Request{PromptIDs: []int32{1}, Sampling: trainer_bridge.Sampling{MaxTokens: 16}}
			loader := weights.New([]*llm.Server{s}, client.Model{ID: "/own", Root: tc.root}, "/run")
			pool := replicas.New([]replicas.Server{{Server: s}}, replicas.Options{
				Weights: loader.Start(), Concurrency: 1, Probe: request, StallTimeout: time.Minute, Log: slog.New(slog.DiscardHandler),
			})
			defer pool.Close()

			adapter := t.TempDir()
			if err := os.WriteFile(adapter+"/adapter_config.json", nil, 0o666); err != nil {
				t.Fatal(err)
			}
			checkpoint := func(version int64, dir string) replicas.Weights {
				w, err := loader.Checkpoint(version, dir, fmt.Sprint("/run/", version))
				if err != nil {
					t.Fatal(err)
				}
				return w
			}
			for i, step := range []struct {
				load          replicas.Weights
				answers, base string
				reloads       int
			}{
				{loader.Start(), "/own", "/own", 0},
				{checkpoint(1, t.TempDir()), "/run/1", "/run/1", 1},
				{loader.Start(), "/own", "/own", 2},
				{checkpoint(2, t.TempDir()), "/run/2", "/run/2", 3},
				{checkpoint(3, adapter), "/run/3", "/own", 4},
				{checkpoint(4, adapter), "/run/4", "/own", 4},
			} {
				if err := pool.Publish(t.Context(), step.load, loader); err != nil {
					t.Fatal(err)
				}
				got, err := pool.NewSession(1).Sample(t.Context(), request, time.Minute)
				if reloads := sim.Requests("/collective_rpc"); err != nil || got.Text != step.answers || sim.Weights() != step.base || reloads != tc.first+step.reloads {
					t.Fatalf("step %d: answered by %q on %s after %d reloads (%v)", i, got.Text, sim.Weights(), reloads, err)
				}
			}
		})
	}
}

func TestTheOrderOfTheCallsThatLoadWeights(t *testing.T) {
	var calls []string
	sim := simvllm.New(simvllm.Options{})
	s := clienttest.Connect(t, clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains([]string{"/v1/models", "/is_sleeping", "/is_paused"}, r.URL.Path) {
			calls = append(calls, r.URL.RequestURI())
		}
		sim.ServeHTTP(w, r)
	})), clienttest.Quick).Tokens
	loader := weights.New([]*llm.Server{s}, client.Model{ID: "sim"}, "/run")
	pool := replicas.New([]replicas.Server{{Server: s}}, replicas.Options{
		Weights: loader.Start(), Concurrency: 1, StallTimeout: time.Minute, Log: slog.New(slog.DiscardHandler),
	})
	defer pool.Close()
	expect := func(err error, want string) {
		t.Helper()
		if got := strings.Join(calls, " "); err != nil || got != want {
			t.Errorf("got %s (%v)\nwant %s", got, err, want)
		}
		calls = nil
	}
	publish := func(version int64) error {
		w, err := loader.Checkpoint(version, t.TempDir(), fmt.Sprint("/run/", version))
		return errors.Join(err, pool.Publish(t.Context(), w, loader))
	}
	const begin, end = "/weight_info /update_weight_version ", " /reset_prefix_cache /weight_info /update_weight_version /resume /weight_info"
	expect(publish(1), begin+"/pause?mode=wait /weight_info /collective_rpc"+end)
	expect(pool.Suspend(t.Context(), loader), begin+"/sleep?level=2&mode=wait /update_weight_version")
	expect(publish(2), begin+"/wake_up?tags=weights /weight_info /collective_rpc /wake_up?tags=kv_cache"+end)
}

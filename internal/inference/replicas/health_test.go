package replicas_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// The leader is slow to hear that the replica has restarted. When it does, it
// goes on to the next epoch, whose salt the starting weights must not have seen.
func TestAFollowersProbesLeaveTheLeadersNextSaltUnused(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var salts sync.Map
		sim := simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: func(c simvllm.Call) string {
			salts.Store(c.CacheSalt, true)
			return "ok"
		}})
		request := llm.Request{PromptIDs: []int32{1}}
		request.Sampling.Temperature, request.Sampling.MaxTokens = 1, 1
		server := clienttest.Connect(t, simtest.InMemory(t, sim), client.Options{}).Tokens
		pool := replicas.New([]replicas.Server{{Server: server}}, replicas.Options{
			Concurrency: 1, Probe: request, StallTimeout: time.Minute, OutageTimeout: time.Hour, Log: slog.New(slog.DiscardHandler),
		})
		defer pool.Close()
		pool.Follow()
		trained := replicas.Weights{Version: 3, Model: "sim", Label: "v3", Reloaded: true}
		pool.ApplyView(replicas.View{Salt: "run", Replicas: []replicas.ReplicaView{{Up: true, Weights: trained}}}, time.Time{})

		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := pool.NewSession(1).Sample(ctx, request, time.Minute)
		_, sampled := salts.Load("v3-run-0")
		if _, next := salts.Load("v3-run-1"); err == nil || !sampled || next {
			t.Errorf("got %v; the present salt was used: %v, and the next: %v", err, sampled, next)
		}
	})
}

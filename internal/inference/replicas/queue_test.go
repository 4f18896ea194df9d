package replicas_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// queued is a pool whose requests each take a second, and are known by their seeds.
// Their limit is far below their waits, which must not count.
type queued struct {
	*testing.T
	*replicas.Pool
	calls sync.WaitGroup

	mu    sync.Mutex
	seeds [][]int64 // by replica, in order of arrival
}

func newQueued(t *testing.T, replicaCount, concurrency int) *queued {
	q := &queued{T: t, seeds: make([][]int64, replicaCount)}
	var servers []replicas.Server
	for i := range replicaCount {
		sim := simvllm.New(simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
			if c.PromptIDs == nil {
				return 0
			}
			q.mu.Lock()
			defer q.mu.Unlock()
			q.seeds[i] = append(q.seeds[i], c.Seed)
			return time.Second
		}})
		servers = append(servers, replicas.Server{Server: clienttest.Connect(t, simtest.InMemory(t, sim), client.Options{}).Tokens})
	}
	q.Pool = replicas.New(servers, replicas.Options{
		Weights: replicas.Weights{Model: "sim", Any: true}, Concurrency: concurrency,
		StallTimeout: time.Hour, OutageTimeout: time.Hour, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(q.Close)
	return q
}

// send returns once the request is in flight or in the queue. Batch 0 is no urgency.
func (q *queued) send(ctx context.Context, s *replicas.Session, seed, batch int64, movesLeft int) *atomic.Int64 {
	due := new(atomic.Int64)
	if batch > 0 {
		due.Store(batch)
		ctx = replicas.WithUrgency(ctx, replicas.Urgency{Batch: due, MovesLeft: movesLeft})
	}
	request := llm.Request{PromptIDs: []int32{1}, Seed: seed}
	request.Sampling.MaxTokens = 8
	q.calls.Go(func() {
		if _, err := s.Sample(ctx, request, 2*time.Second); !errors.Is(err, ctx.Err()) {
			q.Errorf("request %d: %v", seed, err)
		}
	})
	synctest.Wait()
	return due
}

func (q *queued) expect(want ...[]int64) {
	q.Helper()
	q.calls.Wait()
	if !slices.EqualFunc(q.seeds, want, slices.Equal) || q.Status().InFlight != 0 {
		q.Errorf("the replicas got %v, want %v; %d are still in flight", q.seeds, want, q.Status().InFlight)
	}
}

func TestEarlierBatchesAndThenLongerEpisodesGoFirst(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		q, ctx := newQueued(t, 1, 1), t.Context()
		s := q.NewSession(8)
		q.send(ctx, s, 1, 3, 1) // takes the only slot
		q.send(ctx, s, 8, 2, 20)
		q.send(ctx, s, 6, 1, 2)
		q.send(ctx, s, 7, 1, 2)
		replacement := q.send(ctx, s, 5, 2, 5)
		q.send(ctx, s, 4, 1, 9)
		q.send(ctx, s, 2, 0, 0)
		q.send(ctx, s, 3, 0, 0)
		given, giveUp := context.WithCancel(ctx)
		q.send(given, s, 99, 1, 99)
		giveUp()
		replacement.Store(1)
		q.expect([]int64{1, 2, 3, 4, 5, 6, 7, 8})
	})
}

func TestUrgentGroupsOnOneReplicaDoNotIdleAnother(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		q := newQueued(t, 2, 2)
		early, late := q.NewSession(4), q.NewSession(4)
		for seed := range int64(4) {
			q.send(t.Context(), early, seed, 1, 1)
			time.Sleep(time.Millisecond)
		}
		q.send(t.Context(), late, 9, 2, 1)
		time.Sleep(1500 * time.Millisecond)
		q.mu.Lock()
		if len(q.seeds[1]) == 0 {
			t.Errorf("the second replica is idle after the first two replies: %v", q.seeds)
		}
		q.mu.Unlock()
		q.expect([]int64{0, 1, 2, 3}, []int64{9})
	})
}

func TestAnUrgentGroupMovesToAReplicaThatHasRunOutOfWork(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		q, ctx := newQueued(t, 2, 8), t.Context()
		first, short, third := q.NewSession(2), q.NewSession(2), q.NewSession(2)
		short.Leave()
		q.send(ctx, third, 1, 1, 1) // a move would gain too little
		short.Leave()
		q.send(ctx, third, 2, 0, 0) // no trainer waits for this one
		q.send(ctx, third, 3, 1, 1)
		q.send(ctx, first, 4, 1, 1)
		q.expect([]int64{1, 2, 4}, []int64{3})
	})
}

package replicas_test

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

const stall, outageLimit, startTime, loadTime = 3 * time.Minute, 5 * time.Minute, 20 * time.Minute, 8 * time.Minute

// supervised is a server that has a fault until it is restarted, and its own loader.
type supervised struct {
	sim http.Handler

	mu       sync.Mutex
	fault    string
	ready    time.Time
	restarts int
}

func (s *supervised) restart(since time.Time, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready.Before(since) {
		s.fault, s.ready = "", time.Now().Add(startTime)
		s.restarts++
	}
}

func (s *supervised) state() (fault string, loading bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fault, time.Now().Before(s.ready)
}

func (s *supervised) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch fault, loading := s.state(); {
	case loading || fault == "errors":
		w.WriteHeader(http.StatusInternalServerError)
	case fault == "silence":
		_ = takes(r.Context(), time.Hour, nil)
	default:
		s.sim.ServeHTTP(w, r)
	}
}

func takes(ctx context.Context, d time.Duration, outcome error) error {
	select {
	case <-time.After(d):
		return outcome
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *supervised) Load(ctx context.Context, _ int, _ replicas.Weights, _ replicas.Gate) error {
	switch fault, loading := s.state(); {
	case loading:
		return errors.New("connection refused")
	case fault != "":
		return takes(ctx, loadTime, errors.New("no answer"))
	}
	return takes(ctx, loadTime, nil)
}

func (s *supervised) Sleep(ctx context.Context, _ int) error {
	if fault, _ := s.state(); fault != "" {
		return takes(ctx, loadTime, errors.New("no answer"))
	}
	return nil
}

// The restart outlasts the outage timeout, and the load after it the stall timeout.
func TestAReplicaOfOurOwnThatHangsIsRestartedOnceAndWaitedFor(t *testing.T) {
	for _, c := range []struct {
		fault, in string
		within    time.Duration
	}{
		{"silence", "sampling", 2*stall + time.Minute}, {"errors", "sampling", stall + time.Minute},
		{"silence", "loading", loadTime}, {"silence", "sleeping", loadTime},
	} {
		t.Run(c.fault+" in "+c.in, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				ctx, began := t.Context(), time.Now()
				s := &supervised{sim: simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t)}), fault: c.fault}
				server := clienttest.Connect(t, simtest.InMemory(t, s), client.Options{Timeout: time.Hour}).Tokens
				w := replicas.Weights{Model: "sim", Any: true}
				pool := replicas.New([]replicas.Server{{Server: server, Restart: s.restart}}, replicas.Options{
					Weights: w, Concurrency: 1, Probe: clienttest.Request(), StallTimeout: stall, OutageTimeout: outageLimit, Log: slog.New(slog.DiscardHandler),
				})
				defer pool.Close()
				if c.in == "sleeping" {
					testenv.Must(t, pool.Suspend(ctx, s))
				}
				if c.in != "sampling" {
					testenv.Must(t, pool.Publish(ctx, w, s))
				}
				_, err := pool.NewSession(1).Sample(ctx, clienttest.Request(), time.Hour)
				if took := s.ready.Sub(began) - startTime; err != nil || s.restarts != 1 || took > c.within {
					t.Errorf("got %v, with %d restarts, the last after %v", err, s.restarts, took)
				}
			})
		})
	}
}

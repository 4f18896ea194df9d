package sample_test

import (
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// The list of models comes first, as it tells what kind of server is asked the rest.
func TestStartUpTakesTwoRoundTrips(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		const trip = 400 * time.Millisecond
		b, began := newBench(t, 1), time.Now()
		firstStep := sync.OnceValue(func() time.Duration { return time.Since(began) })
		for range 2 {
			b.policy(simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
				if isStep(c) {
					firstStep()
				}
				return trip
			}})
		}
		b.run()
		if got := firstStep(); got != 2*trip {
			t.Errorf("the first step came after %v, want %v", got, 2*trip)
		}
	})
}

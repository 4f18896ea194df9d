package weights_test

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

const restart = simvllm.Fault(-1)

func TestARestartAtAnyCallOfALoadSpoilsNoReply(t *testing.T) { failEachCall(t, restart, 1, false) }

func TestHalfALoadSpoilsNoReply(t *testing.T) { failEachCall(t, simvllm.HalfLoad, 6, false) }

// failEachCall hands over three versions, which take a whole reload, a patch that
// is compared with the whole, and a patch alone. It does so again and again, with
// the fault that many times from one call after another.
func failEachCall(t *testing.T, fault simvllm.Fault, times int32, asleep bool) {
	simtest.Simulated(t, func(t *testing.T) {
		var w *world
		var left atomic.Int32 // calls before the fault
		w = newWorld(t, 3, simvllm.Options{Latency: brief, Fault: func(c simvllm.Call) simvllm.Fault {
			loads := slices.Contains([]string{"/collective_rpc", "/update_weights", "/finish_weight_update"}, c.Path)
			if strings.HasPrefix(c.Path, "/v1/") || fault == simvllm.HalfLoad && !loads {
				return simvllm.NoFault
			}
			if n := left.Add(-1); n >= 0 || n < -times {
				return simvllm.NoFault
			}
			if fault == restart {
				w.restart()
				return simvllm.Hang
			}
			return fault
		}})
		follower := w.follower()
		rounds := int32(0)
		for ; left.Load() <= 0 && !t.Failed(); rounds++ {
			left.Store(1000)
			w.restart()
			w.published.Store(0)
			w.publish(0)
			left.Store(rounds)
			for version := 1; version <= 3; version++ {
				w.handOver(version, asleep, follower)
			}
			// A restarted server is rightly reloaded before it has been paused.
			if violations := w.sim().Violations(); violations != nil && fault != restart {
				t.Errorf("out of order: %q", violations)
			}
		}
		if t.Failed() || rounds < 6 {
			t.Error("with the fault at call", rounds)
		}
	})
}

func brief(c simvllm.Call) time.Duration {
	return map[string]time.Duration{completions: 10 * time.Second, "/collective_rpc": 3 * time.Second, "/update_weights": 3 * time.Second}[c.Path]
}

// handOver publishes a version with requests in flight here and in a follower, or else from sleep.
func (w *world) handOver(version int, asleep bool, follower *replicas.Pool) {
	if asleep {
		_ = w.pool.Suspend(w.Context(), w.loader) // if it fails, the server is left in any state
		w.publish(version)
		return
	}
	time.Sleep(5 * time.Second) // for the follower's view
	replies := make(chan replicas.Sampled)
	for _, pool := range []*replicas.Pool{w.pool, follower} {
		go func() { replies <- w.sample(w.Context(), pool) }()
	}
	time.Sleep(time.Second)
	w.publish(version)
	<-replies
	<-replies
}

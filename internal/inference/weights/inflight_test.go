package weights_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// The loads outlast the request's limit and the stall timeout, and neither ends it.
func TestARequestGoesOnThroughLoadsAndRecordsItsOldestVersion(t *testing.T) {
	for _, who := range []string{"leader", "follower"} {
		t.Run(who, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				w := newWorld(t, 3, simvllm.Options{})
				pool := w.pool
				if who == "follower" {
					pool = w.follower()
				}
				w.publish(0)
				w.sample(t.Context(), pool)
				sent, pending := w.sim().Requests(completions), w.begin(pool)
				for version := 1; version <= 3; version++ {
					testenv.Must(t, w.tryPublish(t.Context(), version))
					time.Sleep(time.Second)
				}
				reply := <-pending
				if sent = w.sim().Requests(completions) - sent; reply.Version != 0 || len(reply.Labels) != 4 || reply.Took > replyTime+time.Second || sent != 1 {
					t.Errorf("version %d, labels %q, in %v and %d requests", reply.Version, reply.Labels, reply.Took, sent)
				}
				w.expectLoads(2, 2)
				w.expectLog("WARN", 0)
			})
		})
	}
}

func TestARequestThatWaitedOutALoadRecordsTheNewVersion(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, 1, simvllm.Options{Capacity: 1})
		w.publish(0)
		running := w.begin(w.pool)
		go func() { time.Sleep(time.Second); _ = w.tryPublish(t.Context(), 1) }()
		queued := w.begin(w.pool)
		if first, second := <-running, <-queued; first.Version != 0 || second.Version != 1 || w.sim().PeakInFlight() != 2 {
			t.Errorf("versions %d and %d", first.Version, second.Version)
		}
	})
}

func TestAttemptsThatTimeOutInAFreezeDoNotFailTheRequest(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, 1, simvllm.Options{})
		w.pool, _ = w.newPool(replyTime + time.Second)
		w.publish(0)
		pending := w.begin(w.pool)
		w.publish(1)
		if reply := <-pending; reply.Version != 1 {
			t.Errorf("version %d", reply.Version)
		}
		w.expectLog("WARN", 0)
	})
}

func TestServersThatCannotKeepRequestsDrain(t *testing.T) {
	for name, o := range map[string]simvllm.Options{
		"no such pause":        {NoKeep: true},
		"no labels in replies": simtest.OnlyInfo.Apply(simvllm.Options{}),
		"no labels":            simtest.NoLabels.Apply(simvllm.Options{}),
		"not asked to":         {},
	} {
		t.Run(name, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				w := newWorld(t, 1, o)
				w.loader.InFlight = name != "not asked to"
				follower := w.follower()
				w.publish(0)
				ours, theirs := w.begin(w.pool), w.begin(follower)
				w.publish(1)
				if a, b := <-ours, <-theirs; a.Version+b.Version != 0 || w.sim().Stats().Freezes != nil || w.sim().Violations() != nil {
					t.Errorf("versions %d and %d; out of order: %q", a.Version, b.Version, w.sim().Violations())
				}
			})
		})
	}
}

// The reload is repeated on a new process, which is not paused and has the label
// of the starting weights. So has the request, which is repeated there too.
func TestAReplyFromARestartInTheMiddleOfALoadIsDropped(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var w *world
		var restarted atomic.Bool
		w = newWorld(t, 1, simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
			if c.Path == "/collective_rpc" && !restarted.Swap(true) {
				w.restart()
				return time.Second
			}
			return map[string]time.Duration{completions: replyTime, "/reset_prefix_cache": loadTime}[c.Path]
		}})
		follower := w.follower()
		w.publish(0)
		ours := w.begin(w.pool)
		theirs := make(chan replicas.Sampled)
		go func() { theirs <- w.sample(t.Context(), follower) }()
		time.Sleep(time.Second)
		w.publish(1)
		if a, b := <-ours, <-theirs; a.Version != 1 || b.Version != 1 {
			t.Errorf("versions %d and %d", a.Version, b.Version)
		}
	})
}

func TestAnAbandonedLoadReleasesNoFrozenRequest(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, 3, simvllm.Options{})
		w.publish(0, 1, 2)
		pending := w.begin(w.pool)
		ctx, cancel := context.WithTimeout(t.Context(), loadTime/2)
		defer cancel()
		if err := w.tryPublish(ctx, 3); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		w.publish(3)
		if reply := <-pending; reply.Version != 3 || w.sim().Violations() != nil {
			t.Errorf("version %d; out of order: %q", reply.Version, w.sim().Violations())
		}
	})
}

// Three versions take a whole reload, a patch that is compared with the whole,
// and a patch alone. Each of their calls goes wrong in turn, in each way.
func TestAFaultAtAnyCallOfALoadSpoilsNoReply(t *testing.T) {
	const restart = simvllm.Fault(-1)
	for _, tc := range []struct {
		name   string
		fault  simvllm.Fault
		times  int32
		asleep bool
	}{
		{"a lost reply", simvllm.Reset, 1, false},
		{"errors", simvllm.Status500, 2, false},
		{"a hang", simvllm.Hang, 1, false},
		{"half a load", simvllm.HalfLoad, 6, false},
		{"a restart", restart, 1, false},
		{"errors, from sleep", simvllm.Status500, 2, true},
		{"a restart, from sleep", restart, 1, true},
	} {
		t.Run(tc.name, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				var w *world
				var left atomic.Int32 // calls before the fault
				w = newWorld(t, 3, simvllm.Options{Latency: brief, Fault: func(c simvllm.Call) simvllm.Fault {
					loads := slices.Contains([]string{"/collective_rpc", "/update_weights", "/finish_weight_update"}, c.Path)
					if strings.HasPrefix(c.Path, "/v1/") || tc.fault == simvllm.HalfLoad && !loads {
						return simvllm.NoFault
					}
					if n := left.Add(-1); n >= 0 || n < -tc.times {
						return simvllm.NoFault
					}
					if tc.fault == restart {
						w.restart()
						return simvllm.Hang
					}
					return tc.fault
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
						w.handOver(version, tc.asleep, follower)
					}
					// A restarted server is rightly reloaded before it has been paused.
					if violations := w.sim().Violations(); violations != nil && tc.fault != restart {
						t.Errorf("out of order: %q", violations)
					}
				}
				if t.Failed() || rounds < 6 {
					t.Error("with the fault at call", rounds)
				}
			})
		})
	}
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

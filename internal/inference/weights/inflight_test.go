package weights_test

import (
	"context"
	"errors"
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

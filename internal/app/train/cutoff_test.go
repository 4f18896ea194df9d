package train_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// A cutter ends a run at a chosen call to its servers, as a kill would.
type cutter struct {
	left   atomic.Int32
	cancel atomic.Pointer[context.CancelFunc]
	// killed holds from the cut until the run's requests have ended.
	killed atomic.Bool
}

// count counts any call.
func (c *cutter) count(simvllm.Call) {
	if c.left.Add(-1) == 0 {
		c.killed.Store(true)
		(*c.cancel.Load())()
	}
}

// counting returns a [simvllm.Options.Fault] that counts the calls to paths.
func (c *cutter) counting(paths []string) func(simvllm.Call) simvllm.Fault {
	return func(call simvllm.Call) simvllm.Fault {
		if slices.Contains(paths, call.Path) {
			c.count(call)
		}
		return simvllm.NoFault
	}
}

// try runs w until the nth call that is counted. It returns 1 if that cut the run off, and else 0.
func (c *cutter) try(w *world, n int32) int {
	ctx, cancel := context.WithCancel(w.Context())
	c.cancel.Store(&cancel)
	c.left.Store(n)
	_, err := w.try(ctx)
	if err != nil && !errors.Is(err, context.Canceled) {
		w.Fatalf("%v\n%s", err, &w.stderr)
	}
	cancel()
	time.Sleep(20 * time.Millisecond) // a new process does not start before the old one's requests have ended
	c.left.Store(0)
	c.killed.Store(false)
	if err != nil {
		return 1
	}
	return 0
}

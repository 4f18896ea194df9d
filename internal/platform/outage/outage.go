// Package outage tells a server that is down from a request that fails, so
// that an outage makes a run wait and never costs it a task.
package outage

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Error says that a service stayed down for longer than a run will wait.
type Error struct {
	Service string
	Waited  time.Duration
	Last    error
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s has been down for %v (%v); finished work is kept, so run the same command again when it is back", e.Service, e.Waited, e.Last)
}

// FaultKind makes an outage end the run.
func (e *Error) FaultKind() fault.Kind { return fault.Fatal }

// MostRepeats bounds how often one call is repeated for a server that keeps
// going down and coming back.
const MostRepeats = 10

// Pause waits before probe number n, from 0, and reports whether ctx is still live.
func Pause(ctx context.Context, n int) bool {
	wait := min(250*time.Millisecond<<min(n, 6), 10*time.Second)
	select {
	case <-time.After(wait/2 + rand.N(wait/2)):
		return true
	case <-ctx.Done():
		return false
	}
}

// A Restart ends a server that has failed ever since a time, and returns once it
// is gone. It leaves one alone that has started since then, or is starting. Whoever
// offers it brings the server back or ends the run, so an outage needs no other limit.
type Restart func(since time.Time, cause error)

// Guard watches one service.
type Guard struct {
	Service string
	// Probe is a small call that a working service answers.
	Probe func(context.Context) error
	Limit time.Duration
	// Restart, if not nil, is called at the limit, and the wait goes on.
	Restart Restart
	Log     *slog.Logger
	// Life ends the probing. It is apart from any one caller's context, as all
	// callers share one probe.
	Life context.Context

	waiting singleflight.Group
}

// Do runs call. If that fails and the service fails its probe too, Do waits
// for the service and calls again, or returns an [*Error].
func (g *Guard) Do(ctx context.Context, call func() error) error {
	for repeats := 0; ; repeats++ {
		err := call()
		if err == nil || ctx.Err() != nil || fault.KindOf(err) != fault.Transient || repeats == MostRepeats {
			return err
		}
		select {
		case r := <-g.waiting.DoChan("", func() (any, error) { return g.await() }):
			if r.Err != nil {
				return r.Err
			}
			if wasDown, _ := r.Val.(bool); !wasDown {
				return err
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (g *Guard) await() (wasDown bool, _ error) {
	for {
		began := time.Now()
		down, err := g.awaitLimit()
		wasDown = wasDown || down
		if err == nil || g.Restart == nil || g.Life.Err() != nil {
			return wasDown, err
		}
		g.Restart(began, fmt.Errorf("%s has been down for %v", g.Service, g.Limit))
	}
}

func (g *Guard) awaitLimit() (wasDown bool, _ error) {
	ctx, cancel := context.WithTimeout(g.Life, g.Limit)
	defer cancel()
	last := g.Probe(ctx)
	if last == nil {
		return false, nil
	}
	g.Log.Warn(fmt.Sprintf("%s is down; waiting up to %v for it: %v", g.Service, g.Limit, last))
	for n := 0; Pause(ctx, n); n++ {
		if err := g.Probe(ctx); err == nil {
			g.Log.Info(g.Service + " is back")
			return true, nil
		} else if ctx.Err() == nil {
			last = err
		}
	}
	return true, &Error{Service: g.Service, Waited: g.Limit, Last: last}
}

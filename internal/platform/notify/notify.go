// Package notify has waits that can be cancelled: a condition variable, and a ticker.
package notify

import (
	"context"
	"iter"
	"sync"
	"time"
)

// Mutex is a lock with a way to wait for a change in what it guards. The zero
// value is ready for use.
type Mutex struct {
	sync.Mutex
	changed chan struct{}
}

// Broadcast wakes every waiter. The caller holds the lock.
func (m *Mutex) Broadcast() {
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// Await returns once ready holds, or with the cause of ctx's end. The caller
// holds the lock before and after, and ready runs under it.
func (m *Mutex) Await(ctx context.Context, ready func() bool) error {
	for !ready() {
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.Unlock()
		select {
		case <-changed:
			m.Lock()
		case <-ctx.Done():
			m.Lock()
			return context.Cause(ctx)
		}
	}
	return nil
}

// Change runs f under the lock and wakes every waiter.
func (m *Mutex) Change(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
	m.Broadcast()
}

// Ticks yields the time at once, and then after each period until ctx ends.
func Ticks(ctx context.Context, period time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		for tick := time.Tick(period); yield(time.Now()); {
			select {
			case <-tick:
			case <-ctx.Done():
				return
			}
		}
	}
}

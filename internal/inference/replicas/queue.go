package replicas

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Urgency orders the requests that wait for a slot, so that a batch which a
// trainer waits for ends as early as it can: an earlier batch goes first, and
// within it the longest episode, so that none is left to finish alone. Requests
// without one go before all others, in the order in which they came.
type Urgency struct {
	// Batch counts from 1. It falls when an earlier group is set aside.
	Batch     *atomic.Int64
	MovesLeft int
}

type urgencyKey struct{}

// WithUrgency returns a context under which a [Session]'s requests have that urgency.
func WithUrgency(ctx context.Context, u Urgency) context.Context {
	return context.WithValue(ctx, urgencyKey{}, u)
}

func (u Urgency) batch() int64 {
	if u.Batch == nil {
		return 0
	}
	return u.Batch.Load()
}

// queue has the requests that wait for a slot or for a replica. The pool's lock guards it.
type queue struct {
	waiting []*waiter // in order of coming
	taken   int       // slots
}

// A waiter gets a lease or an error before ready is closed.
type waiter struct {
	Urgency
	session *Session
	pin     *Pin
	ready   chan struct{}
	lease   *lease
	err     error
}

// before puts the emptier replica first, or the most urgent groups could fill
// every slot from one replica while the others idle.
func (w *waiter) before(other *waiter) bool {
	return cmp.Or(
		cmp.Compare(len(w.session.replica.inFlight), len(other.session.replica.inFlight)),
		cmp.Compare(w.batch(), other.batch()),
		cmp.Compare(other.MovesLeft, w.MovesLeft),
	) < 0
}

// acquire waits for a slot on a replica that takes requests.
func (s *Session) acquire(ctx context.Context, pin *Pin) (*lease, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p, w := s.pool, &waiter{session: s, pin: pin, ready: make(chan struct{})}
	w.Urgency, _ = ctx.Value(urgencyKey{}).(Urgency)
	p.mu.Lock()
	// In a fleet, only the coordinator knows the replicas' whole load.
	if w.Batch != nil && !p.follows {
		s.rebalance(pin)
	}
	p.waiting = append(p.waiting, w)
	p.dispatch()
	p.mu.Unlock()
	select {
	case <-w.ready:
		return w.lease, w.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.Index(p.waiting, w); i >= 0 {
		p.waiting, w.err = slices.Delete(p.waiting, i, i+1), context.Cause(ctx)
	}
	return w.lease, w.err
}

// rebalance moves the session to a replica that has run short of work. That costs
// one more prefill of a prefix, so a gap of less than a whole group is left.
func (s *Session) rebalance(pin *Pin) {
	if to := s.pool.leastLoaded(pin); !to.blocked && s.replica.load-to.load >= s.members+s.size {
		s.move(to)
	}
}

// dispatch gives the free slots to the first in order of those whose replicas take requests.
func (p *Pool) dispatch() {
	for p.taken < p.Concurrency {
		var next *waiter
		p.waiting = slices.DeleteFunc(p.waiting, func(w *waiter) bool {
			if w.session.place(w.pin) {
				if next == nil || w.before(next) {
					next = w
				}
				return false
			}
			w.err = p.unavailable(w.pin)
			if w.err != nil {
				close(w.ready)
			}
			return w.err != nil
		})
		if next == nil {
			return
		}
		i := slices.Index(p.waiting, next)
		p.waiting = slices.Delete(p.waiting, i, i+1)
		p.take(1)
		next.session.place(next.pin) // another pin's request may have moved it
		r := next.session.replica
		l := p.newLease(r, r.weights)
		if next.pin != nil {
			l.weights, l.salt = next.pin.Weights, next.pin.Salt+"-"+l.salt
		}
		next.lease = l
		close(next.ready)
	}
}

// take counts n more slots, or fewer, as in use.
func (p *Pool) take(n int) {
	p.taken += n
	p.Clock.Add(timeuse.Requests, n)
}

// dispatchOnChange looks at the queue after each change of the replicas, until the pool closes.
func (p *Pool) dispatchOnChange() {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.mu.Await(p.life, func() bool {
		p.dispatch()
		return false
	})
}

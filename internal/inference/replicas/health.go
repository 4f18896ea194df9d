package replicas

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// checkHealth probes a replica, marks it down if it fails, and reports whether it
// passed. Concurrent callers share one probe.
func (p *Pool) checkHealth(ctx context.Context, r *replica) bool {
	select {
	case result := <-p.probes.DoChan(strconv.Itoa(r.index), func() (any, error) { return p.runProbe(r), nil }):
		return result.Val == true
	case <-ctx.Done():
		return false
	}
}

func (p *Pool) runProbe(r *replica) (passed bool) {
	p.mu.Lock()
	if !r.up || r.frozen || r.blocked && len(r.inFlight) == 0 || p.viewExpired() { // out already, or in its loader's hands
		p.mu.Unlock()
		return false
	}
	// The probe counts as a request, so that a change of weights waits for it.
	l, replies := p.newLease(r, r.weights), r.replies
	p.mu.Unlock()

	err := p.probe(l.life, l)
	p.mu.Change(func() {
		delete(r.inFlight, l)
		// A probe can time out in the queue of a replica that is only busy, or frozen.
		passed = err == nil || (r.replies > replies || l.wasFrozen) && fault.IsTransient(err)
		if passed {
			r.progress = time.Now()
		} else if l.life.Err() == nil {
			p.markDown(r, err)
		}
	})
	if !passed {
		p.restartIfHung(r, l.since, err)
	}
	return passed
}

// restartIfHung restarts a replica of our own, and reports so, if it has failed
// for the stall timeout. The caller holds no lock.
func (p *Pool) restartIfHung(r *replica, failingSince time.Time, err error) bool {
	hung := r.Restart != nil && time.Since(failingSince) >= p.StallTimeout && fault.IsTransient(err) && !errors.Is(err, context.Canceled)
	if hung {
		r.Restart(time.Now().Add(-p.StallTimeout), err)
	}
	return hung
}

// comesBack reports whether r is ours, and out for a cause that a restart mends.
func (r *replica) comesBack() bool { return r.Restart != nil && fault.IsTransient(r.lastErr) }

func (p *Pool) probe(ctx context.Context, l *lease) error {
	limited, cancel := context.WithTimeout(ctx, p.StallTimeout)
	defer cancel()
	_, err := p.send(limited, l, p.Probe, true)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%s wrote no token in %v", l.replica.URL(), p.StallTimeout)
	}
	return err
}

// every calls do once a period, until the pool closes.
func (p *Pool) every(period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.life.Done():
			return
		}
		do()
	}
}

func (p *Pool) watchForStalls(r *replica) {
	p.every(max(p.StallTimeout/4, time.Millisecond), func() {
		p.mu.Lock()
		stalled := r.up && len(r.inFlight) > 0 && time.Since(r.progress) >= p.StallTimeout
		p.mu.Unlock()
		if stalled {
			p.checkHealth(p.life, r)
		}
	})
}

func (p *Pool) anyUp() bool {
	return slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.up })
}

// markDown cancels a replica's requests and starts to wait for it. The caller
// holds the lock, and broadcasts.
func (p *Pool) markDown(r *replica, cause error) {
	if !r.up || p.life.Err() != nil {
		return
	}
	p.dropFrozen(r)
	r.up, r.lastErr = false, cause
	r.end()
	r.epoch++
	if !r.reconnecting {
		r.reconnecting = true
		p.background.Go(func() { p.reconnect(r) })
	}
	p.giveUpIfReplaced()
	if p.outage != nil {
		return
	}
	if p.anyUp() {
		p.Log.Warn(fmt.Sprintf("the replica at %s is out until it answers again, with the right weights: %v", r.URL(), cause))
		return
	}
	limit := fmt.Sprint(" up to ", p.OutageTimeout)
	if r.Restart != nil {
		limit = ""
	}
	p.Log.Warn(fmt.Sprintf("the policy is down; waiting%s for it: %v", limit, cause))
	p.startOutageClock(r)
}

// startOutageClock gives up on the replicas unless one comes back in time.
// While the pool is suspended none is tried, so the clock starts again after.
func (p *Pool) startOutageClock(last *replica) {
	var clock *time.Timer
	clock = time.AfterFunc(p.OutageTimeout, func() {
		p.mu.Change(func() {
			switch {
			case p.allDown != clock || p.suspended || p.outage != nil || p.life.Err() != nil:
			case slices.ContainsFunc(p.replicas, (*replica).comesBack):
				p.startOutageClock(last)
			default:
				p.outage = &outage.Error{Service: "the policy", Waited: p.OutageTimeout, Last: last.lastErr}
			}
		})
	})
	p.allDown = clock
}

// reconnect brings a replica back once it has the current weights and answers.
func (p *Pool) reconnect(r *replica) {
	for n, since := 0, time.Now(); outage.Pause(p.life, n); n++ {
		p.mu.Lock()
		waits := !p.mayReconnect(r)
		err := p.mu.Await(p.life, func() bool { return r.up || p.mayReconnect(r) })
		p.mu.Unlock()
		if waits {
			since = time.Now()
		}
		if err != nil || r.admin.Acquire(p.life, 1) != nil {
			return
		}
		back, err := p.tryReconnecting(r)
		r.admin.Release(1)
		if back {
			return
		}
		if err == nil { // only the weights moved on, so the next pause is the shortest
			n, since = -1, time.Now()
		}
		p.restartIfHung(r, since, err)
	}
}

// targetOf returns the weights that r is to hold.
func (p *Pool) targetOf(r *replica) Weights {
	if p.follows {
		return r.weights
	}
	return p.current
}

func (p *Pool) mayReconnect(r *replica) bool {
	if p.follows {
		return !r.downInView && !r.blocked && !p.viewExpired()
	}
	return !p.suspended
}

func (p *Pool) tryReconnecting(r *replica) (back bool, err error) {
	ctx, cancel := context.WithCancel(p.life)
	defer cancel()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.up && p.mayReconnect(r) {
		w, loader := p.targetOf(r), p.loader
		r.stopReconnecting = cancel
		p.mu.Unlock()
		err = p.restore(ctx, r, w, loader)
		p.mu.Lock()
		switch {
		case err != nil:
			r.lastErr = err
			if isMismatch(err) {
				r.epoch++
				p.giveUpIfReplaced()
			}
		case p.follows:
			if !r.downInView {
				p.markUp(r)
			}
		case w == p.current && loader == p.loader && !p.suspended: // else it was passed over meanwhile
			r.weights, r.blocked = w, false
			p.markUp(r)
		}
		p.mu.Broadcast()
	}
	r.reconnecting = !r.up
	return r.up, err
}

// restore gives a replica w, if there is a loader, and probes it. The caller holds no lock.
func (p *Pool) restore(ctx context.Context, r *replica, w Weights, loader Loader) error {
	if err := p.checkHeartbeat(ctx, r, w); err != nil {
		return err
	}
	p.mu.Lock()
	changes := r.changes
	p.mu.Unlock()
	if loader != nil {
		if err := loader.Load(ctx, r.index, w, Gate{p, r}); err != nil {
			return err
		}
	}
	p.mu.Lock()
	r.observed = false
	l := p.newLease(r, w)
	l.salt = rand.Text() // other weights may answer, and a follower's epoch may be one that its leader has yet to use
	if r.unlabelled(w) {
		l.changes = changes // the process must have lasted since before the load
	}
	p.mu.Unlock()
	defer p.mu.Change(func() { delete(r.inFlight, l) })
	if r.Check != nil {
		if err := r.Check(ctx); err != nil {
			return err
		}
		r.Check = nil
	}
	return p.probe(ctx, l)
}

// markUp ends a replica's time out. The caller holds the lock, and broadcasts.
func (p *Pool) markUp(r *replica) {
	if r.up {
		return
	}
	r.up = true
	r.life, r.end = context.WithCancel(p.life)
	if p.allDown != nil {
		p.allDown.Stop()
	}
	p.allDown, p.outage = nil, nil
	p.Log.Info(fmt.Sprintf("the replica at %s is back, with policy version %d", r.URL(), r.weights.Version))
}

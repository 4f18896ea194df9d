package replicas

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/outage"
)

// works probes a replica, takes it out if it fails, and reports whether the
// given spell of being up goes on. Concurrent callers share one probe.
func (p *Pool) works(ctx context.Context, r *replica, spell context.Context) bool {
	select {
	case <-p.probes.DoChan(strconv.Itoa(r.index), func() (any, error) { p.examine(r); return nil, nil }):
	case <-ctx.Done():
	}
	return spell.Err() == nil
}

func (p *Pool) examine(r *replica) {
	p.mu.Lock()
	if !r.up || r.held && len(r.inFlight) == 0 { // out already, or in its loader's hands
		p.mu.Unlock()
		return
	}
	// The probe counts as a request, so that a change of weights waits for it.
	spell, w, replies, c := r.life, r.weights, r.replies, r.begin()
	p.mu.Unlock()

	err := p.probe(spell, r, w)
	p.mu.Change(func() {
		delete(r.inFlight, c)
		// A probe can time out in the queue of a replica that is only busy.
		if err == nil || r.replies > replies {
			r.progress = time.Now()
		} else if spell.Err() == nil {
			p.takeOut(r, err)
		}
	})
}

func (p *Pool) probe(ctx context.Context, r *replica, w Weights) error {
	limited, cancel := context.WithTimeout(ctx, p.StallTimeout)
	defer cancel()
	_, err := r.Sample(limited, p.address(p.Probe, w))
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%s wrote no token in %v", r.URL, p.StallTimeout)
	}
	return err
}

func (p *Pool) watchForStalls(r *replica) {
	ticker := time.NewTicker(max(p.StallTimeout/4, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-p.life.Done():
			return
		}
		p.mu.Lock()
		spell, stalled := r.life, r.up && len(r.inFlight) > 0 && time.Since(r.progress) >= p.StallTimeout
		p.mu.Unlock()
		if stalled {
			p.works(p.life, r, spell)
		}
	}
}

func (p *Pool) anyUp() bool {
	return slices.ContainsFunc(p.replicas, func(r *replica) bool { return r.up })
}

// takeOut cancels a replica's requests and starts to wait for it. The caller
// holds the lock, and broadcasts.
func (p *Pool) takeOut(r *replica, cause error) {
	if !r.up || p.life.Err() != nil {
		return
	}
	r.up, r.lastErr = false, cause
	r.end()
	p.background.Go(func() { p.revive(r) })
	if p.anyUp() {
		p.Log.Warn(fmt.Sprintf("the replica at %s is out until it answers again: %v", r.URL, cause))
		return
	}
	p.Log.Warn(fmt.Sprintf("the policy is down; waiting up to %v for it: %v", p.OutageTimeout, cause))
	p.startOutageClock(r)
}

// startOutageClock gives up on the replicas unless one comes back in time.
// While the pool is suspended none is tried, so the clock starts again after.
func (p *Pool) startOutageClock(last *replica) {
	var clock *time.Timer
	clock = time.AfterFunc(p.OutageTimeout, func() {
		p.mu.Change(func() {
			if p.allDown == clock && !p.suspended {
				p.outage = &outage.Error{Service: "the policy", Waited: p.OutageTimeout, Last: last.lastErr}
			}
		})
	})
	p.allDown = clock
}

// revive brings a replica back once it has the current weights and answers.
func (p *Pool) revive(r *replica) {
	for n := 0; outage.Pause(p.life, n); n++ {
		p.mu.Lock()
		err := p.mu.Await(p.life, func() bool { return !p.suspended })
		p.mu.Unlock()
		if err != nil || p.tryReviving(r) {
			return
		}
	}
}

func (p *Pool) tryReviving(r *replica) bool {
	if r.admin.Acquire(p.life, 1) != nil {
		return false
	}
	defer r.admin.Release(1)
	p.mu.Lock()
	w, loader, suspended := p.current, p.loader, p.suspended
	p.mu.Unlock()
	if suspended {
		return false
	}
	var err error
	if loader != nil {
		err = loader.Load(p.life, r.index, w, Gate{p, r})
	}
	if err == nil {
		err = p.probe(p.life, r, w)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		r.lastErr = err
		return false
	}
	// If newer weights were published meanwhile, their Publish is waiting for
	// r.admin, and must find the replica up but not serving.
	r.weights, r.up, r.held = w, true, w != p.current || p.suspended
	r.life, r.end = context.WithCancel(p.life)
	if p.allDown != nil {
		p.allDown.Stop()
	}
	p.allDown, p.outage = nil, nil
	p.mu.Broadcast()
	p.Log.Info(fmt.Sprintf("the replica at %s is back, with policy version %d", r.URL, w.Version))
	return true
}

package replicas

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// works probes a replica, takes it out if it fails, and reports whether it
// passed. Concurrent callers share one probe.
func (p *Pool) works(ctx context.Context, r *replica) bool {
	select {
	case result := <-p.probes.DoChan(strconv.Itoa(r.index), func() (any, error) { return p.examine(r), nil }):
		return result.Val == true
	case <-ctx.Done():
		return false
	}
}

func (p *Pool) examine(r *replica) (passed bool) {
	p.mu.Lock()
	if !r.up || r.held && len(r.inFlight) == 0 || p.cutOff() { // out already, or in its loader's hands
		p.mu.Unlock()
		return false
	}
	// The probe counts as a request, so that a change of weights waits for it.
	t, replies := p.issue(r, r.weights), r.replies
	p.mu.Unlock()

	err := p.probe(t.life, t)
	p.mu.Change(func() {
		delete(r.inFlight, t.call)
		// A probe can time out in the queue of a replica that is only busy.
		if passed = err == nil || r.replies > replies && fault.KindOf(err) == fault.Transient; passed {
			r.progress = time.Now()
		} else if t.life.Err() == nil {
			p.takeOut(r, err)
		}
	})
	return passed
}

func (p *Pool) probe(ctx context.Context, t ticket) error {
	limited, cancel := context.WithTimeout(ctx, p.StallTimeout)
	defer cancel()
	_, err := p.send(limited, t, p.Probe, true)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("%s wrote no token in %v", t.replica.URL, p.StallTimeout)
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
			p.works(p.life, r)
		}
	})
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
	r.epoch++
	if !r.reviving {
		r.reviving = true
		p.background.Go(func() { p.revive(r) })
	}
	p.giveUpIfReplaced()
	if p.outage != nil {
		return
	}
	if p.anyUp() {
		p.Log.Warn(fmt.Sprintf("the replica at %s is out until it answers again, with the right weights: %v", r.URL, cause))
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
			if p.allDown == clock && !p.suspended && p.outage == nil {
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
		err := p.mu.Await(p.life, func() bool { return r.up || p.mayRevive(r) })
		p.mu.Unlock()
		if err != nil || r.admin.Acquire(p.life, 1) != nil {
			return
		}
		back, answers := p.tryReviving(r)
		if r.admin.Release(1); back {
			return
		} else if answers {
			n = -1
		}
	}
}

// due returns the weights that r is to hold.
func (p *Pool) due(r *replica) Weights {
	if p.follows {
		return r.weights
	}
	return p.current
}

func (p *Pool) mayRevive(r *replica) bool {
	if p.follows {
		return !r.barred && !r.held && !p.cutOff()
	}
	return !p.suspended
}

func (p *Pool) tryReviving(r *replica) (back, answers bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !r.up && p.mayRevive(r) {
		w, loader := p.due(r), p.loader
		var ctx context.Context
		ctx, r.stopReviving = context.WithCancel(p.life)
		defer r.stopReviving()
		p.mu.Unlock()
		err := p.tug(ctx, r, w)
		p.mu.Lock()
		changes := r.changes
		if err == nil && loader != nil {
			p.mu.Unlock()
			err = loader.Load(ctx, r.index, w, Gate{p, r})
			p.mu.Lock()
		}
		if err == nil {
			r.sighted = false
			t := p.issue(r, w)
			if r.blind(w) {
				t.changes = changes // the process must have lasted since before the load
			}
			p.mu.Unlock()
			err = p.probe(ctx, t)
			p.mu.Lock()
			delete(r.inFlight, t.call)
		}
		switch answers = err == nil; {
		case err != nil:
			r.lastErr = err
			if isMismatch(err) {
				r.epoch++
				p.giveUpIfReplaced()
			}
		case p.follows:
			if !r.barred {
				p.bringBack(r)
			}
		case w == p.current && loader == p.loader && !p.suspended: // else it was passed over meanwhile
			r.weights, r.held = w, false
			p.bringBack(r)
		}
		p.mu.Broadcast()
	}
	r.reviving = !r.up
	return r.up, answers
}

// bringBack ends a replica's time out. The caller holds the lock, and broadcasts.
func (p *Pool) bringBack(r *replica) {
	if r.up {
		return
	}
	r.up = true
	r.life, r.end = context.WithCancel(p.life)
	if p.allDown != nil {
		p.allDown.Stop()
	}
	p.allDown, p.outage = nil, nil
	p.Log.Info(fmt.Sprintf("the replica at %s is back, with policy version %d", r.URL, r.weights.Version))
}

// shunFor is how long a replica gets no new group after it failed a request
// that another then answered.
const shunFor = time.Minute

// moveOn seats the group at a replica that has not failed this request yet,
// and reports whether there is one.
func (s *Session) moveOn(failed []*replica, claim *Pin) bool {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range append([]*replica{s.replica}, p.replicas...) {
		if r.serves(claim) && !slices.Contains(failed, r) {
			s.move(r)
			return true
		}
	}
	return false
}

func (p *Pool) shun(failed []*replica, answered *replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range failed {
		if r == answered {
			continue
		}
		if time.Now().After(r.shunned) {
			p.Log.Warn(fmt.Sprintf("the replica at %s failed a request that another answered; it gets no new group for %v", r.URL, shunFor))
		}
		r.shunned = time.Now().Add(shunFor)
	}
}

package replicas

import (
	"context"
	"slices"
	"time"
)

// A freeze is the state of a replica whose weights change under its requests. Until
// the load is over, it is not probed, their clocks stand still, and no reply is judged.
// If the load fails, nothing shows which weights they have met, so all are sent again.
type freeze struct {
	frozen      bool
	frozenSince time.Time
	freezes     int // goes up at each start and each end
}

// A passage is what a request has been through while in flight.
type passage struct {
	wasFrozen bool
	stood     time.Duration // in the freezes that are over
	later     []Weights     // loaded under it, in order
	dropped   bool
}

// Freeze is [Gate.Drain] for a server that can keep its requests, and does not wait
// for them. It reports false, and changes nothing, if draining costs nothing or
// the replies would not show which weights wrote them.
func (g Gate) Freeze(ctx context.Context) (bool, error) {
	p, r := g.pool, g.replica
	p.mu.Lock()
	followers := p.followers
	useful := r.up && !r.weights.Any && (len(r.inFlight) > 0 || followers != nil)
	unknown := !r.sampled
	p.mu.Unlock()
	if useful && unknown {
		p.checkHealth(ctx, r)
	}
	p.mu.Change(func() {
		useful = useful && r.up && r.labelsReplies
		if useful {
			r.beginFreeze()
		}
	})
	if useful && followers != nil {
		return true, followers(ctx, r.index)
	}
	return useful, nil
}

// The methods below need the pool's lock, and their callers broadcast.

func (r *replica) beginFreeze() {
	r.blocked, r.frozen, r.frozenSince = true, true, time.Now()
	r.freezes++
	for l := range r.inFlight {
		l.wasFrozen = true
	}
}

func (r *replica) thaw() {
	if !r.frozen {
		return
	}
	r.frozen, r.progress = false, time.Now()
	r.freezes++
	for l := range r.inFlight {
		l.stood += time.Since(r.frozenSince)
	}
}

// carryOver lets any frozen requests go on under w.
func (r *replica) carryOver(w Weights) {
	if !r.frozen {
		return
	}
	for l := range r.inFlight {
		l.later = append(l.later, w)
	}
	r.thaw()
}

// dropFrozen cancels any frozen requests.
func (p *Pool) dropFrozen(r *replica) {
	if !r.frozen {
		return
	}
	for l := range r.inFlight {
		l.dropped = true
	}
	r.thaw()
	if r.up {
		r.end()
		r.life, r.end = context.WithCancel(p.life)
		r.epoch++
	}
}

// followFreeze does in a follower what the leader has done since its last view.
func (p *Pool) followFreeze(r *replica, seen ReplicaView) {
	switch {
	case seen.Epoch != r.epoch:
		p.dropFrozen(r)
	case seen.Weights != r.weights:
		r.carryOver(seen.Weights)
	case !seen.Frozen:
		r.thaw()
	}
	if seen.Frozen && !r.frozen {
		r.beginFreeze()
	}
}

// ran is the request's time in flight, less its time frozen.
func (l *lease) ran() time.Duration {
	until := time.Now()
	if l.replica.frozen {
		until = l.replica.frozenSince
	}
	return until.Sub(l.since) - l.stood
}

// newest returns the weights that the request's replica should hold now.
func (l *lease) newest() Weights {
	if n := len(l.later); n > 0 {
		return l.later[n-1]
	}
	return l.weights
}

// oldestOf returns the lowest version among a reply's labels, and whether one
// of them is of weights that the request should not have met.
func (l *lease) oldestOf(labels []string) (version int64, foreign bool) {
	version = l.newest().Version
	for _, label := range labels {
		i := slices.IndexFunc(l.later, func(w Weights) bool { return w.Label == Label(label) })
		switch {
		case Label(label) == l.weights.Label:
			version = min(version, l.weights.Version)
		case i >= 0:
			version = min(version, l.later[i].Version)
		default:
			foreign = true
		}
	}
	return version, foreign
}

// within returns a context that ends with [ErrOutOfTime] once the request has run for limit.
// The caller holds no lock.
func (p *Pool) within(ctx context.Context, l *lease, limit time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if limit <= 0 {
		cancel(ErrOutOfTime)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(limit, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if left := limit - l.ran(); left > 0 && ctx.Err() == nil {
			timer.Reset(max(left, 100*time.Millisecond))
		} else {
			cancel(ErrOutOfTime)
		}
	})
	return ctx, func() {
		cancel(nil)
		timer.Stop()
	}
}

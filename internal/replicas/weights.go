package replicas

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/client"
)

// Weights is one version of the policy.
type Weights struct {
	Version int64
	// Model is the name under which the servers offer it.
	Model string
	// Path is the checkpoint's folder, as the servers see it.
	Path string
	// Unnamed says that other weights go by the same name, so that a server
	// which restarted would answer from those with no sign of it.
	Unnamed bool
}

// Loader changes what the replicas hold. Each method takes a replica's index,
// and is never called for one replica twice at once.
type Loader interface {
	// Load makes a replica serve w, whatever state it is in.
	Load(ctx context.Context, replica int, w Weights, g Gate) error
	// Holds reports whether a replica still has the unnamed weights w.
	Holds(ctx context.Context, replica int, w Weights) (bool, error)
	// Sleep frees a replica's GPU until the next Load.
	Sleep(ctx context.Context, replica int) error
}

// Gate lets a [Loader] wait for a replica's requests.
type Gate struct {
	pool    *Pool
	replica *replica
}

// Drain stops new requests until the load is over, and waits for those in flight.
func (g Gate) Drain(ctx context.Context) error {
	g.pool.mu.Lock()
	defer g.pool.mu.Unlock()
	g.replica.held = true
	return g.pool.mu.Await(ctx, func() bool { return len(g.replica.inFlight) == 0 })
}

// DrainOlder waits until every request in flight uses the weights that new
// requests get, and returns those. Requests keep flowing.
func (g Gate) DrainOlder(ctx context.Context) (Weights, error) {
	r := g.replica
	g.pool.mu.Lock()
	defer g.pool.mu.Unlock()
	err := g.pool.mu.Await(ctx, func() bool {
		for c := range r.inFlight {
			if c.version != r.weights.Version {
				return false
			}
		}
		return true
	})
	return r.weights, err
}

// Publish has every replica that is up load w, and returns when no new request
// can get older weights. A replica that is down gets w before it comes back.
// Calls of Publish and [Pool.Suspend] must not overlap.
func (p *Pool) Publish(ctx context.Context, w Weights, l Loader) error {
	p.mu.Change(func() {
		if p.suspended && !p.anyUp() {
			p.startOutageClock(p.replicas[0])
		}
		p.current, p.loader, p.suspended = w, l, false
	})
	err := p.each(ctx, func(ctx context.Context, r *replica) error {
		if err := l.Load(ctx, r.index, w, Gate{p, r}); err != nil {
			return err
		}
		p.mu.Change(func() { r.weights, r.held = w, false })
		return nil
	})
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.mu.Await(ctx, func() bool { return p.anyUp() || p.outage != nil }); err != nil {
		return err
	}
	return p.outage
}

// Suspend drains the replicas and puts them to sleep until the next [Pool.Publish].
func (p *Pool) Suspend(ctx context.Context, l Loader) error {
	p.mu.Change(func() { p.suspended = true })
	return p.each(ctx, func(ctx context.Context, r *replica) error {
		if err := (Gate{p, r}).Drain(ctx); err != nil {
			return err
		}
		return l.Sleep(ctx, r.index)
	})
}

// each runs f on the replicas that are up, all at once, and takes out those
// for which it fails in a way that may pass.
func (p *Pool) each(ctx context.Context, f func(context.Context, *replica) error) error {
	g, ctx := errgroup.WithContext(ctx)
	for _, r := range p.replicas {
		g.Go(func() error {
			if err := r.admin.Acquire(ctx, 1); err != nil {
				return context.Cause(ctx)
			}
			defer r.admin.Release(1)
			p.mu.Lock()
			up := r.up
			p.mu.Unlock()
			if !up {
				return nil
			}
			err := f(ctx, r)
			if err == nil || ctx.Err() != nil || client.KindOf(err) != client.Transient {
				return err
			}
			p.mu.Change(func() { p.takeOut(r, err) })
			return nil
		})
	}
	return g.Wait()
}

// Verify is for a [Loader] that has drained a replica and is about to replace
// its unnamed weights. If they are gone already, the groups that it served
// cannot be confirmed any more.
func (g Gate) Verify(ctx context.Context) {
	p, r := g.pool, g.replica
	p.mu.Lock()
	w, loader, up := r.weights, p.loader, r.up
	p.mu.Unlock()
	if !up || !w.Unnamed {
		return
	}
	if ok, err := loader.Holds(ctx, r.index, w); err != nil || !ok {
		p.mu.Change(func() {
			if r.up {
				r.end()
				r.life, r.end = context.WithCancel(p.life)
			}
		})
	}
}

// ErrUnconfirmed is the error of [Seat.Confirm].
var ErrUnconfirmed = errors.New("a replica may have restarted with other weights while it served this group")

// Confirm checks that the replies given to a seat came from the versions that
// they carry. It costs one small call for full weights, and none otherwise.
func (s *Seat) Confirm(ctx context.Context) error {
	p := s.pool
	for spell, r := range s.unproven {
		if err := r.admin.Acquire(ctx, 1); err != nil {
			return context.Cause(ctx)
		}
		p.mu.Lock()
		w, loader := r.weights, p.loader
		p.mu.Unlock()
		if spell.Err() == nil {
			ok, err := loader.Holds(ctx, r.index, w)
			if err == nil && !ok {
				err = fmt.Errorf("%s no longer holds policy version %d", r.URL, w.Version)
			}
			if err != nil && ctx.Err() == nil {
				p.mu.Change(func() { p.takeOut(r, err) })
			}
		}
		r.admin.Release(1)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if spell.Err() != nil {
			return ErrUnconfirmed
		}
	}
	return nil
}

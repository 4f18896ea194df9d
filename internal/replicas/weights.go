package replicas

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/client"
)

// Weights is one version of the policy.
type Weights struct {
	Version int64 `json:"version"`
	// Model is the name under which the servers offer it.
	Model string `json:"model"`
	// Path is the checkpoint's folder, as the servers see it.
	Path string `json:"-"`
	// Unnamed says that other weights go by the same name, so that a server
	// which restarted would answer from those with no sign of it.
	Unnamed bool `json:"unnamed,omitempty"`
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
	g.pool.mu.Change(func() { g.replica.held = true })
	_, err := g.DrainOlder(ctx)
	return err
}

// DrainOlder waits until every request in flight uses the weights that new
// requests get, and returns those. Requests keep flowing.
func (g Gate) DrainOlder(ctx context.Context) (Weights, error) {
	p, r := g.pool, g.replica
	p.mu.Lock()
	err := p.mu.Await(ctx, r.settled)
	w, followers := r.weights, p.followers
	p.mu.Unlock()
	if err == nil && followers != nil {
		err = followers(ctx, r.index)
	}
	return w, err
}

// settled reports whether every request in flight could be sent now.
func (r *replica) settled() bool {
	for c := range r.inFlight {
		if r.held || c.version != r.weights.Version {
			return false
		}
	}
	return true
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

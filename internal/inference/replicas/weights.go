package replicas

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Weights is one version of the policy.
type Weights struct {
	Version int64 `json:"version"`
	// Model is the name under which the servers offer it.
	Model string `json:"model"`
	// Path is the checkpoint's folder, as the servers see it.
	Path string `json:"-"`

	// Label is that of the base weights on a server that holds these, as [Label] gives it.
	Label string `json:"label,omitempty"`
	// Origin is where the servers list Model as loaded from; "" is anywhere.
	Origin string `json:"origin,omitempty"`
	// Adapter marks an adapter whose name another process may give to other weights.
	Adapter bool `json:"adapter,omitempty"`
	// Reloaded marks full weights that a [Loader] puts in place of a server's own.
	Reloaded bool `json:"reloaded,omitempty"`
	// Any takes whatever the servers offer under Model.
	Any bool `json:"any,omitempty"`
}

// Name is the model's name and any label, as they are stored.
func (w Weights) Name() string {
	if w.Label == "" {
		return w.Model
	}
	return w.Model + " labelled " + w.Label
}

// String describes the weights in a message.
func (w Weights) String() string {
	name := cmp.Or(w.Origin, w.Model)
	if w.Label == "" {
		return name + " with no label"
	}
	return fmt.Sprintf("%s labelled %.100q", name, w.Label)
}

const (
	restoredPrefix = "restored-by-memroll-"
	loadingPrefix  = "memroll-loading"
)

// Label returns what a server's label says of its weights: "" for those that
// it was started with, whether untouched or put back.
func Label(label string) string {
	if label == "default" || label == "restored" || strings.HasPrefix(label, restoredPrefix) {
		return ""
	}
	return label
}

// RestoredLabel returns a label for starting weights that were put back. It is
// new each time, so that a client which missed the other weights sees a change.
func RestoredLabel() string { return restoredPrefix + strings.ToLower(rand.Text()[:6]) }

// LoadingLabel returns a label for a server whose weights are being replaced.
// It is new each time, so that two processes can tell whose load is under way.
func LoadingLabel() string { return loadingPrefix + "-" + strings.ToLower(rand.Text()[:6]) }

// IsLoading reports whether a server with this label holds nothing usable.
func IsLoading(label string) bool { return strings.HasPrefix(label, loadingPrefix) }

// Loader changes what the replicas hold. Each method takes a replica's index,
// and is never called for one replica twice at once.
type Loader interface {
	// Load makes a replica serve w, whatever state it is in.
	Load(ctx context.Context, replica int, w Weights, g Gate) error
	// Sleep frees a replica's GPU until the next Load.
	Sleep(ctx context.Context, replica int) error
}

// Gate lets a [Loader] wait for a replica's requests.
type Gate struct {
	pool    *Pool
	replica *replica
}

// Drain stops new requests until the load is over, and waits for those in flight.
// It takes back a [Gate.Freeze] after which the server was left as it was.
func (g Gate) Drain(ctx context.Context) error {
	g.pool.mu.Change(func() {
		g.replica.thaw()
		g.replica.blocked = true
	})
	_, err := g.DrainOlder(ctx)
	return err
}

// DrainOlder waits until every request in flight uses the weights that new
// requests get, and returns those. Requests keep flowing.
func (g Gate) DrainOlder(ctx context.Context) (Weights, error) {
	p, r := g.pool, g.replica
	p.mu.Lock()
	err := p.mu.Await(ctx, r.drained)
	w, followers := r.weights, p.followers
	p.mu.Unlock()
	if err == nil && followers != nil {
		err = followers(ctx, r.index)
	}
	return w, err
}

// drained reports whether every request in flight could be sent now, or may stay.
func (r *replica) drained() bool {
	if r.frozen {
		return true
	}
	for l := range r.inFlight {
		if r.blocked || l.version != r.weights.Version {
			return false
		}
	}
	return true
}

// Publish has every replica that is up load w, and returns when no new request
// can get older weights. A replica that is down is not waited for: it gets w
// before it comes back. Calls of Publish and [Pool.Suspend] must not overlap.
func (p *Pool) Publish(ctx context.Context, w Weights, loader Loader) error {
	p.mu.Change(func() {
		if p.suspended && !p.anyUp() {
			p.startOutageClock(p.replicas[0])
		}
		for _, r := range p.replicas {
			if p.loader == nil && Label(r.label) != "" {
				p.Log.Info(fmt.Sprintf("%s holds weights labelled %.100q, which are replaced now", r.URL(), r.label))
			}
		}
		p.current, p.loader, p.suspended = w, loader, false
	})
	g, loading := errgroup.WithContext(ctx)
	for _, r := range p.replicas {
		g.Go(func() error { return p.load(loading, r, w, loader) })
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return p.awaitAny(ctx)
}

// awaitAny returns once a replica is up, or with the error of an outage.
func (p *Pool) awaitAny(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.mu.Await(ctx, func() bool { return p.anyUp() || p.outage != nil }); err != nil {
		return err
	}
	return p.outage
}

// load marks down a replica for which loading fails in a way that may pass.
func (p *Pool) load(ctx context.Context, r *replica, w Weights, loader Loader) error {
	p.mu.Lock()
	life := r.life
	p.mu.Unlock()
	whileUp, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	if life.Err() != nil || r.admin.Acquire(whileUp, 1) != nil {
		return context.Cause(ctx)
	}
	defer r.admin.Release(1)
	_ = p.checkHeartbeat(whileUp, r, w) // if that is cancelled, so is the load
	began := time.Now()
	err := loader.Load(whileUp, r.index, w, Gate{p, r})
	if ctx.Err() != nil || err != nil && life.Err() == nil && fault.KindOf(err) != fault.Transient {
		p.mu.Change(func() { p.dropFrozen(r) })
		return cmp.Or(context.Cause(ctx), err)
	}
	p.mu.Change(func() {
		switch {
		case life.Err() != nil: // marked down meanwhile; it may even be back, with w
		case err != nil:
			p.markDown(r, err)
		default:
			r.carryOver(w)
			r.weights, r.blocked, r.observed = w, false, false
		}
	})
	p.restartIfHung(r, began, err)
	return nil
}

// Suspend drains the replicas and puts them to sleep until the next
// [Pool.Publish]. One that is down may still hold its GPU, so it is asked too,
// and it is an error if any stays awake.
func (p *Pool) Suspend(ctx context.Context, loader Loader) error {
	p.mu.Change(func() {
		p.suspended = true
		for _, r := range p.replicas {
			r.stopReconnecting()
		}
	})
	g, ctx := errgroup.WithContext(ctx)
	for _, r := range p.replicas {
		g.Go(func() error {
			if err := r.admin.Acquire(ctx, 1); err != nil {
				return context.Cause(ctx)
			}
			defer r.admin.Release(1)
			if err := (Gate{p, r}).Drain(ctx); err != nil {
				return err
			}
			began := time.Now()
			err := loader.Sleep(ctx, r.index)
			if p.restartIfHung(r, began, err) { // one that is gone holds no GPU
				err = loader.Sleep(ctx, r.index)
			}
			return err
		})
	}
	return g.Wait()
}

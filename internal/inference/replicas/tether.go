package replicas

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
)

// tether stands in for the label of a server that has none: weights that were
// loaded into a process are there for as long as a connection to it lasts.
type tether struct {
	sync.Mutex
	*client.Heartbeat
}

// blind reports whether r would show no sign of having lost w.
func (r *replica) blind(w Weights) bool { return w.Reloaded && r.route == absent && !r.everLabelled }

// tug takes a replica out if its process may have ended since the last tug.
// It does nothing unless the replica is blind to w. The caller holds no lock.
// The error is that of ctx.
func (p *Pool) tug(ctx context.Context, r *replica, w Weights) error {
	p.mu.Lock()
	blind := r.blind(w)
	p.mu.Unlock()
	if !blind {
		return nil
	}
	r.tether.Lock()
	defer r.tether.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !r.tether.Alive(p.life) { // a call that is cancelled would end the connection
		p.mu.Change(func() {
			r.changes++
			p.takeOut(r, fmt.Errorf("%s closed its connections, so it may have restarted", r.URL))
		})
	}
	return nil
}

// watchForRestarts keeps a blind replica's tether from idling.
func (p *Pool) watchForRestarts(r *replica) {
	defer r.tether.Close()
	p.every(time.Second, func() {
		p.mu.Lock()
		w := p.due(r)
		p.mu.Unlock()
		_ = p.tug(p.life, r, w)
	})
}

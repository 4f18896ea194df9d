package replicas

import (
	"context"
	"fmt"
	"time"
)

// unlabelled reports whether w is on r with no label, so that nothing would show its loss.
func (r *replica) unlabelled(w Weights) bool {
	return w.Reloaded && r.route == absent && !r.everLabelled
}

// checkHeartbeat marks a replica down if its process may have ended since the last check.
// It does nothing unless w is unlabelled there. The caller holds no lock.
// The error is that of ctx.
func (p *Pool) checkHeartbeat(ctx context.Context, r *replica, w Weights) error {
	p.mu.Lock()
	unlabelled := r.unlabelled(w)
	p.mu.Unlock()
	if !unlabelled {
		return nil
	}
	r.heartbeatLock.Lock()
	defer r.heartbeatLock.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !r.heartbeat.Alive(p.life) { // a call that is cancelled would end the connection
		p.mu.Change(func() {
			r.changes++
			p.markDown(r, fmt.Errorf("%s closed its connections, so it may have restarted", r.URL()))
		})
	}
	return nil
}

// watchForRestarts keeps an unlabelled replica's heartbeat from idling.
func (p *Pool) watchForRestarts(r *replica) {
	defer r.heartbeat.Close()
	p.every(time.Second, func() {
		p.mu.Lock()
		w := p.targetOf(r)
		p.mu.Unlock()
		_ = p.checkHeartbeat(p.life, r, w)
	})
}

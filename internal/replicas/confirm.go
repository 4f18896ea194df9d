package replicas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// ErrUnconfirmed is the error of [Seat.Confirm].
var ErrUnconfirmed = errors.New("a replica may have restarted with other weights while it served this group")

// Use is a spell in which a replica served from unnamed weights.
type Use struct {
	Replica int `json:"replica"`
	Spell   int `json:"spell"`
}

// Confirm checks that the replies given to a seat came from the versions that
// they carry. It costs one small call for full weights, and none otherwise.
func (s *Seat) Confirm(ctx context.Context) error {
	if len(s.unproven) == 0 {
		return nil
	}
	if leader := s.pool.leader; leader != nil {
		return leader(ctx, s.unproven)
	}
	return s.pool.Confirm(ctx, s.unproven)
}

// Confirm checks that each spell has lasted until now.
func (p *Pool) Confirm(ctx context.Context, uses []Use) error {
	for _, use := range uses {
		if use.Replica < 0 || use.Replica >= len(p.replicas) {
			return ErrUnconfirmed
		}
		if err := p.confirm(ctx, p.replicas[use.Replica], use.Spell); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pool) confirm(ctx context.Context, r *replica, spell int) error {
	p.mu.Lock()
	life, lasts := r.life, r.spell == spell
	p.mu.Unlock()
	// A replica that is out may hold its lock for long, and its spell is over.
	whileUp, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(life, cancel)()
	if !lasts || r.admin.Acquire(whileUp, 1) != nil {
		return cmp.Or(context.Cause(ctx), ErrUnconfirmed)
	}
	defer r.admin.Release(1)
	p.mu.Lock()
	w, loader, lasts := r.weights, p.loader, r.spell == spell
	p.mu.Unlock()
	if !lasts {
		return ErrUnconfirmed
	}
	ok, err := loader.Holds(whileUp, r.index, w)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && ok:
		return nil
	case err == nil:
		err = fmt.Errorf("%s no longer holds policy version %d", r.URL, w.Version)
	}
	p.mu.Change(func() { p.takeOut(r, err) })
	return ErrUnconfirmed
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
		p.mu.Change(func() { r.spell++ })
	}
}

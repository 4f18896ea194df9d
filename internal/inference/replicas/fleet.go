package replicas

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// In a fleet, one pool leads: it alone changes weights. The others follow its
// view of the replicas and tell it when their requests agree with that view.
type fleet struct {
	// In the leader:
	followers func(ctx context.Context, replica int) error
	view      View

	// In a follower:
	follows     bool
	until       time.Time // after which the view is too old to send by; zero for never
	firstChoice int       // breaks ties, so that followers do not all choose one replica
}

// View is the leader's state of the replicas. A later one has a higher Seq.
type View struct {
	Seq      int64         `json:"seq"`
	Salt     string        `json:"salt"`
	Replicas []ReplicaView `json:"replicas"`
}

// ReplicaView is one replica in a [View].
type ReplicaView struct {
	Up      bool    `json:"up"`
	Held    bool    `json:"held"`
	Frozen  bool    `json:"frozen,omitempty"`
	Epoch   int     `json:"epoch"`
	Weights Weights `json:"weights"`
}

// Lead makes each change of a replica's weights wait for drained, which returns
// once no follower has a request there that the present view does not allow.
func (p *Pool) Lead(drained func(ctx context.Context, replica int) error) {
	p.mu.Change(func() { p.followers = drained })
}

// View returns the leader's present view.
func (p *Pool) View() View {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.presentView()
}

func (p *Pool) presentView() View {
	now := make([]ReplicaView, len(p.replicas))
	for i, r := range p.replicas {
		now[i] = ReplicaView{Up: r.up, Held: r.blocked, Frozen: r.frozen, Epoch: r.epoch, Weights: r.weights}
	}
	if !slices.Equal(now, p.view.Replicas) {
		p.view = View{Seq: p.view.Seq + 1, Salt: p.salt, Replicas: now}
	}
	return p.view
}

// AwaitChange returns the first view after the one numbered seq, or the error
// of an outage.
func (p *Pool) AwaitChange(ctx context.Context, seq int64) (View, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.mu.Await(ctx, func() bool { return p.presentView().Seq > seq || p.outage != nil }); err != nil {
		return View{}, err
	}
	return p.view, p.outage
}

// Suspect has the leader probe a replica that a follower finds down.
func (p *Pool) Suspect(replica int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.replicas[replica]; r.up && p.life.Err() == nil {
		p.background.Go(func() { p.checkHealth(p.life, r) })
	}
}

// Follow makes a new pool a follower, which sends nothing before its first
// [Pool.ApplyView].
func (p *Pool) Follow() {
	p.mu.Change(func() {
		p.follows, p.firstChoice = true, rand.N(len(p.replicas))
		for _, r := range p.replicas {
			r.blocked = true
		}
	})
}

// ApplyView takes on the leader's view.
// Unless until is zero, nothing is sent after it without a newer
// ApplyView: by then the leader may have stopped waiting for us.
func (p *Pool) ApplyView(v View, until time.Time) {
	p.mu.Change(func() {
		p.view, p.salt, p.until = v, v.Salt, until
		for i, r := range p.replicas {
			seen, wasDown := v.Replicas[i], r.downInView
			// A probe that hangs must not hold up the leader's change of weights.
			if seen.Held || seen.Weights != r.weights {
				r.stopReconnecting()
			}
			p.followFreeze(r, seen)
			r.observed = r.observed && seen.Weights == r.weights
			r.weights, r.blocked, r.epoch, r.downInView = seen.Weights, seen.Held, seen.Epoch, !seen.Up
			if r.downInView {
				p.markDown(r, errors.New("the coordinator has taken it out"))
			} else if wasDown {
				p.markUp(r)
			}
		}
	})
}

func (p *Pool) viewExpired() bool { return !p.until.IsZero() && time.Now().After(p.until) }

// Report is a follower's state of the replicas, under the view numbered Seq.
type Report struct {
	Seq     int64  `json:"seq"`
	Drained []bool `json:"settled"`
	// Down marks those that the leader has up and this follower cannot use.
	Down []bool `json:"down"`
}

// Outage returns the error of a pool whose replicas have all been down for too long.
func (p *Pool) Outage() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage
}

// Report returns a follower's state.
func (p *Pool) Report() Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	report := Report{Seq: p.view.Seq}
	for _, r := range p.replicas {
		report.Drained = append(report.Drained, r.drained())
		report.Down = append(report.Down, !r.up && !r.downInView)
	}
	return report
}

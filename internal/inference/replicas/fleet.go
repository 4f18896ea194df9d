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
	follows   bool
	until     time.Time // after which the view is too old to send by; zero for never
	favourite int       // breaks ties, so that followers do not all choose one replica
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
	Epoch   int     `json:"epoch"`
	Weights Weights `json:"weights"`
}

// Lead makes each change of a replica's weights wait for settle, which returns
// once no follower has a request there that the present view does not allow.
func (p *Pool) Lead(settle func(ctx context.Context, replica int) error) {
	p.mu.Change(func() { p.followers = settle })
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
		now[i] = ReplicaView{Up: r.up, Held: r.held, Epoch: r.epoch, Weights: r.weights}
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
		p.background.Go(func() { p.works(p.life, r) })
	}
}

// Follow makes a new pool a follower, which sends nothing before its first
// [Pool.Mirror].
func (p *Pool) Follow() {
	p.mu.Change(func() {
		p.follows, p.favourite = true, rand.N(len(p.replicas))
		for _, r := range p.replicas {
			r.held = true
		}
	})
}

// Mirror takes on the leader's view.
// Unless until is zero, nothing is sent after it without a newer
// Mirror: by then the leader may have stopped waiting for us.
func (p *Pool) Mirror(v View, until time.Time) {
	p.mu.Change(func() {
		p.view, p.salt, p.until = v, v.Salt, until
		for i, r := range p.replicas {
			seen, wasBarred := v.Replicas[i], r.barred
			// A probe that hangs must not hold up the leader's change of weights.
			if r.stopReviving != nil && (seen.Held || seen.Weights != r.weights) {
				r.stopReviving()
			}
			r.sighted = r.sighted && seen.Weights == r.weights
			r.weights, r.held, r.epoch, r.barred = seen.Weights, seen.Held, seen.Epoch, !seen.Up
			if r.barred {
				p.takeOut(r, errors.New("the coordinator has taken it out"))
			} else if wasBarred {
				p.bringBack(r)
			}
		}
	})
}

func (p *Pool) cutOff() bool { return !p.until.IsZero() && time.Now().After(p.until) }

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
		report.Drained = append(report.Drained, r.settled())
		report.Down = append(report.Down, !r.up && !r.barred)
	}
	return report
}

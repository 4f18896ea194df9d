package replicas

import (
	"context"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/outage"
)

// Seat keeps a group's requests on one replica, where their shared prefix is
// cached, for as long as that replica is up. Its members may use it at once.
type Seat struct {
	pool    *Pool
	replica *replica
	members int
	// unproven has each spell of a replica in which it served this seat from
	// weights that a reply does not name; see [Seat.Confirm].
	unproven map[context.Context]*replica
}

// Seat places a group of members on the replica with the fewest unfinished
// trajectories. No replica is thus given a group while another has less to do.
func (p *Pool) Seat(members int) *Seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Seat{pool: p, members: members, replica: p.lightest()}
	s.replica.load += members
	return s
}

// lightest returns the least loaded replica, one that is up if there is any.
func (p *Pool) lightest() *replica {
	best := p.replicas[0]
	for _, r := range p.replicas[1:] {
		if r.up && !best.up || r.up == best.up && r.load < best.load {
			best = r
		}
	}
	return best
}

// Leave says that one member has finished.
func (s *Seat) Leave() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.members--
	s.replica.load--
}

// Sampled is a reply and where it came from.
type Sampled struct {
	client.Reply
	Version int64
	// Took is the time of the call, without waits for a slot or a replica.
	Took time.Duration
}

// Sample sends req, with the model's name and the cache salt filled in. If the
// replica turns out to be down, the same request goes to another, or waits for
// one. The error is an [*outage.Error] if none came back in time.
func (s *Seat) Sample(ctx context.Context, req client.Request) (Sampled, error) {
	p := s.pool
	for repeats := 0; ; repeats++ {
		t, err := s.enter(ctx)
		if err != nil {
			return Sampled{}, err
		}
		callCtx, cancel := context.WithCancel(ctx)
		unlink := context.AfterFunc(t.spell, cancel)
		reply, err := t.replica.Sample(callCtx, p.address(req, t.weights))
		unlink()
		cancel()
		p.leave(t, err == nil)
		switch {
		case err == nil:
			return Sampled{Reply: reply, Version: t.weights.Version, Took: time.Since(t.call.since)}, nil
		case ctx.Err() != nil:
			return Sampled{}, context.Cause(ctx)
		case repeats == outage.MostRepeats:
			return Sampled{}, err
		case t.spell.Err() != nil: // taken out under us
			continue
		}
		// A restart loses an adapter, so an unknown model is mendable once training has begun.
		mendable := client.KindOf(err) == client.Transient || client.KindOf(err) == client.Fatal && t.weights.Version > 0
		if !mendable || p.works(ctx, t.replica, t.spell) {
			return Sampled{}, err
		}
	}
}

// address names the weights in a request. The salt changes with their version,
// so no prefix is served from the cache of older ones.
func (p *Pool) address(req client.Request, w Weights) client.Request {
	req.Model, req.CacheSalt = w.Model, "v"+strconv.FormatInt(w.Version, 10)+"-"+p.salt
	return req
}

// ticket is the right to have one request in flight.
type ticket struct {
	replica *replica
	spell   context.Context
	weights Weights
	call    *call
}

func (s *Seat) enter(ctx context.Context) (ticket, error) {
	p := s.pool
	for {
		if err := p.slots.Acquire(ctx, 1); err != nil {
			return ticket{}, context.Cause(ctx)
		}
		p.mu.Lock()
		if s.settle() {
			r := s.replica
			t := ticket{replica: r, spell: r.life, weights: r.weights, call: r.begin()}
			if t.weights.Unnamed {
				if s.unproven == nil {
					s.unproven = map[context.Context]*replica{}
				}
				s.unproven[t.spell] = r
			}
			p.mu.Unlock()
			return t, nil
		}
		// Waiting with a slot would starve the replicas that can work.
		p.slots.Release(1)
		err := p.mu.Await(ctx, func() bool { return s.settle() || p.outage != nil })
		if err == nil {
			err = p.outage
		}
		p.mu.Unlock()
		if err != nil {
			return ticket{}, err
		}
	}
}

// settle moves the seat off a replica that is down, and reports whether its
// replica takes requests.
func (s *Seat) settle() bool {
	if !s.replica.up {
		s.replica.load -= s.members
		s.replica = s.pool.lightest()
		s.replica.load += s.members
	}
	return s.replica.up && !s.replica.held
}

func (r *replica) begin() *call {
	c := &call{since: time.Now(), version: r.weights.Version}
	if len(r.inFlight) == 0 {
		r.progress = c.since
	}
	r.inFlight[c] = struct{}{}
	return c
}

func (p *Pool) leave(t ticket, replied bool) {
	p.mu.Lock()
	r := t.replica
	delete(r.inFlight, t.call)
	if replied {
		r.progress = time.Now()
		r.replies++
	}
	// Only a change of weights waits for requests to end.
	if r.held && len(r.inFlight) == 0 || t.call.version != r.weights.Version {
		p.mu.Broadcast()
	}
	p.mu.Unlock()
	p.slots.Release(1)
}

package replicas

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Session keeps a group's requests on one replica, where their shared prefix is
// cached, for as long as that replica is up. Its members may use it at once.
type Session struct {
	pool    *Pool
	replica *replica
	members int
}

// NewSession places a group of members on the replica with the fewest unfinished
// trajectories. No replica is thus given a group while another has less to do.
func (p *Pool) NewSession(members int) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Session{pool: p, members: members, replica: p.lightest(nil)}
	s.replica.load += members
	return s
}

// lightest returns the least loaded replica of those in the best standing.
func (p *Pool) lightest(claim *Pin) *replica {
	best, now := p.replicas[p.favourite], time.Now()
	for i := range p.replicas {
		r := p.replicas[(p.favourite+i)%len(p.replicas)]
		if cmp.Or(best.standing(now, claim)-r.standing(now, claim), r.load-best.load) < 0 {
			best = r
		}
	}
	return best
}

func (r *replica) standing(now time.Time, claim *Pin) int {
	switch {
	case !r.serves(claim):
		return 0
	case now.Before(r.shunned):
		return 1
	}
	return 2
}

// MoveTo seats the group at the given replica, unless that is in poor standing.
func (s *Session) MoveTo(replica int) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if r, now := p.replicas[replica], time.Now(); r.standing(now, nil) >= s.replica.standing(now, nil) {
		s.move(r)
	}
}

func (s *Session) move(to *replica) {
	s.replica.load -= s.members
	s.replica = to
	s.replica.load += s.members
}

// Leave says that one member has finished.
func (s *Session) Leave() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.members--
	s.replica.load--
}

// Sampled is a reply and where it came from.
type Sampled struct {
	llm.Reply
	Version int64
	// Took is the time of the call, without waits for a slot or a replica.
	Took time.Duration
}

// Sample sends req, with the model's name and the cache salt filled in. If the
// replica turns out to be down, the same request goes to another, or waits for
// one; so it does if other weights wrote the reply. The error is an
// [*outage.Error] if none came back in time, and wraps [ErrOtherWeights] if
// all hold other weights for good.
func (s *Session) Sample(ctx context.Context, req llm.Request) (Sampled, error) {
	return s.SampleWithin(ctx, req, math.MaxInt64)
}

// ErrOutOfTime is the error of [Session.SampleWithin].
var ErrOutOfTime = errors.New("the call ran out of time")

// SampleWithin is [Session.Sample] with a limit on the call itself.
func (s *Session) SampleWithin(ctx context.Context, req llm.Request, limit time.Duration) (Sampled, error) {
	p := s.pool
	var failed []*replica // on this request, though they pass their probe
	claim, _ := ctx.Value(claimKey{}).(*Pin)
	p.Clock.Add(timeuse.Policy, 1)
	defer p.Clock.Add(timeuse.Policy, -1)
	for repeats := 0; ; repeats++ {
		t, err := s.enter(ctx, claim)
		if err != nil {
			return Sampled{}, err
		}
		callCtx, cancel := context.WithTimeout(ctx, limit)
		unlink := context.AfterFunc(t.life, cancel)
		reply, err := p.send(callCtx, t, req, false)
		unlink()
		expired := errors.Is(callCtx.Err(), context.DeadlineExceeded)
		cancel()
		p.leave(t, err == nil)
		switch {
		case err == nil:
			if failed != nil {
				p.shun(failed, t.replica)
			}
			return Sampled{Reply: reply, Version: t.weights.Version, Took: time.Since(t.call.since)}, nil
		case ctx.Err() != nil:
			return Sampled{}, context.Cause(ctx)
		case expired:
			return Sampled{}, ErrOutOfTime
		case repeats == outage.MostRepeats:
			return Sampled{}, err
		case t.life.Err() != nil: // taken out under us
			continue
		case claim != nil && p.lostClaim(ctx, t, err):
			continue
		case p.takeOutIfInDoubt(t, err):
			continue
		}
		// A restart loses an adapter, so an unknown model is mendable once training has begun.
		kind := fault.KindOf(err)
		if kind == fault.Isolated || kind == fault.Fatal && (claim != nil || t.weights.Version == 0) {
			return Sampled{}, err
		}
		if p.works(ctx, t.replica) && kind == fault.Transient {
			// One other replica tells whether the fault is this one's or the request's.
			if failed = append(failed, t.replica); len(failed) > 1 || !s.moveOn(failed, claim) {
				return Sampled{}, err
			}
		}
	}
}

// takeOutIfInDoubt takes a replica out, and reports so, if err shows that it
// may have other weights. A blind one would pass a probe after a restart too.
func (p *Pool) takeOutIfInDoubt(t ticket, err error) (out bool) {
	p.mu.Change(func() {
		out = isMismatch(err) || t.replica.blind(t.weights) && fault.KindOf(err) == fault.Transient
		if out && t.life.Err() == nil {
			p.takeOut(t.replica, err)
		}
	})
	return out
}

// ticket is the right to have one request in flight.
type ticket struct {
	replica *replica
	life    context.Context
	weights Weights
	salt    string
	changes int // the replica's, when the ticket was issued
	call    *call
}

// issue counts a request for w as in flight. The salt changes with the version
// and the epoch, so no prefix is served from the cache of other weights.
func (p *Pool) issue(r *replica, w Weights) ticket {
	c := &call{since: time.Now(), version: w.Version}
	if len(r.inFlight) == 0 {
		r.progress = c.since
	}
	r.inFlight[c] = struct{}{}
	salt := "v" + strconv.FormatInt(w.Version, 10) + "-" + p.salt + "-" + strconv.Itoa(r.epoch)
	return ticket{replica: r, life: r.life, weights: w, salt: salt, changes: r.changes, call: c}
}

func (s *Session) enter(ctx context.Context, claim *Pin) (ticket, error) {
	p := s.pool
	for {
		if err := p.slots.Acquire(ctx, 1); err != nil {
			return ticket{}, context.Cause(ctx)
		}
		p.mu.Lock()
		if s.settle(claim) {
			t := p.issue(s.replica, s.replica.weights)
			if claim != nil {
				t.weights, t.salt = claim.Weights, claim.Salt+"-"+t.salt
			}
			p.mu.Unlock()
			return t, nil
		}
		// Waiting with a slot would starve the replicas that can work.
		p.slots.Release(1)
		err := p.mu.Await(ctx, func() bool { return s.settle(claim) || p.hopeless(claim) != nil })
		if err == nil {
			err = p.hopeless(claim)
		}
		p.mu.Unlock()
		if err != nil {
			return ticket{}, err
		}
	}
}

// settle moves the seat off a replica that is down or has other weights, and
// reports whether its replica takes requests.
func (s *Session) settle(claim *Pin) bool {
	if !s.replica.serves(claim) {
		s.move(s.pool.lightest(claim))
	}
	return s.replica.serves(claim) && !s.replica.held && !s.pool.cutOff()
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

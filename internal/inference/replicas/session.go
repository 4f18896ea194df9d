package replicas

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Session keeps a group's requests on one replica, where their shared prefix is
// cached, for as long as that replica is up and, under an [Urgency], no other has
// far less to do. Its members may use it at once.
type Session struct {
	pool    *Pool
	replica *replica
	// members counts the unfinished, of size.
	members, size int
}

// NewSession places a group of members on the replica with the fewest unfinished
// trajectories. No replica is thus given a group while another has less to do.
func (p *Pool) NewSession(members int) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &Session{pool: p, members: members, size: members, replica: p.leastLoaded(nil)}
	s.replica.load += members
	return s
}

// leastLoaded returns the least loaded replica of those with the best rank.
func (p *Pool) leastLoaded(pin *Pin) *replica {
	best, now := p.replicas[p.firstChoice], time.Now()
	for i := range p.replicas {
		r := p.replicas[(p.firstChoice+i)%len(p.replicas)]
		if cmp.Or(best.rank(now, pin)-r.rank(now, pin), r.load-best.load) < 0 {
			best = r
		}
	}
	return best
}

// rank is 0 for a replica that cannot serve, 1 for one to avoid, and 2 for any other.
func (r *replica) rank(now time.Time, pin *Pin) int {
	switch {
	case !r.serves(pin):
		return 0
	case now.Before(r.avoidUntil):
		return 1
	}
	return 2
}

// MoveTo moves the session to the given replica, unless that is down or to be avoided.
func (s *Session) MoveTo(replica int) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	r, now := p.replicas[replica], time.Now()
	if r.rank(now, nil) >= s.replica.rank(now, nil) {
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
	// Version is that of the oldest weights that wrote any of it.
	Version int64
	// Took is the time of the call, without waits for a slot, a replica or a load.
	Took time.Duration
}

// ErrOutOfTime is the error of a call that outlasts its limit.
var ErrOutOfTime = errors.New("the call ran out of time")

// Sample sends req, with the model's name and the cache salt filled in. If the
// replica turns out to be down, the same request goes to another, or waits for
// one; so it does if other weights wrote the reply. The error is an
// [*outage.Error] if none came back in time, and wraps [ErrOtherWeights] if
// all hold other weights for good. limit bounds the call itself, without its waits.
func (s *Session) Sample(ctx context.Context, req llm.Request, limit time.Duration) (Sampled, error) {
	p := s.pool
	var failed []*replica // on this request, though they pass their probe
	pin, _ := ctx.Value(pinKey{}).(*Pin)
	p.Clock.Add(timeuse.Policy, 1)
	defer p.Clock.Add(timeuse.Policy, -1)
	for repeats := 0; ; repeats++ {
		l, err := s.acquire(ctx, pin)
		if err != nil {
			return Sampled{}, err
		}
		callCtx, cancel := p.within(ctx, l, limit)
		unlink := context.AfterFunc(l.life, cancel)
		reply, err := p.send(callCtx, l, req, false)
		unlink()
		expired := errors.Is(context.Cause(callCtx), ErrOutOfTime)
		cancel()
		p.release(l, err == nil, cacheOf(&req, &reply.Reply))
		switch {
		case err == nil:
			if failed != nil {
				p.avoid(failed, l.replica)
			}
			return reply, nil
		case ctx.Err() != nil:
			return Sampled{}, context.Cause(ctx)
		case expired:
			return Sampled{}, ErrOutOfTime
		case repeats == outage.MostRepeats:
			return Sampled{}, err
		case l.life.Err() != nil: // marked down under us
			continue
		case l.wasFrozen && fault.IsTransient(err): // its attempts may have timed out in the load
			continue
		case pin != nil && p.lostPin(ctx, l, err):
			continue
		case p.markDownIfInDoubt(l, err):
			continue
		}
		// A restart loses an adapter, so an unknown model can be loaded again once training has begun.
		kind := fault.KindOf(err)
		if kind == fault.Isolated || kind == fault.Fatal && (pin != nil || l.weights.Version == 0) {
			return Sampled{}, err
		}
		if p.checkHealth(ctx, l.replica) && kind == fault.Transient {
			// One other replica tells whether the fault is this one's or the request's.
			failed = append(failed, l.replica)
			if len(failed) > 1 || !s.failOver(failed, pin) {
				return Sampled{}, err
			}
		}
	}
}

// markDownIfInDoubt marks a replica down, and reports so, if err shows that it
// may have other weights. An unlabelled one would pass a probe after a restart too.
func (p *Pool) markDownIfInDoubt(l *lease, err error) (out bool) {
	p.mu.Change(func() {
		out = isMismatch(err) || l.replica.unlabelled(l.weights) && fault.IsTransient(err)
		if out && l.life.Err() == nil {
			p.markDown(l.replica, err)
		}
	})
	return out
}

// A lease is the right to have one request in flight.
type lease struct {
	replica *replica
	life    context.Context
	weights Weights
	salt    string
	changes int // the replica's, when the lease was issued
	// version is the replica's at that time, which a pin's weights may not have.
	version int64
	since   time.Time
	passage
}

// newLease counts a request for w as in flight. The salt changes with the version
// and the epoch, so no prefix is served from the cache of other weights.
func (p *Pool) newLease(r *replica, w Weights) *lease {
	salt := "v" + strconv.FormatInt(w.Version, 10) + "-" + p.salt + "-" + strconv.Itoa(r.epoch)
	l := &lease{replica: r, life: r.life, weights: w, salt: salt, changes: r.changes, version: w.Version, since: time.Now()}
	if len(r.inFlight) == 0 {
		r.progress = l.since
	}
	r.inFlight[l] = struct{}{}
	return l
}

// place moves the session off a replica that is down or has other weights, and
// reports whether its replica takes requests.
func (s *Session) place(pin *Pin) bool {
	if !s.replica.serves(pin) {
		s.move(s.pool.leastLoaded(pin))
	}
	return s.replica.serves(pin) && !s.replica.blocked && !s.pool.viewExpired()
}

func (p *Pool) release(l *lease, replied bool, cache Cache) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := l.replica
	delete(r.inFlight, l)
	if replied {
		r.progress = time.Now()
		r.replies++
		r.cache = r.cache.Plus(cache)
	}
	// Only a change of weights waits for requests to end.
	if r.blocked && len(r.inFlight) == 0 || l.version != r.weights.Version {
		p.mu.Broadcast()
	}
	p.take(-1)
	p.dispatch()
}

// avoidFor is how long a replica gets no new group after it failed a request
// that another then answered.
const avoidFor = time.Minute

// failOver moves the session to a replica that has not failed this request yet,
// and reports whether there is one.
func (s *Session) failOver(failed []*replica, pin *Pin) bool {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range append([]*replica{s.replica}, p.replicas...) {
		if r.serves(pin) && !slices.Contains(failed, r) {
			s.move(r)
			return true
		}
	}
	return false
}

func (p *Pool) avoid(failed []*replica, answered *replica) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range failed {
		if r == answered {
			continue
		}
		if time.Now().After(r.avoidUntil) {
			p.Log.Warn(fmt.Sprintf("the replica at %s failed a request that another answered; it gets no new group for %v", r.URL(), avoidFor))
		}
		r.avoidUntil = time.Now().Add(avoidFor)
	}
}

// Package replicas spreads policy calls over the servers of one model.
//
// Its invariants: no more than the allowed requests are in flight; a request
// goes only to a replica that is up and holds known weights; and a reply is
// returned only if known weights wrote it, and carries the oldest one's version.
package replicas

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Server is one replica.
type Server struct {
	*llm.Server
	// Down, if not nil, is why the replica is out from the start.
	Down error
	// Check, if not nil, must pass once before a replica that was Down is sent any request.
	Check func(context.Context) error
	// Restart is nil unless this process started the replica.
	Restart outage.Restart
}

// Options configure a [Pool].
type Options struct {
	// Weights are what the servers hold at the start.
	Weights Weights
	// LikeVLLM says that the servers list where each model was loaded from.
	LikeVLLM    bool
	Concurrency int
	// Hints go with every request.
	Hints llm.Hints
	// Probe is a small request that a working replica answers.
	Probe llm.Request
	// StallTimeout is how long a replica may finish nothing before it is
	// probed, and how long the probe may take.
	StallTimeout time.Duration
	// OutageTimeout is how long callers wait while every replica is down.
	OutageTimeout time.Duration
	Clock         *timeuse.Clock // may be nil
	Log           *slog.Logger
}

// Pool is the replicas of one model. It is safe for concurrent use.
type Pool struct {
	Options
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup
	probes     singleflight.Group // by replica

	mu notify.Mutex
	// salt keeps this process's cached prefixes apart from those of other
	// runs, whose weights may have the same version and name.
	salt      string
	replicas  []*replica
	current   Weights
	loader    Loader
	suspended bool
	outage    error       // set once all have been down for too long, or hold other weights
	allDown   *time.Timer // runs while all are down
	queue
	fleet
}

// A replica's fields from weights on are guarded by the pool's lock.
type replica struct {
	Server
	index int
	// admin is held across any change of the replica's weights, and guards Check.
	admin *semaphore.Weighted
	// heartbeat stands in for the label of a server that has none: weights that
	// were loaded into a process are there for as long as a connection to it lasts.
	heartbeat     *client.Heartbeat
	heartbeatLock sync.Mutex

	weights Weights
	up      bool
	blocked bool // takes no new request while its weights change
	// epoch changes whenever other weights may have filled the replica's cache.
	epoch   int
	life    context.Context // ends, and cancels the requests, when it is marked down
	end     context.CancelFunc
	lastErr error

	reconnecting bool
	// stopReconnecting ends the attempt at bringing it back that is under way.
	stopReconnecting context.CancelFunc
	downInView       bool // in a follower: the leader has marked it down

	load       int // unfinished trajectories of its sessions
	inFlight   map[*lease]struct{}
	progress   time.Time // of the last reply, or of the first request after idling
	replies    int64
	cache      Cache
	avoidUntil time.Time // until then it gets new groups only if no other can
	observation
	freeze
}

// New returns a pool of servers. It must be closed.
func New(servers []Server, o Options) *Pool {
	p := &Pool{Options: o, salt: rand.Text()[:12], current: o.Weights}
	p.life, p.end = context.WithCancel(context.Background())
	for i, s := range servers {
		r := &replica{
			Server: s, index: i, admin: semaphore.NewWeighted(1), weights: o.Weights, up: true,
			inFlight: map[*lease]struct{}{}, stopReconnecting: func() {},
		}
		r.life, r.end = context.WithCancel(p.life)
		r.observing, r.heartbeat = semaphore.NewWeighted(1), s.Heartbeat()
		p.replicas = append(p.replicas, r)
		p.background.Go(func() { p.watchForStalls(r) })
		p.background.Go(func() { p.watchForRestarts(r) })
	}
	p.mu.Change(func() {
		for _, r := range p.replicas {
			if r.Down != nil {
				p.markDown(r, r.Down)
			}
		}
	})
	p.background.Go(p.dispatchOnChange)
	return p
}

// Close stops the pool's probes.
func (p *Pool) Close() {
	p.mu.Change(func() {
		p.end()
		if p.allDown != nil {
			p.allDown.Stop()
		}
	})
	p.background.Wait()
}

// Status is a moment's view of a pool.
type Status struct {
	Up, Replicas, InFlight int
	// Unfinished counts the trajectories of the open sessions.
	Unfinished int `json:"Seated"`
	// Oldest is the age of the oldest request in flight.
	Oldest time.Duration
	// Replies counts the steps sampled so far.
	Replies int64
	// Cache counts the prompts of those steps, where the server reported its prefix cache.
	Cache Cache
}

// Status returns the pool's state.
func (p *Pool) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, now := Status{Replicas: len(p.replicas)}, time.Now()
	for _, r := range p.replicas {
		if r.up {
			s.Up++
		}
		s.Replies += r.replies
		s.Cache = s.Cache.Plus(r.cache)
		s.Unfinished += r.load
		s.InFlight += len(r.inFlight)
		for l := range r.inFlight {
			s.Oldest = max(s.Oldest, now.Sub(l.since))
		}
	}
	return s
}

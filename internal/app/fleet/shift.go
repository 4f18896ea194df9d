package fleet

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// shift is a worker's time under one coordinator process.
type shift struct {
	link    *link
	session string
	log     *slog.Logger

	parts  atomic.Pointer[wire.Engine] // nil until it is set up, after engine
	engine *rollout.Engine

	// sampling ends first, so that finished groups can still be sent.
	life, sampling    context.Context
	end, stopSampling context.CancelFunc
	running           sync.WaitGroup

	mu          sync.Mutex
	leases      map[string]*lease
	storeFailed time.Time // the last time that it did
	// stranded is since when the coordinator has had replicas and we have none.
	stranded time.Time
	fatal    error
}

// lease is a group that this worker holds. The shift's lock guards it.
type lease struct {
	cancel  context.CancelFunc
	started bool
	outcome *outcome
}

func beginShift(l *link, session string, concurrency int, log *slog.Logger) *shift {
	s := &shift{link: l, session: session, log: log, leases: map[string]*lease{}}
	s.life, s.end = context.WithCancel(context.Background())
	s.sampling, s.stopSampling = context.WithCancel(s.life)
	s.running.Go(func() {
		if err := s.setUp(s.sampling, concurrency); err != nil && s.sampling.Err() == nil {
			s.fail(err)
		}
	})
	return s
}

func (s *shift) setUp(ctx context.Context, concurrency int) error {
	var data []byte
	for n := 0; ; n++ {
		var err error
		if data, err = s.link.get(ctx, setupObject(s.session)); err == nil {
			break
		}
		if s.noteStoreFailure(); !outage.Pause(ctx, min(n, 3)) {
			return err
		}
	}
	r, err := wire.JoinEngine(ctx, data, concurrency, relayedTools{s.link, s.session}, s.log)
	if err != nil {
		return err
	}
	r.Replicas.Pool.Follow()
	s.engine = rollout.New(r.Options)
	s.parts.Store(r)
	s.log.Info(fmt.Sprintf("joined the fleet at %s: %s on %d replicas, up to %d requests in flight", s.link.where, r.Spec.Model.ID, len(r.Spec.PolicyURLs), r.Spec.Config.Policy.Concurrency))
	return nil
}

func (s *shift) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fatal == nil {
		s.fatal = err
	}
}

func (s *shift) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fatal
}

// describe fills in a beat.
func (s *shift) describe(b *beat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.Session, b.StoreFails = s.session, time.Since(s.storeFailed) < 2*time.Second
	r := s.parts.Load()
	if r == nil {
		return
	}
	report := r.Replicas.Pool.Report()
	b.Replicas, b.Policy, b.Waiting = &report, r.Replicas.Pool.Status(), r.Clock.Waiting()
	held, waiting := 0, 0
	for id, l := range s.leases {
		if l.outcome != nil {
			if b.Outcomes == nil {
				b.Outcomes = map[string]outcome{}
			}
			b.Outcomes[id] = *l.outcome
		} else if held++; !l.started {
			waiting++
		}
	}
	// Only as many groups as can start now: another worker may be idle.
	size, slots := r.Spec.Config.Rollout.GroupSize, r.Spec.Config.Policy.Concurrency
	room := max(slots+slots/8-b.Policy.Unfinished+size-1, 0) / size
	if b.Policy.Up > 0 {
		b.Capacity = held + max(room-waiting, 0)
	}
}

// obey starts the leases that are new and drops those that are no longer ours.
func (s *shift) obey(o orders, until time.Time) {
	r := s.parts.Load()
	if r == nil {
		return
	}
	r.Replicas.Pool.Mirror(o.View, until)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.giveBackIfStranded(r, o)
	for id, l := range s.leases {
		if !slices.ContainsFunc(o.Leases, func(g grant) bool { return g.Lease == id }) {
			l.cancel()
			delete(s.leases, id)
		}
	}
	for _, g := range o.Leases {
		if s.leases[g.Lease] == nil {
			ctx, cancel := context.WithCancel(s.life)
			l := &lease{cancel: cancel}
			s.leases[g.Lease] = l
			s.running.Go(func() { s.serve(ctx, g, l) })
		}
	}
}

// giveBackIfStranded lets other workers have the groups of one that cannot
// reach the replicas, and ends it if that lasts.
func (s *shift) giveBackIfStranded(r *wire.Engine, o orders) {
	switch {
	case r.Replicas.Pool.Status().Up > 0 || !slices.ContainsFunc(o.View.Replicas, func(v replicas.ReplicaView) bool { return v.Up }):
		s.stranded = time.Time{}
	case s.stranded.IsZero():
		s.stranded = time.Now()
	case time.Since(s.stranded) > o.Silence:
		s.fatal = cmp.Or(s.fatal, r.Replicas.Pool.Outage())
		for _, l := range s.leases {
			if l.outcome == nil {
				l.cancel()
				l.outcome = &outcome{Returned: "its worker cannot reach any replica"}
			}
		}
	}
}

func (s *shift) noteStoreFailure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storeFailed = time.Now()
}

// send stores a group. Only the coordinator can make a lost store anew.
func (s *shift) send(ctx context.Context, lease string, data []byte) error {
	return s.link.put(ctx, groupObject(lease), data, s.parts.Load().Spec.Config.Rollout.OutageTimeout, func(context.Context) { s.noteStoreFailure() })
}

// serve samples one lease's group and stores it.
func (s *shift) serve(ctx context.Context, g grant, l *lease) {
	sampling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.sampling, cancel)()

	var o outcome
	var t task.Task
	data, err := s.link.get(sampling, g.Task)
	if err == nil {
		err = json.Unmarshal(data, &t)
	}
	if err != nil {
		o.Returned = "fetching the task: " + err.Error()
	} else if data, err = s.sample(sampling, rollout.Job{Place: g.Place, Task: t, Replica: &g.Replica}, l); err == nil {
		if err = s.send(ctx, g.Lease, data); err != nil && ctx.Err() == nil {
			s.fail(err)
			return
		}
	} else if fault.IsIsolated(err) {
		o.Failed = err.Error()
	} else if sampling.Err() == nil {
		s.fail(err)
		return
	}
	if err == nil || sampling.Err() == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.outcome = cmp.Or(l.outcome, &o)
	}
}

// sample returns a job's group as a batch file.
func (s *shift) sample(ctx context.Context, job rollout.Job, l *lease) ([]byte, error) {
	var file bytes.Buffer
	finished := make(chan error, 1)
	if err := s.engine.Start(ctx, job, func(g trajectory.Group, err error) {
		var w *trainer_bridge.Writer
		if err == nil {
			w, err = trainer_bridge.NewWriter(&file, s.parts.Load().Spec.Metadata())
		}
		if err == nil {
			err = errors.Join(w.Write(g), w.Close())
		}
		finished <- err
	}); err != nil {
		return nil, err
	}
	s.mu.Lock()
	l.started = true
	s.mu.Unlock()
	err := <-finished
	return file.Bytes(), err
}

// windDown stops sampling, and gives finished groups a moment to be stored.
func (s *shift) windDown(grace time.Duration) {
	s.stopSampling()
	defer time.AfterFunc(grace, s.end).Stop()
	s.running.Wait()
}

func (s *shift) close() {
	s.end()
	s.running.Wait()
	if r := s.parts.Load(); r != nil {
		r.Close()
	}
}

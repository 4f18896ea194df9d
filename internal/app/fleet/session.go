package fleet

import (
	"cmp"
	"context"
	"encoding/json"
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
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/trajectory"
)

// session is a worker's time under one coordinator process.
type session struct {
	conn *connection
	id   string
	log  *slog.Logger

	ready atomic.Pointer[wire.Engine] // nil until it is set up

	// sampling ends first, so that finished groups can still be sent.
	life, sampling    context.Context
	end, stopSampling context.CancelFunc
	running           sync.WaitGroup
	// failed has the first error that the worker cannot go on after.
	failed context.Context
	fail   context.CancelCauseFunc

	mu          sync.Mutex
	leases      map[string]*lease
	storeFailed time.Time // the last time that it did
	// cutOff is since when the coordinator has had replicas and we have none.
	cutOff time.Time
}

// lease is a group that this worker holds. The session's lock guards it.
type lease struct {
	cancel  context.CancelFunc
	batch   atomic.Int64
	started bool
	outcome *outcome
}

func startSession(w *Worker, id string) *session {
	s := &session{conn: w.conn, id: id, log: w.Log, leases: map[string]*lease{}}
	s.failed, s.fail = context.WithCancelCause(context.Background())
	s.life, s.end = context.WithCancel(context.Background())
	s.sampling, s.stopSampling = context.WithCancel(s.life)
	s.running.Go(func() {
		if err := s.setUp(s.sampling, w); err != nil && s.sampling.Err() == nil {
			s.fail(err)
		}
	})
	return s
}

func (s *session) setUp(ctx context.Context, w *Worker) error {
	data, err := s.conn.get(ctx, setupObject(s.id))
	for n := 0; err != nil; n++ {
		s.noteStoreFailure()
		if !outage.Pause(ctx, min(n, 3)) {
			return err
		}
		data, err = s.conn.get(ctx, setupObject(s.id))
	}
	e, err := wire.JoinEngine(ctx, data, w.Concurrency, w.Hooks, relay{s, w.header.ID, &w.calls}, s.log)
	if err != nil {
		return err
	}
	e.Replicas.Pool.Follow()
	s.ready.Store(e)
	s.log.Info(fmt.Sprintf("joined the fleet at %s: %s on %d replicas, up to %d requests in flight", s.conn.where, e.Spec.Model.ID, len(e.Spec.PolicyURLs), e.Replicas.Pool.Concurrency))
	return nil
}

// describe fills in a heartbeat.
func (s *session) describe(b *heartbeat) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b.Session, b.StoreFails = s.id, time.Since(s.storeFailed) < 2*time.Second
	e := s.ready.Load()
	if e == nil {
		return
	}
	report := e.Replicas.Pool.Report()
	b.Replicas, b.Policy, b.Waiting = &report, e.Replicas.Pool.Status(), e.Clock.Waiting()
	held, waiting := 0, 0
	b.Outcomes = map[string]outcome{}
	for id, l := range s.leases {
		if l.outcome != nil {
			b.Outcomes[id] = *l.outcome
			continue
		}
		held++
		if !l.started {
			waiting++
		}
	}
	// Only as many groups as can start now: another worker may be idle.
	size, slots := e.Spec.Config.Rollout.GroupSize, e.Replicas.Pool.Concurrency
	room := max(slots+slots/8-b.Policy.Unfinished+size-1, 0) / size
	if b.Policy.Up > 0 {
		b.Capacity = held + max(room-waiting, 0)
	}
}

// apply starts the leases that are new and drops those that are no longer ours.
func (s *session) apply(o assignment, until time.Time) {
	e := s.ready.Load()
	if e == nil {
		return
	}
	e.Replicas.Pool.ApplyView(o.View, until)
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.returnLeasesIfCutOff(e, o)
	for id, l := range s.leases {
		if !slices.ContainsFunc(o.Leases, func(g grant) bool { return g.Lease == id }) {
			l.cancel()
			delete(s.leases, id)
		}
	}
	for _, g := range o.Leases {
		l, held := s.leases[g.Lease]
		if !held {
			l = new(lease)
		}
		l.batch.Store(g.Batch)
		if !held {
			ctx, cancel := context.WithCancel(s.life)
			s.leases[g.Lease], l.cancel = l, cancel
			s.running.Go(func() { s.serve(ctx, g, l) })
		}
	}
}

// returnLeasesIfCutOff lets other workers have the groups of one that cannot
// reach the replicas, and ends it if that lasts.
func (s *session) returnLeasesIfCutOff(e *wire.Engine, o assignment) {
	switch {
	case e.Replicas.Pool.Status().Up > 0 || !slices.ContainsFunc(o.View.Replicas, func(v replicas.ReplicaView) bool { return v.Up }):
		s.cutOff = time.Time{}
	case s.cutOff.IsZero():
		s.cutOff = time.Now()
	case time.Since(s.cutOff) > o.Silence:
		if err := e.Replicas.Pool.Outage(); err != nil {
			s.fail(err)
		}
		for _, l := range s.leases {
			if l.outcome == nil {
				l.cancel()
				l.outcome = &outcome{Returned: "its worker cannot reach any replica"}
			}
		}
	}
}

func (s *session) noteStoreFailure() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storeFailed = time.Now()
}

// store puts an object. Only the coordinator can make a lost store anew.
func (s *session) store(ctx context.Context, name string, data []byte) error {
	limit := s.ready.Load().Spec.Config.Rollout.OutageTimeout
	return s.conn.put(ctx, name, data, limit, func(context.Context) { s.noteStoreFailure() })
}

// serve plays a lease and records its outcome.
func (s *session) serve(ctx context.Context, g grant, l *lease) {
	sampling, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.sampling, cancel)()

	o, file, err := s.sample(sampling, g, l)
	if sampling.Err() != nil && file == nil {
		return
	}
	if file != nil {
		err = s.store(ctx, groupObject(g.Lease), file)
	}
	if err != nil {
		if ctx.Err() == nil {
			s.fail(err)
		}
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.outcome = cmp.Or(l.outcome, &o)
}

// sample returns a lease's group as a batch file, or the outcome that says why
// there is none. Its error ends the worker.
func (s *session) sample(ctx context.Context, g grant, l *lease) (o outcome, file []byte, _ error) {
	job := rollout.Job{Place: g.Place, Replica: &g.Replica}
	if g.Batch > 0 {
		job.Batch = &l.batch
	}
	data, err := s.conn.get(ctx, g.Task)
	if err == nil {
		err = json.Unmarshal(data, &job.Task)
	}
	if err != nil {
		return outcome{Returned: "fetching the task: " + err.Error()}, nil, nil //nolint:nilerr // the coordinator stores the task again, and the worker goes on
	}
	e, finished := s.ready.Load(), make(chan error, 1)
	err = e.Start(ctx, job, func(group trajectory.Group, err error) {
		if err == nil {
			file, err = runfolder.GroupFile(group, e.Spec.Metadata)
		}
		finished <- err
	})
	if err == nil {
		s.mu.Lock()
		l.started = true
		s.mu.Unlock()
		err = <-finished
	}
	switch {
	case fault.IsIsolated(err):
		return outcome{Failed: err.Error()}, nil, nil
	case err != nil:
		return o, nil, err
	}
	return o, file, nil
}

// drain stops sampling, and gives finished groups a moment to be stored.
func (s *session) drain(grace time.Duration) {
	s.stopSampling()
	defer time.AfterFunc(grace, s.end).Stop()
	s.running.Wait()
}

func (s *session) close() {
	s.end()
	s.running.Wait()
	if e := s.ready.Load(); e != nil {
		e.Close()
	}
}

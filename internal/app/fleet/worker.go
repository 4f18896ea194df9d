package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/app/telemetry"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/wire"
)

// pollEvery is how often a worker checks whether it has news for the coordinator.
const pollEvery = 10 * time.Millisecond

// Worker samples the groups that a fleet's coordinator leases to it.
type Worker struct {
	Address, Fleet string
	// Concurrency, unless 0, replaces the run's policy.concurrency.
	Concurrency int
	// Stay keeps the worker for further runs when one finishes.
	Stay bool
	// Hooks, if set, run here instead of on the coordinator.
	Hooks *wire.Hooks
	Log   *slog.Logger

	conn    *connection
	header  heartbeat // the fields that all heartbeats share
	every   time.Duration
	calls   openCalls
	session atomic.Pointer[session]
}

// Measure gives the worker's metrics, of which there are none between runs.
func (w *Worker) Measure(m telemetry.Scrape) {
	if s := w.session.Load(); s != nil && s.ready.Load() != nil {
		e := s.ready.Load()
		m.Sampling(e.Replicas.Pool.Status(), e.Clock.Total())
	}
}

// Run works until the run is finished or ctx ends, and neither is an error.
// It waits for a fleet that is not up yet, and for a coordinator that restarts.
func (w *Worker) Run(ctx context.Context) (err error) {
	w.conn, err = dial(ctx, w.Address, w.Fleet, true, w.Log)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer w.conn.nats.Close()
	w.Hooks, w.calls.open = cmp.Or(w.Hooks, new(wire.Hooks)), map[int64]bool{}
	host, _ := os.Hostname()
	w.header, w.every = heartbeat{buildInfo: buildInfo{release.Name, release.Commit(), fmt.Sprintf("%s-%d", host, os.Getpid())}, ID: rand.Text()}, time.Second
	pings := make(chan *nats.Msg, 1) // a full channel drops pings, as one stands for all
	for _, subject := range []string{pingSubject, pingSubject + "." + w.header.ID} {
		if _, err := w.conn.nats.ChanSubscribe(w.conn.subject(subject), pings); err != nil {
			return err
		}
	}
	err = w.work(ctx, pings)
	w.leave(err)
	return err
}

func (w *Worker) work(ctx context.Context, pings <-chan *nats.Msg) error {
	for answered := true; ctx.Err() == nil; {
		if s := w.session.Load(); s != nil && s.failed.Err() != nil {
			return context.Cause(s.failed)
		}
		if w.conn.nats.IsClosed() {
			return fmt.Errorf("the fleet at %s closed our connection: %w", w.conn.where, w.conn.nats.LastError())
		}
		w.header.Seq++
		b, sent := w.heartbeat(), time.Now()
		b.Calls = w.calls.state()
		var o assignment
		err := w.conn.ask(ctx, heartbeatSubject, 3*w.every, b, &o)
		switch {
		case o.Refused != "":
			return fault.Inputf("the coordinator refused us: %s", o.Refused)
		case err != nil:
			if answered && ctx.Err() == nil {
				w.Log.Info("waiting for a coordinator at " + w.conn.where)
			}
		case o.Finished && !w.Stay:
			w.Log.Info("the run is finished")
			return nil
		case o.Finished:
			w.endSession()
		default:
			w.apply(o, sent)
		}
		answered = err == nil
		w.awaitChange(ctx, b, pings)
	}
	return nil
}

func (w *Worker) heartbeat() heartbeat {
	b := w.header
	if s := w.session.Load(); s != nil {
		s.describe(&b)
	}
	return b
}

// awaitChange returns when a heartbeat is due, is asked for, or would tell the
// coordinator something that it may be waiting for.
func (w *Worker) awaitChange(ctx context.Context, sent heartbeat, pings <-chan *nats.Msg) {
	urgent := func(b heartbeat) []any {
		news := []any{b.Session, b.StoreFails, b.Capacity, b.Outcomes}
		if r := b.Replicas; r != nil {
			news = append(news, r.Seq, r.Drained, r.Down)
		}
		return news
	}
	due, look := time.After(w.every), time.NewTicker(pollEvery)
	defer look.Stop()
	for {
		select {
		case <-look.C:
			if !reflect.DeepEqual(urgent(w.heartbeat()), urgent(sent)) {
				return
			}
		case <-due:
			return
		case <-pings:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *Worker) apply(o assignment, asked time.Time) {
	w.every = min(time.Second, max(o.Silence/10, pollEvery))
	s := w.session.Load()
	if s == nil || s.id != o.Session {
		w.endSession()
		s = startSession(w, o.Session)
		w.session.Store(s)
	}
	var until time.Time
	if o.Fenced {
		// The coordinator heard us after we asked, so its patience ends later than this.
		until = asked.Add(o.Silence * 9 / 10)
	}
	s.apply(o, until)
}

func (w *Worker) endSession() {
	if s := w.session.Swap(nil); s != nil {
		s.close()
	}
}

// leave hands in what is finished and gives back the rest, so that nobody
// waits out our silence.
func (w *Worker) leave(cause error) {
	if s := w.session.Load(); s != nil {
		s.drain(3 * time.Second)
	}
	w.header.Seq++
	b := w.heartbeat()
	b.Leaving = true
	if cause != nil {
		b.Failure = cause.Error()
	}
	if b.Session != "" {
		_ = w.conn.ask(context.Background(), heartbeatSubject, time.Second, b, &assignment{}) // else it finds out by our silence
	}
	w.endSession()
}

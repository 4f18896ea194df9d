package fleet

import (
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
)

// lookEvery is how often a worker checks whether it has news for the coordinator.
const lookEvery = 10 * time.Millisecond

// Worker samples the groups that a fleet's coordinator leases to it.
type Worker struct {
	Address, Fleet string
	// Concurrency, unless 0, replaces the run's policy.concurrency.
	Concurrency int
	// Stay keeps the worker for further runs when one finishes.
	Stay bool
	Log  *slog.Logger

	link  *link
	hello beat // the fields that all beats share
	every time.Duration
	shift atomic.Pointer[shift]
}

// Reading returns the worker's metrics, of which there are none between runs.
func (w *Worker) Reading() telemetry.Reading {
	s := w.shift.Load()
	if s == nil || s.parts.Load() == nil {
		return telemetry.Reading{}
	}
	e := s.parts.Load()
	return telemetry.Reading{Policy: new(e.Replicas.Pool.Status()), Seconds: new(e.Clock.Total())}
}

// Run works until the run is finished or ctx ends, and neither is an error.
// It waits for a fleet that is not up yet, and for a coordinator that restarts.
func (w *Worker) Run(ctx context.Context) (err error) {
	if w.link, err = dial(ctx, w.Address, w.Fleet, true, w.Log); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer w.link.conn.Close()
	host, _ := os.Hostname()
	w.hello, w.every = beat{greeting: greeting{release.Name, release.Commit(), fmt.Sprintf("%s-%d", host, os.Getpid())}, ID: rand.Text()}, time.Second
	nudged := make(chan *nats.Msg, 1) // a full channel drops nudges, as one stands for all
	for _, subject := range []string{nudgeSubject, nudgeSubject + "." + w.hello.ID} {
		if _, err := w.link.conn.ChanSubscribe(w.link.subject(subject), nudged); err != nil {
			return err
		}
	}
	err = w.work(ctx, nudged)
	w.leave(err)
	return err
}

func (w *Worker) work(ctx context.Context, nudged <-chan *nats.Msg) error {
	for heard := true; ctx.Err() == nil; {
		if s := w.shift.Load(); s != nil && s.failure() != nil {
			return s.failure()
		}
		if w.link.conn.IsClosed() {
			return fmt.Errorf("the fleet at %s closed our connection: %w", w.link.where, w.link.conn.LastError())
		}
		w.hello.Seq++
		b, sent := w.beat(), time.Now()
		var o orders
		err := w.link.ask(ctx, beatSubject, 3*w.every, b, &o)
		switch {
		case o.Refused != "":
			return fault.Inputf("the coordinator refused us: %s", o.Refused)
		case err != nil:
			if heard && ctx.Err() == nil {
				w.Log.Info("waiting for a coordinator at " + w.link.where)
			}
		case o.Finished && !w.Stay:
			w.Log.Info("the run is finished")
			return nil
		case o.Finished:
			w.endShift()
		default:
			w.obey(o, sent)
		}
		heard = err == nil
		w.awaitNews(ctx, b, nudged)
	}
	return nil
}

func (w *Worker) beat() beat {
	b := w.hello
	if s := w.shift.Load(); s != nil {
		s.describe(&b)
	}
	return b
}

// awaitNews returns when a beat is due, is asked for, or would tell the
// coordinator something that it may be waiting for.
func (w *Worker) awaitNews(ctx context.Context, sent beat, nudged <-chan *nats.Msg) {
	urgent := func(b beat) []any {
		news := []any{b.Session, b.StoreFails, b.Capacity, b.Outcomes}
		if r := b.Replicas; r != nil {
			news = append(news, r.Seq, r.Drained, r.Down)
		}
		return news
	}
	due, look := time.After(w.every), time.NewTicker(lookEvery)
	defer look.Stop()
	for {
		select {
		case <-look.C:
			if !reflect.DeepEqual(urgent(w.beat()), urgent(sent)) {
				return
			}
		case <-due:
			return
		case <-nudged:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (w *Worker) obey(o orders, asked time.Time) {
	w.every = min(time.Second, max(o.Silence/10, lookEvery))
	s := w.shift.Load()
	if s == nil || s.session != o.Session {
		w.endShift()
		s = beginShift(w.link, o.Session, w.Concurrency, w.Log)
		w.shift.Store(s)
	}
	var until time.Time
	if o.Fenced {
		// The coordinator heard us after we asked, so its patience ends later than this.
		until = asked.Add(o.Silence * 9 / 10)
	}
	s.obey(o, until)
}

func (w *Worker) endShift() {
	if s := w.shift.Swap(nil); s != nil {
		s.close()
	}
}

// leave hands in what is finished and gives back the rest, so that nobody
// waits out our silence.
func (w *Worker) leave(cause error) {
	if s := w.shift.Load(); s != nil {
		s.windDown(3 * time.Second)
	}
	w.hello.Seq++
	b := w.beat()
	if b.Leaving = true; cause != nil {
		b.Failure = cause.Error()
	}
	if b.Session != "" {
		_ = w.link.ask(context.Background(), beatSubject, time.Second, b, &orders{}) // else it finds out by our silence
	}
	w.endShift()
}

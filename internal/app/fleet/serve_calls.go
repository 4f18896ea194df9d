package fleet

// The coordinator's end of the calls that calls.go describes.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/platform/fault"
)

// errDropped is for work under a lease that no longer stands, so it is not worth another try.
var errDropped = fault.Errorf(fault.Isolated, "the coordinator has dropped this trajectory")

// call is one that a worker may still need.
type call struct {
	end context.CancelFunc
	// reply is set when done is closed.
	done  chan struct{}
	reply []byte

	// instance is what a reset made. It is used under the lock.
	mu       sync.Mutex
	instance python.Instance
}

func (c *Coordinator) onCall(m *nats.Msg) {
	go func() {
		q, err := decode[request](m.Data)
		if err != nil || q.ID.Session != c.session {
			return // the worker's next heartbeat tells it to drop that group
		}
		k := c.join(q)
		if k == nil {
			_ = m.Respond(encode(failed(errDropped))) // a request whose reply is lost is repeated
			return
		}
		select {
		case <-k.done:
			_ = m.Respond(k.reply)
		case <-time.After(callWait):
			_ = m.Respond(encode(reply{Pending: true}))
		}
	}()
}

// join returns a request's call, which it begins if it is new, or nil if that is over.
func (c *Coordinator) join(q request) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.workers[q.ID.Worker]
	if w == nil || c.closed || w.last.Calls.isOver(q.ID.Number) {
		return nil
	}
	if w.calls[q.ID.Number] == nil {
		ctx, end := context.WithCancel(c.life)
		k := &call{end: end, done: make(chan struct{})}
		w.calls[q.ID.Number] = k
		c.background.Go(func() { c.keep(ctx, k, q) })
	}
	return w.calls[q.ID.Number]
}

// endCalls ends those of a worker's calls that are over. The caller holds the lock.
func (w *workerState) endCalls(isOver func(number int64) bool) {
	for number, k := range w.calls {
		if isOver(number) {
			k.end()
			delete(w.calls, number)
		}
	}
}

// keep makes a call, and clears away what it leaves when ctx ends.
func (c *Coordinator) keep(ctx context.Context, k *call, q request) {
	var objects []string
	if q.Stored {
		objects = append(objects, q.ID.object("request"))
	}
	result, err := c.perform(ctx, k, q)
	if err != nil {
		result = failed(err)
	}
	k.reply = encode(result)
	if !c.conn.fits(k.reply) {
		objects = append(objects, q.ID.object("reply"))
		err = c.store(ctx, q.ID.object("reply"), k.reply)
		k.reply = encode(reply{Stored: true})
	}
	switch {
	case ctx.Err() != nil:
	case fault.IsFatal(err): // the workers stay, for the run's resumption
		c.mu.Change(func() { c.abort(err) })
	default:
		close(k.done)
	}
	<-ctx.Done()
	_ = k.closeInstance() // its trajectory is given up already
	c.conn.remove(c.life, objects...)
}

func (c *Coordinator) perform(ctx context.Context, k *call, q request) (r reply, err error) {
	if q.Stored {
		q, err = fetch[request](ctx, c.conn, q.ID.object("request"))
		if err != nil {
			return r, err
		}
	}
	hooks := c.Spec.Hooks()
	switch {
	case q.Operation == searchCall && c.Web != nil:
		r.Links, err = c.Web.Search(ctx, string(q.Body))
	case q.Operation == openCall && c.Web != nil:
		r.Page, err = c.Web.Open(ctx, string(q.Body))
	case q.Operation == rewardCall && hooks.Function != nil:
		r.Reward, err = hooks.Function.Reward(ctx, python.Argument{TaskID: q.TaskID, Task: q.Task, Rest: q.Body})
	case q.Operation == resetCall && hooks.Class != nil:
		k.mu.Lock()
		defer k.mu.Unlock()
		k.instance, r.Outcome.Observation, err = hooks.Class.Reset(ctx, q.TaskID, q.Task)
	case q.Operation == stepCall:
		r.Outcome, err = c.resetOf(q).step(ctx, string(q.Body))
	case q.Operation == closeCall:
		err = c.resetOf(q).closeInstance()
	default:
		err = fmt.Errorf("this run makes no %.20q calls", q.Operation)
	}
	return r, err
}

// resetOf returns the call that holds a request's instance, or one that holds none.
func (c *Coordinator) resetOf(q request) *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.workers[q.ID.Worker]; w != nil && w.calls[q.Instance] != nil {
		return w.calls[q.Instance]
	}
	return new(call)
}

func (k *call) step(ctx context.Context, action string) (python.Outcome, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.instance == nil {
		return python.Outcome{}, errDropped
	}
	return k.instance.Step(ctx, action)
}

func (k *call) closeInstance() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	instance := k.instance
	if instance == nil {
		return nil
	}
	k.instance = nil
	return instance.Close()
}

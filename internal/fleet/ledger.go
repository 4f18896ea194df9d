package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/release"
	"github.com/memroll/memroll/internal/timeuse"
)

// ledger is who holds what. The coordinator's lock guards it.
type ledger struct {
	jobs    map[*job]struct{}
	queue   []*job // by place
	workers map[string]*member
	leased  int // counts the leases ever given

	aborted          error
	closed, finished bool
	suspected        []time.Time // when each replica was last probed on a worker's word

	// For the status.
	steps                       int64
	delivered, reassigned, lost int
	refused                     map[string]bool
	history                     []moment
}

func newLedger(replicas int) ledger {
	return ledger{jobs: map[*job]struct{}{}, workers: map[string]*member{}, suspected: make([]time.Time, replicas), refused: map[string]bool{}}
}

// member is a worker as the coordinator knows it.
type member struct {
	last      beat
	heard     time.Time
	leases    map[string]*job
	delivered int
}

func (c *Coordinator) enqueue(j *job) {
	at, _ := slices.BinarySearchFunc(c.queue, j, func(a, b *job) int { return a.Place - b.Place })
	c.queue = slices.Insert(c.queue, at, j)
	c.assign()
}

// assign leases queued jobs, earliest first, to the workers that hold fewest.
func (c *Coordinator) assign() {
	for len(c.queue) > 0 && !c.closed {
		var best *member
		for _, w := range c.workers {
			if len(w.leases) < w.last.Capacity && (best == nil || len(w.leases) < len(best.leases)) {
				best = w
			}
		}
		if best == nil {
			return
		}
		c.leased++
		best.leases[fmt.Sprintf("%s-%d", c.session, c.leased)] = c.queue[0]
		c.queue = slices.Delete(c.queue, 0, 1)
		c.nudge(best.last.ID)
	}
}

// dismiss forgets a worker and queues its groups again.
func (c *Coordinator) dismiss(w *member) {
	delete(c.workers, w.last.ID)
	for _, j := range w.leases {
		if !j.over && !c.closed {
			c.reassigned++
			c.enqueue(j)
		}
	}
}

func (c *Coordinator) onBeat(m *nats.Msg) {
	var hello greeting
	var b beat
	if json.Unmarshal(m.Data, &hello) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if hello.Release != release.Name {
		why := fmt.Sprintf("the worker %.80s is release %.40q and the coordinator is %q; use one release on all machines", hello.Name, hello.Release, release.Name)
		if !c.refused[why] && len(c.refused) < 1000 {
			c.refused[why] = true
			c.Log.Warn("refused a worker: " + why)
		}
		respond(m, refusal{why})
		return
	}
	if json.Unmarshal(m.Data, &b) != nil || !c.wellFormed(b) {
		respond(m, refusal{"the coordinator cannot read this worker's messages; use one build on all machines"})
		return
	}
	if b.Session != c.session { // all else that it says concerns another coordinator
		b = beat{greeting: b.greeting, ID: b.ID, Seq: b.Seq, Leaving: b.Leaving}
	}
	w, known := c.workers[b.ID]
	if known && b.Seq <= w.last.Seq {
		return
	}
	if !known {
		w = &member{last: b, leases: map[string]*job{}}
		if c.workers[b.ID] = w; !c.closed && !b.Leaving {
			c.Log.Info(fmt.Sprintf("the worker %s joined; there are %d", b.Name, len(c.workers)))
		}
	}
	c.hear(w, b)
	respond(m, c.ordersFor(w))
	c.mu.Broadcast()
}

func (c *Coordinator) wellFormed(b beat) bool {
	n, r := len(c.Servers), b.Replicas
	return word.MatchString(b.ID) && (b.Session != c.session || r == nil && b.Capacity == 0 || r != nil && len(r.Settled) == n && len(r.Down) == n && len(r.Load) == n)
}

// hear takes in a worker's state.
func (c *Coordinator) hear(w *member, b beat) {
	c.steps += max(b.Policy.Replies-w.last.Policy.Replies, 0)
	w.last, w.heard = b, time.Now()
	for lease, o := range b.Outcomes {
		// A lease that is not on the books has been collected, or given to another.
		if j, stands := w.leases[lease]; stands && !c.closed {
			if delete(w.leases, lease); o == (outcome{}) {
				w.delivered++
			}
			c.background.Go(func() { c.collect(lease, j, o) })
		}
	}
	if b.Leaving || c.closed {
		c.dismiss(w)
		c.noteDeparture(b)
		return
	}
	if b.NeedsSetup && c.storing.CompareAndSwap(false, true) {
		c.background.Go(func() {
			defer c.storing.Store(false)
			_ = c.store(c.life, setupObject(c.session), c.setup) // the worker asks again
		})
	}
	for i := range c.suspected {
		if b.Replicas != nil && b.Replicas.Down[i] && time.Since(c.suspected[i]) > time.Second {
			c.suspected[i] = time.Now()
			c.Policy.Suspect(i)
		}
	}
	c.assign()
}

// noteDeparture ends the run if its last worker left for a fault, such as an
// embedder that stayed down. A worker that was only stopped may be replaced.
func (c *Coordinator) noteDeparture(b beat) {
	switch {
	case c.closed:
	case b.Failure == "":
		c.Log.Info(fmt.Sprintf("the worker %s left; there are %d", b.Name, len(c.workers)))
	case len(c.workers) > 0:
		c.lost++
		c.Log.Warn(fmt.Sprintf("the worker %s gave up: %s", b.Name, b.Failure))
	default:
		c.abort(fmt.Errorf("the last worker, %s, gave up: %s", b.Name, b.Failure))
	}
}

func (c *Coordinator) ordersFor(w *member) orders {
	o := orders{
		Session: c.session, Finished: c.finished, View: c.Policy.View(), Elsewhere: make([]int, len(c.Servers)),
		Silence: c.Config.Fleet.Silence, Fenced: c.training,
	}
	for lease, j := range w.leases {
		if j.over {
			delete(w.leases, lease)
		} else if c.workers[w.last.ID] == w {
			o.Leases = append(o.Leases, grant{Lease: lease, Place: j.Place, Task: c.taskObject(j)})
		}
	}
	slices.SortFunc(o.Leases, func(a, b grant) int { return a.Place - b.Place })
	for _, other := range c.workers {
		if other != w && other.last.Replicas != nil {
			for i, load := range other.last.Replicas.Load {
				o.Elsewhere[i] += load
			}
		}
	}
	return o
}

// watchWorkers gives up on silent workers. Only time in which we could have
// heard them counts: not while we were cut off, or not running ourselves.
func (c *Coordinator) watchWorkers() {
	const every, reminder = 100 * time.Millisecond, time.Minute
	last, connected, staffed := time.Now(), time.Now(), time.Now()
	for tick := time.Tick(every); ; {
		select {
		case <-tick:
		case <-c.life.Done():
			return
		}
		c.mu.Change(func() {
			now := time.Now()
			deaf := max(now.Sub(last)-5*every, 0)
			if c.link.conn.IsConnected() {
				connected = now
			} else if deaf = now.Sub(last); now.Sub(connected) > c.Config.Rollout.OutageTimeout {
				c.abort(c.outage(errors.New("no connection")))
			}
			last = now
			c.expire(now, deaf)
			if len(c.workers) > 0 || len(c.queue) == 0 {
				staffed = now
			} else if now.Sub(staffed) > reminder {
				staffed = now
				c.Log.Warn("groups are waiting and the fleet has no worker; start one with: rollout worker --fleet " + c.joinFlags())
			}
			c.remember(now)
		})
	}
}

func (c *Coordinator) expire(now time.Time, deaf time.Duration) {
	var silent []*member
	var waiting timeuse.Waiting
	for id, w := range c.workers {
		if w.heard = w.heard.Add(deaf); now.Sub(w.heard) > c.Config.Fleet.Silence {
			// All go first, so that none is given another's groups.
			silent = append(silent, w)
			delete(c.workers, id)
			continue
		}
		for part, n := range w.last.Waiting {
			waiting[part] += n
		}
	}
	c.Clock.SetRemote(waiting)
	for _, w := range silent {
		c.lost++
		c.Log.Warn(fmt.Sprintf("the worker %s has been silent for %v; its %d groups go to others", w.last.Name, c.Config.Fleet.Silence, len(w.leases)))
		c.dismiss(w)
	}
}

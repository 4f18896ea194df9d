package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// mismatch says how a worker's build differs from ours, which is of commit, if it is known to.
func mismatch(g greeting, commit string) string {
	switch {
	case g.Release != release.Name:
		return fmt.Sprintf("the worker %.80s is release %.40q and the coordinator is %q; use one release on all machines", g.Name, g.Release, release.Name)
	case g.Commit != commit && g.Commit != "" && commit != "":
		return fmt.Sprintf("the worker %.80s is built from commit %.12s and the coordinator from %.12s; use one build on all machines", g.Name, g.Commit, commit)
	}
	return ""
}

func (c *Coordinator) onBeat(m *nats.Msg) {
	var hello greeting
	var b beat
	if json.Unmarshal(m.Data, &hello) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if why := mismatch(hello, release.Commit()); why != "" {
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
	if !known && b.Leaving { // it was dismissed or given up, and is counted already
		respond(m, orders{})
		return
	}
	if !known {
		w = &member{last: b, leases: map[string]*job{}}
		if c.workers[b.ID] = w; !c.closed {
			c.Log.Info(fmt.Sprintf("the worker %s joined; there are %d", b.Name, len(c.workers)))
		}
	}
	if w.blame >= mostBlame {
		why := fmt.Sprintf("the worker %s failed %d tasks that others then played; check its way to the servers", b.Name, w.blame)
		c.Log.Warn("dismissed a worker: " + why)
		c.lost++
		c.dismiss(w, false)
		respond(m, refusal{why})
	} else {
		c.hear(w, b)
		respond(m, c.ordersFor(w))
	}
	c.mu.Broadcast()
}

func (c *Coordinator) wellFormed(b beat) bool {
	n, r := len(c.Spec.PolicyURLs), b.Replicas
	return word.MatchString(b.ID) && (b.Session != c.session || r == nil && b.Capacity == 0 || r != nil && len(r.Drained) == n && len(r.Down) == n)
}

// hear takes in a worker's state.
func (c *Coordinator) hear(w *member, b beat) {
	c.steps += max(b.Policy.Replies-w.last.Policy.Replies, 0)
	w.last, w.heard = b, time.Now()
	for lease, o := range b.Outcomes {
		// A lease that is not on the books has been collected, or given to another.
		if j, stands := w.leases[lease]; stands && !c.closed {
			if delete(w.leases, lease); o.Failed != "" {
				c.fail(j, w, o.Failed)
				continue
			} else if o.Returned == "" {
				w.delivered++
			}
			j.inTransit = true
			c.inTransit++
			c.background.Go(func() { c.collect(lease, j, o) })
		}
	}
	if b.Leaving || c.closed {
		c.dismiss(w, false)
		c.noteDeparture(b)
		return
	}
	if b.StoreFails && c.storing.CompareAndSwap(false, true) {
		c.background.Go(c.mend)
	}
	for i := range c.suspected {
		if b.Replicas != nil && b.Replicas.Down[i] && time.Since(c.suspected[i]) > time.Second {
			c.suspected[i] = time.Now()
			c.Pool.Suspect(i)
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
	case len(c.workers) > 0 || b.Replicas == nil: // or it never worked
		c.lost++
		c.Log.Warn(fmt.Sprintf("the worker %s gave up: %s", b.Name, b.Failure))
	default:
		c.abort(fmt.Errorf("the last worker, %s, gave up: %s", b.Name, b.Failure))
	}
}

func (c *Coordinator) ordersFor(w *member) orders {
	o := orders{
		Session: c.session, Finished: c.finished, View: c.Pool.View(),
		Silence: c.config.Fleet.Silence, Fenced: c.Training,
	}
	for lease, j := range w.leases {
		if j.over {
			delete(w.leases, lease)
		} else if c.workers[w.last.ID] == w {
			o.Leases = append(o.Leases, grant{Lease: lease, Place: j.Place, Task: c.taskObject(j), Replica: j.replica})
		}
	}
	slices.SortFunc(o.Leases, func(a, b grant) int { return a.Place - b.Place })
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
			} else if deaf = now.Sub(last); now.Sub(connected) > c.config.Rollout.OutageTimeout {
				c.abort(&outage.Error{Service: "the fleet at " + c.link.where, Waited: c.config.Rollout.OutageTimeout, Last: errors.New("no connection")})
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
		if w.heard = w.heard.Add(deaf); now.Sub(w.heard) > c.config.Fleet.Silence {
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
		c.Log.Warn(fmt.Sprintf("the worker %s has been silent for %v; its %d groups go to others", w.last.Name, c.config.Fleet.Silence, len(w.leases)))
		c.dismiss(w, true)
	}
}

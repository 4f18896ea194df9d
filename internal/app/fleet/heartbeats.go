package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/platform/notify"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/release"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// mismatch says how a worker's build differs from ours, which is of commit, if it is known to.
func mismatch(g buildInfo, commit string) string {
	switch {
	case g.Release != release.Name:
		return fmt.Sprintf("the worker %.80s is release %.40q and the coordinator is %q; use one release on all machines", g.Name, g.Release, release.Name)
	case g.Commit != commit && g.Commit != "" && commit != "":
		return fmt.Sprintf("the worker %.80s is built from commit %.12s and the coordinator from %.12s; use one build on all machines", g.Name, g.Commit, commit)
	}
	return ""
}

func (c *Coordinator) onHeartbeat(m *nats.Msg) {
	var header buildInfo
	var b heartbeat
	if json.Unmarshal(m.Data, &header) != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if why := mismatch(header, release.Commit()); why != "" {
		if len(c.refused) < 1000 && !slices.Contains(c.refused, why) {
			c.refused = append(c.refused, why)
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
		b = heartbeat{buildInfo: b.buildInfo, ID: b.ID, Seq: b.Seq, Leaving: b.Leaving}
	}
	w, known := c.workers[b.ID]
	if known && b.Seq <= w.last.Seq {
		return
	}
	if !known && b.Leaving { // it was removed, and is counted already
		respond(m, assignment{})
		return
	}
	if !known {
		w = &workerState{last: b, leases: map[string]*job{}, calls: map[int64]*call{}}
		c.workers[b.ID] = w
		if !c.closed {
			c.Log.Info(fmt.Sprintf("the worker %s joined; there are %d", b.Name, len(c.workers)))
		}
	}
	if w.strikes >= maxStrikes {
		why := fmt.Sprintf("the worker %s failed %d tasks that others then played; check its way to the servers", b.Name, w.strikes)
		c.Log.Warn("dismissed a worker: " + why)
		c.lost++
		c.removeWorker(w, false)
		respond(m, refusal{why})
	} else {
		c.record(w, b)
		respond(m, c.assignmentFor(w))
	}
	c.mu.Broadcast()
}

func (c *Coordinator) wellFormed(b heartbeat) bool {
	n, r := len(c.Spec.PolicyURLs), b.Replicas
	switch {
	case !subjectToken.MatchString(b.ID):
		return false
	case b.Session != c.session:
		return true
	case r == nil:
		return b.Capacity == 0
	}
	return len(r.Drained) == n && len(r.Down) == n
}

// record takes in a worker's state.
func (c *Coordinator) record(w *workerState, b heartbeat) {
	c.steps += max(b.Policy.Replies-w.last.Policy.Replies, 0)
	c.cache = c.cache.Plus(b.Policy.Cache.Since(w.last.Policy.Cache))
	w.last, w.lastSeen = b, time.Now()
	w.endCalls(b.Calls.isOver)
	for lease, o := range b.Outcomes {
		// A lease that no longer stands has been collected, or given to another.
		j, stands := w.leases[lease]
		if !stands || c.closed {
			continue
		}
		delete(w.leases, lease)
		if o.Failed != "" {
			c.fail(j, w, o.Failed)
			continue
		}
		if o.Returned == "" {
			w.delivered++
		}
		j.inTransit = true
		c.inTransit++
		c.background.Go(func() { c.collect(lease, j, o) })
	}
	if b.Leaving || c.closed {
		c.removeWorker(w, false)
		c.reportLeaving(b)
		return
	}
	if b.StoreFails && c.restoring.CompareAndSwap(false, true) {
		c.background.Go(c.restoreStore)
	}
	for i := range c.suspected {
		if b.Replicas != nil && b.Replicas.Down[i] && time.Since(c.suspected[i]) > time.Second {
			c.suspected[i] = time.Now()
			c.Pool.Suspect(i)
		}
	}
	c.assign()
}

// reportLeaving ends the run if its last worker left for a fault, such as an
// embedder that stayed down. A worker that was only stopped may be replaced.
func (c *Coordinator) reportLeaving(b heartbeat) {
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

func (c *Coordinator) assignmentFor(w *workerState) assignment {
	o := assignment{
		Session: c.session, Finished: c.finished, View: c.Pool.View(),
		Silence: c.config.Fleet.Silence, Fenced: c.Training,
	}
	for lease, j := range w.leases {
		if j.over {
			delete(w.leases, lease)
		} else if c.workers[w.last.ID] == w {
			g := grant{Lease: lease, Place: j.Place, Task: c.taskObject(j), Replica: j.replica}
			if j.Batch != nil {
				g.Batch = j.Batch.Load()
			}
			o.Leases = append(o.Leases, g)
		}
	}
	slices.SortFunc(o.Leases, func(a, b grant) int { return a.Place - b.Place })
	return o
}

// watchWorkers gives up on silent workers. Only time in which we could have
// heard them counts: not while we were cut off, or not running ourselves.
func (c *Coordinator) watchWorkers() {
	const every, reminder = 100 * time.Millisecond, time.Minute
	last, connected, lastServed := time.Now(), time.Now(), time.Now()
	for range notify.Ticks(c.life, every) {
		c.mu.Change(func() {
			now := time.Now()
			paused := now.Sub(last)
			if c.conn.nats.IsConnected() {
				connected, paused = now, max(paused-5*every, 0)
			} else if limit := c.config.Rollout.OutageTimeout; now.Sub(connected) > limit {
				c.abort(&outage.Error{Service: "the fleet at " + c.conn.where, Waited: limit, Last: errors.New("no connection")})
			}
			last = now
			c.expire(now, paused)
			if len(c.workers) > 0 || len(c.queue) == 0 {
				lastServed = now
			} else if now.Sub(lastServed) > reminder {
				lastServed = now
				c.Log.Warn("groups are waiting and the fleet has no worker; start one with: rollout worker --fleet " + c.joinFlags())
			}
			c.recordCounts(now)
		})
	}
}

// expire removes the workers that have been silent for too long, not counting the time for which we were paused.
func (c *Coordinator) expire(now time.Time, paused time.Duration) {
	var silent []*workerState
	var waiting timeuse.Waiting
	for id, w := range c.workers {
		w.lastSeen = w.lastSeen.Add(paused)
		if now.Sub(w.lastSeen) > c.config.Fleet.Silence {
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
		c.removeWorker(w, true)
	}
}

package fleet

import (
	"fmt"
	"slices"
	"time"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

// leaseTable is who holds what. The coordinator's lock guards it.
type leaseTable struct {
	jobs      map[*job]struct{}
	queue     []*job // by place
	workers   map[string]*workerState
	leased    int // counts the leases ever given
	inTransit int

	aborted          error
	closed, finished bool
	suspected        []time.Time // when each replica was last probed on a worker's word

	// For the status.
	steps                       int64
	cache                       replicas.Cache
	delivered, reassigned, lost int
	refused                     []string
	history                     []counts
}

// workerState is a worker as the coordinator knows it.
type workerState struct {
	last      heartbeat
	lastSeen  time.Time
	leases    map[string]*job
	calls     map[int64]*call
	delivered int
	// strikes counts the tasks that it failed and another worker played.
	strikes int
}

func (c *Coordinator) enqueue(j *job) {
	at, _ := slices.BinarySearchFunc(c.queue, j, func(a, b *job) int { return a.Place - b.Place })
	c.queue = slices.Insert(c.queue, at, j)
	c.assign()
}

// assign leases queued jobs, earliest first, to the workers that hold fewest.
func (c *Coordinator) assign() {
	for i := 0; i < len(c.queue) && !c.closed && c.inTransit < maxInTransit; {
		j := c.queue[i]
		var best *workerState
		for _, w := range c.workers {
			if c.takes(w, j) && (best == nil || len(w.leases) < len(best.leases)) {
				best = w
			}
		}
		if best == nil && j.deaths >= suspectDeaths {
			return // so that some worker runs empty for it
		}
		if best == nil {
			i++
			continue
		}
		c.leased++
		j.replica = c.lightestReplica()
		best.leases[fmt.Sprintf("%s-%d", c.session, c.leased)] = j
		c.queue = slices.Delete(c.queue, i, i+1)
		c.ping(best.last.ID)
	}
}

// takes reports whether w may be leased j.
func (c *Coordinator) takes(w *workerState, j *job) bool {
	if len(w.leases) >= w.last.Capacity || w == j.failedOn && len(c.workers) > 1 {
		return false
	}
	for _, held := range w.leases {
		if max(held.deaths, j.deaths) >= suspectDeaths {
			return false
		}
	}
	return true
}

// lightestReplica is chosen here, as only the coordinator sees all leases at once.
func (c *Coordinator) lightestReplica() (best int) {
	view := c.Pool.View().Replicas
	groups := make([]int, len(view))
	for _, w := range c.workers {
		for _, j := range w.leases {
			groups[j.replica]++
		}
	}
	for i, r := range view {
		if r.Up && (!view[best].Up || groups[i] < groups[best]) {
			best = i
		}
	}
	return best
}

// removeWorker forgets a worker and queues its groups again.
func (c *Coordinator) removeWorker(w *workerState, died bool) {
	delete(c.workers, w.last.ID)
	w.endCalls(func(int64) bool { return true })
	for _, j := range w.leases {
		if died {
			j.deaths++
		}
		switch {
		case j.over || c.closed:
		case j.deaths >= maxDeaths:
			c.finish(j, trajectory.Group{}, fault.Errorf(fault.Isolated, "%d workers fell silent while they held it, the last with no other task", j.deaths))
		default:
			c.reassigned++
			c.enqueue(j)
		}
	}
}

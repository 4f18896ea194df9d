package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

const (
	// maxReturns bounds how often a group may be lost in transit.
	maxReturns = 20
	// A group under which so many workers fell silent may be what kills them. It
	// is then leased alone, and after maxDeaths its task is set aside.
	suspectDeaths, maxDeaths = 3, 5
	// maxStrikes is how many tasks a worker may fail that another then plays.
	maxStrikes = 3
	// maxInTransit groups may wait to be stored before no more are leased.
	maxInTransit = 16
	// transitGrace is how long a run that is ending waits for those.
	transitGrace = 3 * time.Second
)

// job is a group that the run is waiting for. At any time it is in the queue,
// under one lease, or in transit. The coordinator's lock guards it.
type job struct {
	rollout.Job
	done            func(trajectory.Group, error)
	unwatch         func() bool
	replica         int // chosen with its lease
	returns, deaths int
	// failedOn is the worker that could not play it; another is to have a try.
	failedOn        *workerState
	inTransit, over bool
}

func (c *Coordinator) taskObject(j *job) string { return fmt.Sprintf("task-%s-%d", c.session, j.Place) }

func (c *Coordinator) storeTask(ctx context.Context, j *job) error {
	data, err := json.Marshal(j.Task)
	if err != nil {
		return err
	}
	return c.store(ctx, c.taskObject(j), data)
}

// Start waits until a worker has room for a group and leases it to that worker.
// Unless Start fails, done is called once, as by [rollout.Engine.Start].
func (c *Coordinator) Start(ctx context.Context, next rollout.Job, done func(trajectory.Group, error)) error {
	j := &job{Job: next, done: done}
	if err := c.storeTask(ctx, j); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.aborted != nil {
		return c.aborted
	}
	c.jobs[j] = struct{}{}
	j.unwatch = context.AfterFunc(ctx, func() {
		grace, cancel := context.WithTimeout(context.Background(), transitGrace)
		defer cancel()
		c.mu.Change(func() {
			_ = c.mu.Await(grace, func() bool { return !j.inTransit })
			c.finish(j, trajectory.Group{}, context.Cause(ctx))
		})
	})
	c.enqueue(j)
	// From here on done reports any failure, the end of ctx too.
	_ = c.mu.Await(ctx, func() bool { return !slices.Contains(c.queue, j) })
	return nil
}

// finish accounts for a job, once. The caller holds the lock, and broadcasts.
func (c *Coordinator) finish(j *job, g trajectory.Group, err error) {
	if c.withdraw(j) {
		go j.done(g, err)
	}
}

// withdraw stops waiting for a job, and reports whether the run was still waiting.
func (c *Coordinator) withdraw(j *job) bool {
	if j.over {
		return false
	}
	j.over = true
	j.unwatch()
	delete(c.jobs, j)
	c.queue = slices.DeleteFunc(c.queue, func(queued *job) bool { return queued == j })
	return true
}

// abort fails every job, present and future.
func (c *Coordinator) abort(err error) {
	if c.aborted == nil {
		c.aborted = err
	}
	for j := range c.jobs {
		c.finish(j, trajectory.Group{}, err)
	}
}

// fail sets a task aside only once it is known not to be the worker's fault.
func (c *Coordinator) fail(j *job, w *workerState, why string) {
	if j.failedOn == nil && len(c.workers) > 1 && !j.over {
		j.failedOn = w
		c.reassigned++
		c.enqueue(j)
		return
	}
	c.finish(j, trajectory.Group{}, fault.Errorf(fault.Isolated, "on the worker %s: %s", w.last.Name, why))
}

// collect stores the group of a lease that stood until now, or hands it out again.
func (c *Coordinator) collect(lease string, j *job, o outcome) {
	c.collecting <- struct{}{}
	defer c.mu.Change(func() {
		<-c.collecting
		c.inTransit--
		c.assign()
	})
	if o.Returned != "" {
		c.retry(j, errors.New(o.Returned))
		return
	}
	g, err := c.fetchGroup(lease, j)
	if err != nil {
		c.retry(j, err)
		return
	}
	c.mu.Lock()
	first := c.withdraw(j)
	if first {
		c.delivered++
	}
	j.inTransit = false
	if j.failedOn != nil {
		j.failedOn.strikes++
	}
	c.mu.Unlock()
	if first {
		j.done(g, nil) // here, so that a slow disk slows the fleet
	}
	c.conn.remove(c.life, groupObject(lease), c.taskObject(j))
}

func (c *Coordinator) fetchGroup(lease string, j *job) (trajectory.Group, error) {
	data, err := c.conn.get(c.life, groupObject(lease))
	if err != nil {
		return trajectory.Group{}, fmt.Errorf("fetching the group: %w", err)
	}
	r, err := trainer_bridge.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return trajectory.Group{}, err
	}
	if r.Len() != 1 || r.Metadata() != c.Spec.Metadata {
		return trajectory.Group{}, errors.New("the worker's file is not one group of this run")
	}
	g, err := r.Group(0)
	if err == nil && (g.Place != j.Place || g.TaskID != j.Task.ID || len(g.Members) != c.config.Rollout.GroupSize) {
		err = fmt.Errorf("the worker sent %d members for place %d", len(g.Members), g.Place)
	}
	return g, err
}

// retry queues a job again whose task or group was lost.
func (c *Coordinator) retry(j *job, cause error) {
	err := c.storeTask(c.life, j)
	c.mu.Change(func() {
		j.inTransit = false
		j.returns++
		switch {
		case j.over:
		case err != nil:
			c.finish(j, trajectory.Group{}, err)
		case j.returns > maxReturns:
			c.finish(j, trajectory.Group{}, fmt.Errorf("the fleet cannot carry task %s: %w", j.Task.ID, cause))
		default:
			c.Log.Warn(fmt.Sprintf("handing out task %s again: %v", j.Task.ID, cause))
			c.reassigned++
			c.enqueue(j)
		}
	})
}

package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/engine"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// mostReturns bounds how often a group may go astray in transit. A worker's
// death does not count, as it says nothing about the group.
const mostReturns = 20

// job is a group that the run is waiting for. At any time it is in the queue,
// under one lease, or in transit. The coordinator's lock guards it.
type job struct {
	engine.Job
	done    func(trajectory.Group, error)
	unwatch func() bool
	returns int
	over    bool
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
// Unless Start fails, done is called once, as by [engine.Engine.Start].
func (c *Coordinator) Start(ctx context.Context, next engine.Job, done func(trajectory.Group, error)) error {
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
		c.mu.Change(func() { c.finish(j, trajectory.Group{}, context.Cause(ctx)) })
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

// withdraw takes a job off the books, and reports whether it was on them.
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

// collect deals with the outcome of a lease that stood until now.
func (c *Coordinator) collect(lease string, j *job, o outcome) {
	c.collecting <- struct{}{}
	defer func() { <-c.collecting }()
	var g trajectory.Group
	var err error
	switch {
	case o.Failed != "":
		err = &engine.TaskError{Err: errors.New(o.Failed)}
	case o.Returned != "":
		c.retry(j, errors.New(o.Returned))
		return
	default:
		if g, err = c.fetchGroup(lease, j); err != nil {
			c.retry(j, err)
			return
		}
	}
	c.mu.Lock()
	first := c.withdraw(j)
	if first && err == nil {
		c.delivered++
	}
	c.mu.Unlock()
	if first {
		j.done(g, err) // here, so that a slow disk slows the decoding
	}
	c.link.remove(c.life, groupObject(lease), c.taskObject(j))
}

func (c *Coordinator) fetchGroup(lease string, j *job) (trajectory.Group, error) {
	data, err := c.link.get(c.life, groupObject(lease))
	if err != nil {
		return trajectory.Group{}, fmt.Errorf("fetching the group: %w", err)
	}
	r, err := trainer_bridge.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return trajectory.Group{}, err
	}
	if r.Len() != 1 || r.Metadata() != c.Metadata() {
		return trajectory.Group{}, errors.New("the worker's file is not one group of this run")
	}
	g, err := r.Group(0)
	if err == nil && (g.Place != j.Place || g.TaskID != j.Task.ID || len(g.Members) != c.Config.Rollout.GroupSize) {
		err = fmt.Errorf("the worker sent %d members for place %d", len(g.Members), g.Place)
	}
	return g, err
}

// retry queues a job again whose task or group went astray.
func (c *Coordinator) retry(j *job, cause error) {
	err := c.storeTask(c.life, j)
	c.mu.Change(func() {
		switch j.returns++; {
		case j.over:
		case err != nil:
			c.finish(j, trajectory.Group{}, err)
		case j.returns > mostReturns:
			c.finish(j, trajectory.Group{}, fmt.Errorf("the fleet cannot carry task %s: %w", j.Task.ID, cause))
		default:
			c.Log.Warn(fmt.Sprintf("handing out task %s again: %v", j.Task.ID, cause))
			c.reassigned++
			c.enqueue(j)
		}
	})
}

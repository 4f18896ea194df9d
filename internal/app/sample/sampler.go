package sample

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/app/telemetry"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/rollout/runner"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// Sampler is a run folder joined to a source of groups: this process's engine,
// or a fleet. `rollout run` and `grpo train` both use it.
type Sampler struct {
	Folder *runfolder.Run

	engine        *wire.Engine
	log           *slog.Logger
	tasks         *tasklist.List
	fleet         *fleet.Coordinator // nil for none
	stopTelemetry func()
}

// CheckAddresses refuses, before any slow start-up, an address that may not be listened on.
func CheckAddresses(c *config.Config) error {
	_, err := telemetry.Resolve(c.Rollout.Metrics)
	return cmp.Or(fleet.Check(c.Fleet), err)
}

// Training is what a run has in addition if its weights change.
type Training struct {
	// Pinned has the further settings that it must keep.
	Pinned map[string]string
	Stages runfolder.Stages
	// Earlier are the tasks of the stages, where they are not the run's own.
	Earlier []*tasklist.List
}

// Open checks the first task against the engine, and only then creates or resumes
// the run folder. training is nil for a run whose weights never change.
func Open(ctx context.Context, e *wire.Engine, tasks *tasklist.List, dir string, training *Training, log *slog.Logger) (_ *Sampler, err error) {
	first, err := tasks.Task(0)
	if err != nil {
		return nil, err
	}
	if err := e.Spec.Announce(first, log); err != nil {
		return nil, err
	}
	m, err := describe(e, tasks, dir, training, log)
	if err != nil {
		return nil, err
	}
	folder, err := runfolder.Open(dir, m)
	if err != nil {
		return nil, err
	}
	s := &Sampler{Folder: folder, engine: e, log: log, tasks: tasks}
	defer func() {
		if err != nil {
			_ = s.Close(false) // err is the one to report
		}
	}()
	for _, note := range tasks.Notes() {
		log.Info(note)
	}
	if p := s.Folder.Progress(); p.Committed+p.Pending > 0 {
		log.Info(fmt.Sprintf("resuming %s: %d batches and %d further groups are done", dir, p.Batches, p.Pending))
	}
	if e.Spec.Config.Fleet.Address != "" {
		s.fleet, err = fleet.Coordinate(ctx, fleet.Options{
			Spec: e.Spec, Pool: e.Replicas.Pool, Web: e.Web, Clock: e.Clock, Log: log,
			Training: training != nil, Progress: s.Folder.Progress,
		})
		if err != nil {
			return nil, err
		}
	}
	s.stopTelemetry, err = telemetry.Serve(e.Spec.Config.Rollout.Metrics, s.measure, log)
	return s, err
}

// Close releases the folder. finished lets a fleet's workers go.
func (s *Sampler) Close(finished bool) error {
	if s.stopTelemetry != nil {
		s.stopTelemetry()
	}
	if s.fleet != nil {
		s.fleet.Close(finished)
	}
	return s.Folder.Close()
}

// RunnerOptions returns the options of a runner with no end, which records and
// logs where each batch's time went.
func (s *Sampler) RunnerOptions() runner.Options {
	c := &s.engine.Spec.Config
	var spent lap
	o := runner.Options{
		Source: s.engine, Folder: s.Folder, Task: s.tasks.Task,
		Groups: runner.Unlimited, Places: runner.Unlimited, Allowed: runner.Unlimited,
		MaxFailures: c.Rollout.MaxFailures,
		// Far enough that one slow group never idles the policy; groups that
		// wait for it are on disk.
		Ahead: 4096 + c.Rollout.GroupsPerBatch + 16*c.Concurrency()/c.Rollout.GroupSize,
		BeforeCommit: func(context.Context, int, []runfolder.PendingGroup) (map[string]any, error) {
			spent.next(s.engine.Clock, s.policyStatus().Cache)
			return spent.metrics(), nil
		},
		AfterCommit: func(m runfolder.Metrics) {
			if m.ClampedSteps > 0 {
				s.log.Warn(fmt.Sprintf("%d steps of batch %d had less than sampling.max_tokens left of the context", m.ClampedSteps, m.Batch))
			}
			if m.Overflowed > 0 {
				s.log.Info(fmt.Sprintf("%d of %d trajectories in batch %d ended early, as their own memory filled the context", m.Overflowed, m.Trajectories, m.Batch))
			}
			earned := fmt.Sprintf("reward %.3f", m.Reward)
			if m.Score != nil {
				earned += fmt.Sprintf(", score %.3f", *m.Score)
			}
			s.log.Info(fmt.Sprintf("batch %d: %s, %d of %d groups with no signal, %d steps, %d cut off, %v",
				m.Batch, earned, m.NoSignalGroups, m.Groups, m.Steps, m.CutCompletions, &spent))
		},
		Log: s.log,
	}
	if s.fleet != nil {
		o.Source = s.fleet
	}
	return o
}

func (s *Sampler) policyStatus() replicas.Status {
	if s.fleet != nil {
		return s.fleet.PolicyStatus()
	}
	return s.engine.Replicas.Pool.Status()
}

// Status returns the run's progress towards total groups.
func (s *Sampler) Status(total int) progress.Status {
	p, policy := s.Folder.Progress(), s.policyStatus()
	status := progress.Status{Done: p.Committed + p.Pending, Total: total, Steps: policy.Replies, Oldest: policy.Oldest}
	if status.Done > 0 {
		status.HasReward, status.Reward = true, p.RewardSum/float64(status.Done)
	}
	return status
}

func (s *Sampler) measure(m telemetry.Scrape) {
	m.Sampling(s.policyStatus(), s.engine.Clock.Total())
	p := s.Folder.Progress()
	m.Gauge("batches", "Batches in the run folder.", float64(p.Batches))
	m.Gauge("groups", "Groups in the run folder.", float64(p.Committed+p.Pending))
	m.Gauge("reward_sum", "Sum of those groups' mean rewards.", p.RewardSum)
	m.Gauge("tasks_set_aside", "Tasks that gave no group.", float64(p.Failed))
	m.Gauge("groups_replaced", "Groups with no signal that the refill replaced.", float64(p.NoSignal))
	if s.fleet != nil {
		s.fleet.Measure(m)
	}
}

// Summarize totals a finished run.
func (s *Sampler) Summarize(began time.Time) (Summary, error) {
	totals, err := s.Folder.Totals()
	return Summary{
		Metrics: totals, Batches: s.Folder.Progress().Batches, Model: s.engine.Spec.Model.ID, Embedder: s.engine.Spec.Embedder,
		Seconds: time.Since(began).Round(time.Millisecond).Seconds(),
	}, err
}

// Package sample is `rollout run`: it fills a run folder with groups from a
// policy that does not change.
package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/engine"
	"github.com/memroll/memroll/internal/progress"
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runner"
	"github.com/memroll/memroll/internal/tasklist"
)

// Summary is the content of summary.json: the totals over all batches.
type Summary struct {
	runfolder.Metrics
	Batches  int    `json:"batches"`
	Model    string `json:"model"`
	Embedder string `json:"embedder"`
	// Seconds is the time of the process that finished the run.
	Seconds float64 `json:"seconds"`
}

// Run samples into dir, going on from what it holds.
func Run(ctx context.Context, c config.Config, dir string, display *progress.Display) (_ Summary, err error) {
	began, log := time.Now(), display.Logger()
	tasks, err := tasklist.Open(c.Tasks, c.Seed)
	if err != nil {
		return Summary{}, err
	}
	defer tasks.Close()
	r, err := rig.Open(ctx, c, nil, log)
	if err != nil {
		return Summary{}, err
	}
	defer r.Close()
	folder, err := OpenFolder(r, tasks, dir, nil)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, folder.Close()) }()

	o := RunnerOptions(r, tasks, folder)
	if o.Groups = c.Rollout.Groups; o.Groups == 0 {
		o.Groups, o.Places = runner.Unlimited, tasks.Len()
	}
	o.AfterCommit = func(m runfolder.Metrics) { log.Info(Describe(m)) }
	run, err := runner.New(o)
	if err != nil {
		return Summary{}, err
	}
	stop := display.Follow("groups", func() progress.Status {
		return Status(r, folder, min(o.Groups, o.Places-folder.Progress().Failed))
	})
	err = run.Run(ctx)
	if stop(); err != nil {
		return Summary{}, err
	}
	s, err := Summarize(r, folder, began)
	if err != nil {
		return s, err
	}
	return s, folder.WriteSummary(s)
}

// OpenFolder checks the first task against the rig, and only then creates or
// resumes the run folder. pinned are further settings that a resume must keep.
func OpenFolder(r *rig.Rig, tasks *tasklist.List, dir string, pinned map[string]string) (*runfolder.Run, error) {
	first, err := tasks.Task(0)
	if err != nil {
		return nil, err
	}
	if err := r.Announce(first); err != nil {
		return nil, err
	}
	m, err := r.Manifest(tasks.Fingerprint())
	if err != nil {
		return nil, err
	}
	for name, value := range pinned {
		m.Pinned[name] = value
	}
	folder, err := runfolder.Open(dir, m)
	if err != nil {
		return nil, err
	}
	for _, note := range tasks.Notes() {
		r.Log.Info(note)
	}
	if p := folder.Progress(); p.Committed+p.Pending > 0 {
		r.Log.Info(fmt.Sprintf("resuming %s: %d batches and %d further groups are done", dir, p.Batches, p.Pending))
	}
	return folder, nil
}

// RunnerOptions returns the options of a runner with no end.
func RunnerOptions(r *rig.Rig, tasks *tasklist.List, folder *runfolder.Run) runner.Options {
	c := r.Config
	return runner.Options{
		Folder: folder, Source: engine.New(r.EngineOptions()), Task: tasks.Task,
		Groups: runner.Unlimited, Places: runner.Unlimited, Allowed: runner.Unlimited,
		GroupsPerBatch: c.Rollout.GroupsPerBatch, MaxFailures: c.Rollout.MaxFailures,
		// Far enough that one slow group never idles the policy; groups that
		// wait for it are on disk.
		Ahead: 4096 + c.Rollout.GroupsPerBatch + 16*c.Policy.Concurrency/c.Rollout.GroupSize,
		Log:   r.Log,
	}
}

// Status returns the run's progress towards total groups.
func Status(r *rig.Rig, folder *runfolder.Run, total int) progress.Status {
	p, policy := folder.Progress(), r.Policy.Status()
	s := progress.Status{Done: p.Committed + p.Pending, Total: total, Steps: policy.Replies, Oldest: policy.Oldest}
	if s.HasReward = s.Done > 0; s.HasReward {
		s.Reward = p.RewardSum / float64(s.Done)
	}
	return s
}

// Describe says in one line how a batch went.
func Describe(m runfolder.Metrics) string {
	return fmt.Sprintf("batch %d: reward %.3f, %d of %d groups with no signal, %d steps, %d cut off",
		m.Batch, m.Reward, m.NoSignalGroups, m.Groups, m.Steps, m.CutCompletions)
}

// Summarize totals a finished run. One with no group at all is a failure.
func Summarize(r *rig.Rig, folder *runfolder.Run, began time.Time) (Summary, error) {
	totals, err := folder.Totals()
	if err == nil && totals.Groups == 0 {
		err = fmt.Errorf("no task gave a group; %s in %s has the reasons", runfolder.AsideFile, folder.Dir())
	}
	return Summary{
		Metrics: totals, Batches: folder.Progress().Batches, Model: r.Model.ID, Embedder: r.EmbedderName,
		Seconds: time.Since(began).Round(time.Millisecond).Seconds(),
	}, err
}

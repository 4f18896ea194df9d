// Package sample is `rollout run`: it fills a run folder with groups from a
// policy that does not change.
package sample

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/rollout/runner"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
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
	if err := CheckAddresses(&c); err != nil {
		return Summary{}, err
	}
	hooks, err := wire.OpenHooks(ctx, &c, log)
	if err != nil {
		return Summary{}, err
	}
	defer hooks.Close()
	if err := hooks.CheckResume(dir); err != nil {
		return Summary{}, err
	}
	tasks, err := wire.OpenTasks(&c, c.Tasks)
	if err != nil {
		return Summary{}, err
	}
	defer tasks.Close()
	if err := c.Reward.Phase.Check(tasks.Environments()...); err != nil {
		return Summary{}, err
	}
	if len(c.Train.Stages) > 0 {
		log.Info("train.stages acts only in training, so this samples the run's own tasks, which are the last stage")
	}
	if err := runfolder.CheckFree(dir); err != nil {
		return Summary{}, err
	}
	ctx, servers, err := wire.Launch(ctx, &c, wire.LaunchOptions{Job: wire.PolicyJob(&c), Dir: dir}, log)
	if err != nil {
		return Summary{}, err
	}
	defer servers.Close(&err)
	engine, err := wire.OpenEngine(ctx, c, hooks, false, log)
	if err != nil {
		return Summary{}, err
	}
	defer engine.Close()
	s, err := Open(ctx, engine, tasks, dir, nil, log)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, s.Close(err == nil)) }()

	o := s.RunnerOptions()
	if c.Rollout.Groups > 0 {
		o.Groups = c.Rollout.Groups
	} else {
		o.Places = tasks.Len()
	}
	run := runner.New(o)
	stop := display.Follow("groups", func() progress.Status {
		return s.Status(min(o.Groups, o.Places-s.Folder.Progress().Failed))
	})
	err = run.Run(ctx)
	stop()
	if err != nil {
		return Summary{}, err
	}
	summary, err := s.Summarize(began)
	if err != nil {
		return summary, err
	}
	return summary, s.Folder.WriteSummary(summary)
}

// Text describes the run in dir to a person.
func (s Summary) Text(dir string) string {
	over := fmt.Sprintf(" over %d questions", s.Questions)
	if s.Questions == 0 && s.Groups > 0 { // the environment gave the rewards
		over = ""
	}
	if s.Score != nil {
		over = fmt.Sprintf(" and score %.4f%s", *s.Score, over)
	}
	return fmt.Sprintf("%s: %d groups (%d trajectories, %d steps) in %d batches\n"+
		"mean reward %.4f%s; %d groups with no signal; %d tasks set aside",
		dir, s.Groups, s.Trajectories, s.Steps, s.Batches, s.Reward, over, s.NoSignalGroups, s.SetAsideFailed)
}

package audit

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// group replaces the members' rewards and advantages.
func (r rescorer) group(ctx context.Context, item runfolder.Item) (Comparison, error) {
	g, t := item.Group, item.Task
	old := trajectory.Group{Members: slices.Clone(g.Members)}
	encoded := hooks.NewTask(t)
	work, ctx := errgroup.WithContext(ctx)
	for i := range g.Members {
		work.Go(func() error {
			a := hooks.Attempt{Trajectory: &g.Members[i], Origin: &hooks.Origin{GroupID: g.ID, Place: g.Place, Member: i}}
			if err := r.member(ctx, t, encoded, a); err != nil {
				return fmt.Errorf("task %s, member %d: %w", t.ID, i, err)
			}
			return nil
		})
	}
	if err := work.Wait(); err != nil {
		return Comparison{}, err
	}
	if err := r.readyForCredit(t, g); err != nil {
		return Comparison{}, err
	}
	if err := r.rules.Finish(t, g); err != nil {
		return Comparison{}, err
	}
	return compare(old, g), nil
}

func (r rescorer) member(ctx context.Context, t task.Task, encoded *hooks.Task, a hooks.Attempt) error {
	if a.Details == nil && r.rules.NeedDetails() {
		run, err := r.run()
		if err == nil {
			err = rebuildDetails(run, t, a.Trajectory)
		}
		if err != nil {
			return err
		}
	}
	// What an environment paid stands, whatever the metric.
	if task.BuiltIn(t.Env) && !r.keepsScores(r.rules.Metric) {
		if err := (reward.Scorer{Metric: r.rules.Metric, Judge: r.Judge}).Grade(ctx, t, a.Trajectory); err != nil {
			return err
		}
	}
	if r.namesFunction() && a.Details != nil {
		a.Details.Function = nil
	}
	if r.hooks.Function == nil {
		return nil
	}
	for n := 1; ; n++ {
		err := encoded.Reward(ctx, r.hooks.Function, r.rules, a)
		if !fault.IsTransient(err) || ctx.Err() != nil || n >= r.Config.Rollout.MemberAttempts {
			return err
		}
	}
}

// readyForCredit completes rebuilt details, as a credit other than the default may read all of them.
func (r rescorer) readyForCredit(t task.Task, g trajectory.Group) error {
	if r.rules.Credit.Label() == "" || !task.BuiltIn(t.Env) {
		return nil
	}
	first := g.Members[0].Details
	if first.Scores == nil {
		return fault.Inputf("reward.credit needs the judge's verdict on each question, which was not stored; give --judge URL")
	}
	if first.Chunks != nil || t.Env != task.Documents {
		return nil
	}
	run, err := r.run()
	if err != nil {
		return err
	}
	chunks, err := run.Coverage(t)
	if err != nil {
		return fault.Inputf("reward.credit needs the chunks of task %s, and %w", t.ID, err)
	}
	for _, m := range g.Members {
		m.Details.Chunks = chunks
	}
	return nil
}

func compare(old, g trajectory.Group) Comparison {
	c := Comparison{
		Groups: 1, Trajectories: len(g.Members), OldReward: old.MeanReward(), NewReward: g.MeanReward(),
		OldNoSignal: oneIf(!old.HasSignal()), NewNoSignal: oneIf(!g.HasSignal()),
	}
	for i, m := range g.Members {
		was, changed := old.Members[i], false
		for step := range m.Steps {
			changed = changed || !near(m.StepAdvantage(step), was.StepAdvantage(step))
		}
		c.ChangedRewards += oneIf(!near(m.Reward, was.Reward))
		c.ChangedAdvantages += oneIf(changed)
	}
	return c
}

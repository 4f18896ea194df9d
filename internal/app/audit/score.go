package audit

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// Scoring names a metric, a baseline and the rules.
type Scoring struct {
	Metric    reward.Metric   `json:"metric"`
	Advantage reward.Baseline `json:"advantage"`
	// Versions are those of the rules that gave the rewards, ascending.
	Versions []int `json:"scoring_versions"`
}

// Comparison sets the new scores of some groups against the old.
type Comparison struct {
	// Batch is 0 in a total.
	Batch        int     `json:"batch,omitempty"`
	Groups       int     `json:"groups"`
	Trajectories int     `json:"trajectories"`
	OldReward    float64 `json:"old_reward"`
	NewReward    float64 `json:"new_reward"`
	// The rest count groups with no signal, and trajectories that changed.
	OldNoSignal       int `json:"old_no_signal_groups"`
	NewNoSignal       int `json:"new_no_signal_groups"`
	ChangedRewards    int `json:"changed_rewards"`
	ChangedAdvantages int `json:"changed_advantages"`

	labelled bool // some task has withdrawn values
}

func (c *Comparison) add(more Comparison) {
	a, b := float64(c.Groups), float64(more.Groups)
	c.OldReward = (a*c.OldReward + b*more.OldReward) / (a + b)
	c.NewReward = (a*c.NewReward + b*more.NewReward) / (a + b)
	c.Groups += more.Groups
	c.Trajectories += more.Trajectories
	c.OldNoSignal += more.OldNoSignal
	c.NewNoSignal += more.NewNoSignal
	c.ChangedRewards += more.ChangedRewards
	c.ChangedAdvantages += more.ChangedAdvantages
	c.labelled = c.labelled || more.labelled
}

// Scores is what [Score] found.
type Scores struct {
	Old Scoring `json:"old"`
	New Scoring `json:"new"`
	Comparison
	Batches []Comparison `json:"batches"`
	// Pending counts the groups that are in no batch yet, and so were left out.
	Pending int    `json:"pending"`
	Out     string `json:"out,omitempty"`
}

// groupsAtOnce keeps a judge or a function busy, and bounds the groups in memory.
const groupsAtOnce = 16

// Score scores the groups in dir's batches again, against the tasks stored
// with them. It runs no hook but one that o names. o.Out appears whole or not at all.
func Score(ctx context.Context, dir string, o ScoreOptions) (Scores, error) {
	f, batches, pending, err := open(dir)
	if err != nil {
		return Scores{}, err
	}
	if o.Metric == reward.MetricJudge && o.Judge == nil {
		return Scores{}, fault.Inputf("the metric judge needs a judge; give its server with --judge URL")
	}
	rules, err := f.RewardSettings()
	if err != nil {
		return Scores{}, err
	}
	old := Scoring{rules.Metric, rules.Advantage, versions(f.Scoring())}
	rules, err = o.over(rules)
	if err != nil {
		return Scores{}, err
	}
	if name := f.Metadata().Answerer; name != "" && rules.Phase != reward.PhaseRead {
		return Scores{}, fault.Inputf("%s wrote the answering steps, which can never be trained on; leave reward.phase at read", name)
	}
	s := Scores{Old: old, New: Scoring{rules.Metric, rules.Advantage, []int{reward.Version}}, Pending: pending, Out: o.Out}
	if o.keepsScores(s.New.Metric) {
		s.New.Versions = old.Versions
	} else if old.Versions[0] != reward.Version {
		slog.Info(fmt.Sprintf("%s has rewards by version %d of the scoring rules, and the new ones are by version %d", dir, old.Versions[0], reward.Version))
	}
	if err := checkKeptFunction(f, s, o); err != nil {
		return Scores{}, err
	}
	o.Config = cmp.Or(o.Config, new(config.Default()))
	r := rescorer{folder: f, ScoreOptions: o, rules: rules}
	r.run = sync.OnceValues(func() (*trace.Run, error) { return trace.OpenRun(ctx, dir, o.Tokenizer) })
	r.hooks, err = wire.OpenHooks(ctx, o.Config, slog.Default())
	if err != nil {
		return Scores{}, err
	}
	defer r.hooks.Close()
	r.hooks.FailFast()
	if o.Out != "" {
		r.out, err = r.startCopy()
		if err != nil {
			return Scores{}, err
		}
		defer r.out.abandon()
	}
	for n := 1; n <= batches; n++ {
		c, err := r.batch(ctx, n)
		if err != nil {
			return Scores{}, err
		}
		s.add(c)
		s.Batches = append(s.Batches, c)
	}
	if rules.Terms.Has(reward.TermWithdrawn) && !s.labelled {
		return Scores{}, fault.Inputf("%s: %w", dir, reward.ErrNoWithdrawn)
	}
	if r.out != nil {
		return s, r.out.publish()
	}
	return s, nil
}

func versions(s runfolder.Scoring) (all []int) {
	for _, p := range s {
		all = append(all, p.Version)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

type rescorer struct {
	ScoreOptions
	folder *runfolder.Folder
	rules  reward.Settings
	hooks  *wire.Hooks
	// run is opened only if details must be rebuilt, as that loads a tokenizer.
	run func() (*trace.Run, error)
	out *folderCopy
}

func (r rescorer) batch(ctx context.Context, n int) (Comparison, error) {
	work, workCtx := errgroup.WithContext(ctx)
	work.SetLimit(groupsAtOnce)
	var parts []*Comparison
	for item, err := range r.folder.Items(n) {
		if workCtx.Err() != nil {
			break
		}
		part := new(Comparison)
		parts = append(parts, part)
		work.Go(func() error {
			if err != nil {
				return damaged(r.folder, err)
			}
			*part, err = r.group(workCtx, item)
			if err != nil {
				return fmt.Errorf("%s: %w", item.Source, err)
			}
			part.labelled = len(item.Task.Withdrawn) > 0
			if r.out != nil {
				return r.out.run.Add(item.Group, item.Task)
			}
			return nil
		})
	}
	if err := cmp.Or(work.Wait(), ctx.Err()); err != nil {
		return Comparison{}, err
	}
	total := Comparison{Batch: n}
	for _, part := range parts {
		total.add(*part)
	}
	if r.out != nil {
		return total, r.out.commit(n, total.Groups)
	}
	return total, nil
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}

// Print writes the scores as a table.
func (s Scores) Print(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "metric: %s -> %s, advantage: %s -> %s\n", s.Old.Metric, s.New.Metric, s.Old.Advantage, s.New.Advantage)
	fmt.Fprintln(t, "batch\tgroups\treward\tgroups with no signal\trewards changed\tadvantages changed")
	row := func(name any, c Comparison) {
		fmt.Fprintf(t, "%v\t%d\t%.4f -> %.4f\t%d -> %d\t%d of %d\t%d of %[8]d\n", name, c.Groups, c.OldReward, c.NewReward,
			c.OldNoSignal, c.NewNoSignal, c.ChangedRewards, c.Trajectories, c.ChangedAdvantages)
	}
	for _, c := range s.Batches {
		row(c.Batch, c)
	}
	row("all", s.Comparison)
	if s.Pending > 0 {
		fmt.Fprintf(t, "left out: %s\n", progress.Count(s.Pending, "pending group", "pending groups"))
	}
	if s.Out != "" {
		fmt.Fprintf(t, "wrote %s\n", s.Out)
	}
	return t.Flush()
}

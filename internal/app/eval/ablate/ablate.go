// Package ablate is `rollout ablate`: it evaluates variants of one system on
// the same tasks and seeds, after retraining each if asked to.
package ablate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/dryrun"
	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

// Options say which variants there are, and where their weights come from.
type Options struct {
	// Variants are lists of built-in names, or NAME:key=value. Sweeps are key=value,value….
	Variants, Sweeps []string
	// Checkpoint is a checkpoint's folder, or a run folder for its last one.
	Checkpoint string
	// SeedRuns take its place: such folders of runs that are seeds of one setting.
	SeedRuns []string
	// Given are the keys that the user set by name, which the checkpoint does not change.
	Given []string
	// Train retrains each variant, if Approve then returns nil.
	Train   bool
	Approve func(Bill) error
}

// Run carries out an ablation in dir, going on from what it holds.
func Run(ctx context.Context, c config.Config, o Options, dir string, display *progress.Display) (eval.Summary, error) {
	p, err := o.plan(c)
	if err != nil {
		return eval.Summary{}, err
	}
	if o.Train {
		p.Retrain = func(ctx context.Context, rows []eval.Row) error { return retrain(ctx, rows, o.Approve, dir, display) }
	}
	return eval.Run(ctx, p, dir, display)
}

// Preview is [dryrun.Plan] for an ablation's first servers, and checks that each variant's fit.
func Preview(ctx context.Context, c config.Config, o Options, elsewhere []placement.GPU) (first dryrun.Servers, _ error) {
	p, err := o.plan(c)
	if err != nil {
		return first, err
	}
	if !o.Train {
		return eval.Preview(ctx, p, elsewhere)
	}
	for i, r := range p.Rows {
		c := trainingSettings(r)
		job, err := train.Job(&c)
		if err != nil {
			return first, err
		}
		servers, err := dryrun.Plan(ctx, &c, job, elsewhere)
		if err != nil {
			return first, fmt.Errorf("training %s: %w", r.Name, err)
		}
		if i == 0 {
			first = servers
		}
	}
	return first, nil
}

func (o Options) plan(c config.Config) (p eval.Plan, err error) {
	variants, err := o.variants()
	if err != nil {
		return p, err
	}
	checkpoints, notes, err := o.checkpoints()
	if err != nil {
		return p, err
	}
	p = eval.Plan{Command: "ablate", Notes: notes}
	for _, k := range checkpoints {
		p.Config, notes, err = k.Settings(c, o.Given)
		if err != nil {
			return p, err
		}
		rows, err := o.rows(variants, p.Config, k)
		if err != nil {
			return p, err
		}
		p.Rows, p.Notes = append(p.Rows, rows...), append(p.Notes, notes...)
	}
	if err := effective(variants, p.Rows); err != nil {
		return p, err
	}
	if o.Train && slices.ContainsFunc(p.Rows, func(r eval.Row) bool { return len(r.Config.Eval.Files) == 0 || len(r.Config.Tasks.Files) == 0 }) {
		return p, fault.Inputf("--train needs the tasks to train on, as --train-tasks FILE, and those to score, as --tasks FILE")
	}
	return p, nil
}

// checkpoints returns the weights of each seed. A nil one is the served model.
func (o Options) checkpoints() (_ []*eval.Checkpoint, notes []string, _ error) {
	switch {
	case o.Checkpoint == "" && len(o.SeedRuns) == 0:
		return []*eval.Checkpoint{nil}, nil, nil
	case o.Train:
		return nil, nil, fault.Inputf("--train makes its own checkpoints; name the starting weights with --model or trainer.model, not --checkpoint")
	case len(o.SeedRuns) == 0:
		found, err := eval.Checkpoints([]string{o.Checkpoint})
		return found[max(len(found)-1, 0):], nil, err
	}
	settings, notes, err := eval.SeedCheckpoints(o.SeedRuns)
	if err != nil {
		return nil, nil, err
	}
	if len(settings) > 1 {
		return nil, nil, fault.Inputf("an ablation is of one setting, and these runs are of %d; `rollout eval --as-seeds` compares several", len(settings))
	}
	versions := settings[0]
	return versions[len(versions)-1], notes, nil
}

// rows returns the variants of c with one checkpoint.
func (o Options) rows(variants []variant, c config.Config, k *eval.Checkpoint) (rows []eval.Row, err error) {
	baseline := reference(variants, c)
	for _, v := range variants {
		r := eval.Row{Name: v.name, Checkpoint: k, Seed: k.Seed(), Baseline: baseline, Given: slices.Concat(o.Given, v.keys())}
		r.Config, err = v.apply(c)
		if err != nil {
			return nil, err
		}
		names, err := eval.Systems(&r.Config)
		if err != nil {
			return nil, err
		} else if len(names) > 1 {
			return nil, fault.Inputf("an ablation is of one system; `rollout eval` compares several")
		}
		r.System = names[0]
		if base, _, _ := strings.Cut(r.System, "+"); v.drop != "" && base != "crud" {
			return nil, fault.Inputf("%s has no operations to drop; give --sweep or --variant NAME:key=value", r.System)
		}
		if err := cmp.Or(r.Check(), o.mayTrain(r)); err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, nil
}

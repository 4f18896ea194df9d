// Package ablate is `rollout ablate`: it evaluates variants of one system on
// the same tasks and seeds, after retraining each if asked to.
package ablate

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

// Options say which variants there are, and where their weights come from.
type Options struct {
	// Variants are lists of built-in names, or NAME:key=value. Sweeps are key=value,value….
	Variants, Sweeps []string
	// Checkpoint is a checkpoint's folder, or a run folder for its last one.
	Checkpoint string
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

func (o Options) plan(c config.Config) (p eval.Plan, err error) {
	variants, err := o.variants()
	if err != nil {
		return p, err
	}
	var checkpoint *eval.Checkpoint
	if o.Checkpoint != "" {
		if o.Train {
			return p, fault.Inputf("--train makes its own checkpoints; name the starting weights with --model or trainer.model, not --checkpoint")
		}
		found, err := eval.Checkpoints([]string{o.Checkpoint})
		if err != nil {
			return p, err
		}
		checkpoint = found[len(found)-1]
	}
	c, p.Notes, err = checkpoint.Settings(c, o.Given)
	if err != nil {
		return p, err
	}
	p.Command, p.Config = "ablate", c
	baseline := reference(variants, c)
	for _, v := range variants {
		r := eval.Row{Name: v.name, Checkpoint: checkpoint, Baseline: baseline, Given: slices.Concat(o.Given, v.keys())}
		r.Config, err = v.apply(c)
		if err != nil {
			return p, err
		}
		names, err := eval.Systems(&r.Config)
		if err != nil {
			return p, err
		} else if len(names) > 1 {
			return p, fault.Inputf("an ablation is of one system; `rollout eval` compares several")
		}
		r.System = names[0]
		if base, _, _ := strings.Cut(r.System, "+"); v.drop != "" && base != "crud" {
			return p, fault.Inputf("%s has no operations to drop; give --sweep or --variant NAME:key=value", r.System)
		}
		if err := cmp.Or(r.Check(), o.mayTrain(r)); err != nil {
			return p, err
		}
		p.Rows = append(p.Rows, r)
	}
	if err := effective(variants, p.Rows); err != nil {
		return p, err
	}
	if o.Train && slices.ContainsFunc(p.Rows, func(r eval.Row) bool { return len(r.Config.Eval.Files) == 0 || len(r.Config.Tasks.Files) == 0 }) {
		return p, fault.Inputf("--train needs the tasks to train on, as --train-tasks FILE, and those to score, as --tasks FILE")
	}
	return p, nil
}

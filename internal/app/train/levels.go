package train

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

// checkLevel refuses a level that no policy could reach, such as a percentage.
func checkLevel(r reward.Settings, level float64, heldOut *tasklist.List) error {
	onlyScores := r.Terms == "" && r.Function == "" && r.URL == "" && lo.EveryBy(heldOut.Environments(), task.BuiltIn)
	if onlyScores && level > 1 {
		return fmt.Errorf("it has until_reward %v, but its rewards lie from 0 to 1; write 60%% as 0.6", level)
	}
	return nil
}

// openLevels gives each stage that has a level its validator. It then decides what
// the recorded evaluations decide, as a kill may have come between the two.
func (l *loop) openLevels(e *wire.Engine) error {
	l.levels = make([]*validator, len(l.curriculum.stages))
	for i, s := range l.curriculum.stages {
		switch s.heldOut {
		case nil:
			continue
		case l.validator.tasks:
			l.levels[i] = l.validator
		default:
			v, err := newValidator(e.Spec, e.Options, s.heldOut, l.Folder, runfolder.StageEvalFile)
			if err != nil {
				return fmt.Errorf("stage %d: %w", i+1, err)
			}
			v.stage, l.levels[i] = i+1, v
		}
		for _, version := range slices.Sorted(maps.Keys(l.levels[i].results)) {
			if stage, v := l.level(version); v != nil && stage == i {
				if err := l.curriculum.review(i, version, pessimisticMean(v.results[version])); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// level returns the stage that a version could end, and its validator, or else nil.
// A version that is evaluated only for being the last does not count, so that a
// run which is lengthened has the stages of one that was long from the start.
func (l *loop) level(version int) (stage int, _ *validator) {
	stage, ok := l.curriculum.awaiting(version)
	if !ok || version%l.config.Eval.Every != 0 {
		return stage, nil
	}
	return stage, l.levels[stage]
}

// due reports whether a version is still to be evaluated, for the run or for a stage.
func (l *loop) due(version int) bool {
	_, v := l.level(version)
	return l.validator.due(version, l.lastBatch()) || v != nil && v.due(version, -1)
}

// evaluate scores the version that the replicas serve, if it is due. The run's
// and the stage's tasks are played side by side, so that neither's tail idles the GPUs.
func (l *loop) evaluate(ctx context.Context, version int) error {
	stage, level := l.level(version)
	g, ctx := errgroup.WithContext(ctx)
	if l.validator.due(version, l.lastBatch()) {
		g.Go(func() error { return l.validator.evaluate(ctx, version) })
	}
	if level != nil && level != l.validator && level.due(version, -1) {
		g.Go(func() error { return level.evaluate(ctx, version) })
	}
	if err := g.Wait(); err != nil {
		return fmt.Errorf("evaluating policy version %d: %w", version, err)
	}
	if level == nil {
		return nil
	}
	return l.curriculum.review(stage, version, pessimisticMean(level.results[version]))
}

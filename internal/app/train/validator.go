package train

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/trajectory"
)

// pessimisticMean counts each failed task as 0, or as the lowest reward if that
// is less. A version must not become the best because its hard tasks failed.
func pessimisticMean(e runfolder.Evaluation) float64 {
	if e.Failed == 0 {
		return e.Reward
	}
	lowest := min(0, e.Reward)
	for _, reward := range e.Rewards {
		if reward != nil {
			lowest = min(lowest, *reward)
		}
	}
	return (e.Reward*float64(e.Tasks) + lowest*float64(e.Failed)) / float64(e.Tasks+e.Failed)
}

// validator scores versions on held-out tasks, each on the same seeds.
type validator struct {
	every   int
	log     *slog.Logger
	tasks   *tasklist.List // nil for none
	engine  *rollout.Engine
	folder  *runfolder.Run
	file    string
	stage   int // from 1, if the tasks are a stage's own
	setup   string
	results map[int]runfolder.Evaluation    // under this setup
	best    map[string]runfolder.Evaluation // by setup; of equals, the latest
}

func newValidator(spec *wire.Spec, o rollout.Options, tasks *tasklist.List, folder *runfolder.Run, file string) (*validator, error) {
	v := &validator{every: spec.Config.Eval.Every, log: o.Log, tasks: tasks, folder: folder, file: file, results: map[int]runfolder.Evaluation{}, best: map[string]runfolder.Evaluation{}}
	if tasks != nil {
		if err := checkStart(&spec.Config, tasks); err != nil {
			return nil, err
		}
		c := spec.Config.Eval
		o.Request.Sampling.Temperature, o.GroupSize = c.Temperature, c.Repeats
		o.Seed = rollout.Seed(o.Seed, -1, 0, 0) // apart from every training request's
		v.engine = rollout.New(o)
		// A folder with no group yet accepts another model or environment.
		digest := fmt.Sprintf("%.4x", sha256.Sum256([]byte(spec.Identity()+spec.Config.Trainer.Model)))
		v.setup = fmt.Sprintf("%s, temperature %v, %d repeats, settings %s", tasks.Fingerprint(), c.Temperature, c.Repeats, digest)
	}
	recorded, err := folder.Evaluations(file)
	for _, e := range recorded {
		v.note(e)
	}
	return v, err
}

// checkStart refuses held-out tasks that the starting weights were trained on.
func checkStart(c *config.Config, heldOut *tasklist.List) error {
	var seen tasklist.Seen
	err := seen.AddTrained(filepath.Join(c.Trainer.Model, tasklist.TrainedFile))
	if c.Eval.AllowOverlap || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := cmp.Or(err, seen.DisjointAll(heldOut)); err != nil {
		return fmt.Errorf("the starting model %s: %w", c.Trainer.Model, err)
	}
	return nil
}

// due reports whether a version is to be evaluated and has not been. last is the run's last version.
func (v *validator) due(version, last int) bool {
	_, done := v.results[version]
	return v.tasks != nil && !done && (version == 0 || version == last || v.every > 0 && version%v.every == 0)
}

func (v *validator) note(e runfolder.Evaluation) {
	if e.Setup == v.setup {
		v.results[e.Version] = e
	}
	best, ok := v.best[e.Setup]
	if !ok || cmp.Or(cmp.Compare(pessimisticMean(e), pessimisticMean(best)), e.Version-best.Version) > 0 {
		v.best[e.Setup] = e
	}
}

// keep returns the best version under each setup that the run has ever had.
func (v *validator) keep() (versions []int) {
	for _, e := range v.best {
		versions = append(versions, e.Version)
	}
	slices.Sort(versions)
	return slices.Compact(versions)
}

// evaluate scores the version that the replicas serve, and records it.
func (v *validator) evaluate(ctx context.Context, version int) error {
	began := time.Now()
	outcomes, err := v.play(ctx)
	if err != nil {
		return err
	}
	e := runfolder.Evaluation{Version: version, Stage: v.stage, Setup: v.setup, Seconds: time.Since(began).Round(time.Millisecond).Seconds()}
	var sum, squares float64
	var failure error
	var means runfolder.Metrics
	e.Rewards = make([]*float64, len(outcomes))
	for place, o := range outcomes {
		if o.err != nil {
			e.Failed, failure = e.Failed+1, o.err
			continue
		}
		reward := o.metrics.Reward
		e.Tasks, e.Questions, e.Rewards[place] = e.Tasks+1, e.Questions+o.questions, &reward
		sum, squares = sum+reward, squares+reward*reward
		means.Merge(o.metrics)
	}
	if e.Tasks == 0 {
		return fmt.Errorf("every held-out task failed; the last: %w", failure)
	}
	n := float64(e.Tasks)
	e.Reward, e.Score, e.Terms = sum/n, means.Score, means.Terms
	if e.Tasks > 1 {
		e.StandardError = math.Sqrt(max(squares-sum*sum/n, 0) / (n - 1) / n)
	}
	if failure != nil {
		v.log.Warn(fmt.Sprintf("%d held-out tasks failed and are left out of the mean; the last: %v", e.Failed, failure))
	}
	v.note(e)
	over := fmt.Sprintf("%d tasks", e.Tasks)
	if e.Questions > 0 {
		over += fmt.Sprintf(", %d questions", e.Questions)
	}
	if e.Score != nil {
		over += fmt.Sprintf("; score %.3f", *e.Score)
	}
	whose := ""
	if v.stage > 0 {
		whose = fmt.Sprintf("stage %d's ", v.stage)
	}
	v.log.Info(fmt.Sprintf("version %d: %sheld-out reward %.3f ± %.3f over %s", version, whose, e.Reward, e.StandardError, over))
	return v.folder.AddEvaluation(v.file, e)
}

type outcome struct {
	metrics   runfolder.Metrics
	questions int
	err       error
}

// play returns each task's outcome, in order, so that sums do not depend on timing.
func (v *validator) play(ctx context.Context) ([]outcome, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	outcomes := make([]outcome, v.tasks.Len())
	var open sync.WaitGroup
	for place := 0; place < len(outcomes) && ctx.Err() == nil; place++ {
		t, err := v.tasks.Task(place)
		if err != nil {
			stop(err)
			break
		}
		open.Add(1)
		err = v.engine.Start(ctx, rollout.Job{Place: place, Task: t}, func(g trajectory.Group, err error) {
			defer open.Done()
			if err != nil && !fault.IsIsolated(err) {
				stop(err)
			}
			outcomes[place] = outcome{metrics: runfolder.Measure(g, t, 0), questions: len(t.Questions), err: err}
		})
		if err != nil {
			open.Done()
		}
	}
	open.Wait()
	return outcomes, context.Cause(ctx)
}

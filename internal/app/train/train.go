// Package train is `grpo train`: rollouts, batch, trainer, checkpoint, every
// replica updated, and again.
//
// Its invariant: while the replicas serve version V, only the groups of the
// first V + 1 + max_staleness batches may be begun. All else follows from the
// run folder, so any of the three processes may be killed at any point.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/memroll/memroll/internal/app/sample"
	"github.com/memroll/memroll/internal/app/track"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/child"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
)

// Run trains in dir, going on from what it holds. A run that cannot learn ends with a [NoSignal].
func Run(ctx context.Context, c config.Config, dir string, display *progress.Display) (_ Summary, err error) {
	began, log := time.Now(), display.Logger()
	defer func() {
		if death, ok := errors.AsType[*child.Death](err); ok && len(death.Lines) > 1 {
			for _, line := range death.Lines {
				log.Info("| " + line)
			}
		}
	}()
	if err := checkSettings(&c); err != nil {
		return Summary{}, err
	}
	if err := sample.CheckAddresses(&c); err != nil {
		return Summary{}, err
	}
	if c.Train.StartTrainer {
		if _, err := child.Find(); err != nil {
			return Summary{}, err
		}
	}
	if err := track.Check(ctx, c.Track); err != nil {
		return Summary{}, err
	}
	// The servers are touched before the folder is opened, and must be left
	// alone if another process of this run is using them.
	if err := runfolder.CheckFree(dir); err != nil {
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
	in, err := openInputs(&c)
	if err != nil {
		return Summary{}, err
	}
	defer in.close()

	finishTracking := func() {}
	defer func() { finishTracking() }() // once the GPUs are free
	ctx, servers, err := launch(ctx, &c, dir, log)
	if err != nil {
		return Summary{}, err
	}
	defer servers.Close(&err)
	engine, err := connect(ctx, c, hooks, log)
	if err != nil {
		return Summary{}, err
	}
	var l *loop
	defer func() { // last, when nothing else of ours calls the servers
		if l != nil && l.mustWake && !c.Launched.Policy {
			leaveAwake(ctx, &c, log)
		}
	}()
	defer engine.Close()

	rejected, err := runfolder.DropRejected(dir)
	if err != nil {
		return Summary{}, err
	}
	if rejected > 0 {
		log.Info(fmt.Sprintf("batch %d is sampled again, since the trainer disagreed with its logprobs", rejected))
	}
	training, err := in.training(engine.Spec, log)
	if err != nil {
		return Summary{}, err
	}
	sampler, err := sample.Open(ctx, engine, in.tasks, dir, training, log)
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, sampler.Close(err == nil)) }()
	l, err = newLoop(sampler, engine, in, display)
	if err != nil {
		return Summary{}, err
	}
	l.servers = servers
	finishTracking = track.Start(c.Track, sampler.Folder, engine.Spec.Prompts.Tokenizer, log)
	if err := l.run(ctx); err != nil {
		return Summary{}, err
	}
	s, err := l.summarize(began)
	if err != nil {
		return s, err
	}
	noSignal := l.explainNoSignal(&s)
	return s, cmp.Or(sampler.Folder.WriteSummary(s), noSignal)
}

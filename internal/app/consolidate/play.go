package consolidate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/wire"
)

// play gives each question that has none an episode. A question that fails is
// left for the next run, and is never stored as a wrong answer.
func (w *consolidation) play(ctx context.Context) (reused, failed int, _ error) {
	var done, failures, streak atomic.Int64
	var last atomic.Pointer[error]
	total := lo.SumBy(w.tasks, func(k *known) int { return len(k.golds.Questions) })
	defer w.display.Follow("questions", func() progress.Status { return w.status(int(done.Load()), total) })()
	jobs, jobsCtx := errgroup.WithContext(ctx)
	jobs.SetLimit(w.policy.Pool.Concurrency)
	for _, k := range w.tasks {
		memory := sync.OnceValues(func() (*fluxmem.Memory, error) { return w.ingest(jobsCtx, k) })
		for i := range k.golds.Questions {
			if k.record.Closed || w.graph.Forgotten(k.record.Key) || slices.Contains(k.record.Played, i+1) {
				reused++
				done.Add(1)
				continue
			}
			if jobsCtx.Err() != nil {
				break
			}
			jobs.Go(func() error {
				defer done.Add(1)
				m, err := memory()
				if err == nil {
					err = w.playQuestion(jobsCtx, m, k, i)
				}
				if err == nil {
					streak.Store(0)
					return nil
				}
				err = fmt.Errorf("task %s, question %s: %w", k.golds.ID, k.golds.Questions[i].ID, err)
				if !fault.IsIsolated(err) {
					return err
				}
				failures.Add(1)
				last.Store(&err)
				if !errors.Is(err, fault.ErrTooLong) && int(streak.Add(1)) >= w.Rollout.MaxFailures {
					return fmt.Errorf("%d questions in a row failed (rollout.max_failures); the last: %w", w.Rollout.MaxFailures, err)
				}
				return nil
			})
		}
	}
	if err := cmp.Or(jobs.Wait(), context.Cause(ctx)); err != nil {
		return 0, 0, err
	}
	failed = int(failures.Load())
	if failed == total {
		return 0, 0, fmt.Errorf("no question could be played; the last: %w", *last.Load())
	} else if failed > 0 {
		w.log.Warn(fmt.Sprintf("%d of %d questions failed and have no episode; the same command tries them again. The last: %v", failed, total, *last.Load()))
	}
	return reused, failed, nil
}

func (w *consolidation) status(done, total int) progress.Status {
	policy := w.policy.Pool.Status()
	return progress.Status{Done: done, Total: total, Steps: policy.Replies, Oldest: policy.Oldest}
}

func (w *consolidation) options(a memsys.Attempt) fluxmem.Options {
	return w.Systems.FluxMem.Options(w.parts, a)
}

// ingest returns a memory with no file, which need not be closed.
func (w *consolidation) ingest(ctx context.Context, k *known) (*fluxmem.Memory, error) {
	t, err := w.list.Task(k.attempt.Place)
	if err != nil {
		return nil, err
	}
	o := w.options(k.attempt)
	o.Task = k.record.Key
	m, err := fluxmem.Open(ctx, "", o)
	if err != nil {
		return nil, err
	}
	documents, _ := memsys.Visible(t)
	return m, memsys.Classify(ctx, m.Ingest(ctx, documents))
}

func (w *consolidation) playQuestion(ctx context.Context, m *fluxmem.Memory, k *known, i int) error {
	q := memsys.Query{Index: i, Text: k.golds.Questions[i].Text}
	o, err := m.Solve(ctx, q, fluxmem.NewExecutor(w.parts, k.attempt, q))
	ask.Charge(ctx, o.Answer.Usage)
	if err != nil {
		return memsys.Classify(ctx, err)
	}
	right, err := w.right(ctx, k, i, o.Answer.Text)
	if errors.Is(err, judge.ErrNoVerdict) {
		return fault.Isolate(err)
	} else if err != nil {
		return err
	}
	return w.graph.Add(ctx, k.record, o, right)
}

func (w *consolidation) right(ctx context.Context, k *known, i int, answer string) (bool, error) {
	t := k.golds
	t.Questions = t.Questions[i : i+1]
	score, err := wire.Scorer(&w.Config, w.judge).Score(ctx, t, map[string]string{t.Questions[0].ID: answer})
	return score == 1, err
}

// induce runs Stage III. A failure that another run may not meet ends it, as a replay that is left out
// would change a score. One on which the judge gives no verdict would get none again, and is in no score.
func (w *consolidation) induce(ctx context.Context) (clusters int, _ error) {
	var done, total atomic.Int64
	defer w.display.Follow("skills", func() progress.Status { return w.status(int(done.Load()), int(total.Load())) })()
	return w.graph.Consolidate(ctx, fluxmem.Consolidation{
		Options: w.options(memsys.Attempt{}), Seed: w.Seed, Tokens: w.policy.Tokenizer.Count, Concurrency: w.policy.Pool.Concurrency,
		TooLong: func() { w.tooLong.Add(1) },
		Finished: func(all int) {
			done.Add(1)
			total.Store(int64(all))
		},
		Replay: func(ctx context.Context, r fluxmem.Replay) (o fluxmem.Outcome, right bool, err error) {
			k := w.byKey[r.Task]
			o, err = r.Solve(ctx, w.options(k.attempt), fluxmem.NewExecutor(w.parts, k.attempt, r.Query))
			ask.Charge(ctx, o.Answer.Usage)
			if err == nil {
				right, err = w.right(ctx, k, r.Query.Index, o.Answer.Text)
			}
			if errors.Is(err, judge.ErrNoVerdict) {
				w.unjudged.Add(1)
				return o, false, fluxmem.ErrUnjudged
			} else if err != nil {
				err = fmt.Errorf("replaying task %s, question %s: %w", k.golds.ID, k.golds.Questions[r.Query.Index].ID, err)
			}
			return o, right, err
		},
	})
}

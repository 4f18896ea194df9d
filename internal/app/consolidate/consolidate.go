// Package consolidate is `rollout fluxmem`. Mainly it plays training tasks into
// a graph, and has Stage III induce skills from their episodes. Gold answers
// stay in this package, which tells the graph only whether an answer was right.
//
// Its invariant: an episode depends on its own question alone, and is in the
// file as soon as it is scored. So the graph is the same in whatever order the
// calls return, and a kill loses only the questions and versions in flight.
package consolidate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

// known is what stays in memory of a training task.
type known struct {
	record  fluxmem.Task
	attempt memsys.Attempt
	// golds is the task without its documents.
	golds task.Task
}

type consolidation struct {
	config.Config
	display *progress.Display
	log     *slog.Logger
	list    *tasklist.List
	tasks   []*known
	byKey   map[string]*known

	graph  *fluxmem.Graph
	policy wire.Policy
	judge  judge.Model
	parts  *factory.Parts

	unjudged, tooLong atomic.Int64
}

// Run consolidates the tasks that c names into the graph at path, going on from what it holds.
func Run(ctx context.Context, c config.Config, path string, display *progress.Display) (s Summary, err error) {
	if err := check(&c); err != nil {
		return s, err
	}
	w := &consolidation{Config: c, display: display, log: display.Logger(), byKey: map[string]*known{}}
	w.list, err = wire.OpenTasks(&c, c.Tasks)
	if err != nil {
		return s, err
	}
	defer w.list.Close()
	if err := w.readTasks(ctx); err != nil {
		return s, err
	}
	servers, err := wire.OpenSystems(ctx, c, w.log, &w.judge)
	if err != nil {
		return s, err
	}
	defer servers.Close()
	// Training tasks are played with no graph, and with the policy's own answers.
	c.Sampling.Temperature, c.Systems.FluxMem.Graph, c.Systems.Answerer.URL = c.Eval.Temperature, "", ""
	system, err := servers.Build(ctx, fluxmem.Name, c)
	if err != nil {
		return s, err
	}
	w.policy, w.parts = servers.Policy, system.Parts
	w.graph, err = fluxmem.Create(ctx, path)
	if err != nil {
		return s, err
	}
	defer func() { err = errors.Join(err, w.graph.Close()) }()
	if err := w.checkGraph(ctx, path, fluxmem.TrainingSettings(system.Parts, system.Builds)); err != nil {
		return s, err
	}

	ctx, meter := ask.Meter(ctx)
	s.Reused, s.Failed, err = w.play(ctx)
	if err != nil {
		return s, err
	}
	s.Clusters, err = w.induce(ctx)
	if err != nil {
		return s, err
	}
	s.Usage, s.Unjudged, s.TooLong = *meter, int(w.unjudged.Load()), int(w.tooLong.Load())
	s.count(w.graph)
	return s, nil
}

func check(c *config.Config) error {
	switch {
	case c.Reward.Metric == "f1":
		return fault.Inputf("reward.metric is f1, and a replay must be right or wrong; use em, or --judge URL")
	case c.Eval.Temperature > 0 && c.Eval.Temperature < 0.01:
		return fault.Inputf("eval.temperature is %v, which vLLM raises to 0.01; use 0 or at least 0.01", c.Eval.Temperature)
	}
	return nil
}

// readTasks also refuses an overlap with the held-out tasks, if any are named.
func (w *consolidation) readTasks(ctx context.Context) error {
	for _, note := range w.list.Notes() {
		w.log.Info(note)
	}
	var seen tasklist.Seen
	for place := range w.list.Len() {
		t, err := w.list.Task(place)
		err = cmp.Or(err, ctx.Err())
		if err != nil {
			return err
		}
		k := &known{record: fluxmem.Task{ID: t.ID}, attempt: memsys.Attempt{Place: place, Env: t.Env}, golds: t}
		keyed, err := w.list.ByLayout(place)
		if err != nil {
			return err
		}
		keyed.ID = "" // it changes with the number of files
		content, err := json.Marshal(keyed)
		if err != nil {
			return err
		}
		k.record.Key, k.golds.Documents = fmt.Sprintf("%.8x", sha256.Sum256(content)), nil
		k.record.Questions, k.record.Sessions = tasklist.Digests(t)
		if w.byKey[k.record.Key] == nil {
			w.byKey[k.record.Key], w.tasks = k, append(w.tasks, k)
			seen.Add(k.record.ID, k.record.Questions, k.record.Sessions)
		}
	}
	if len(w.Eval.Files) == 0 || w.Eval.AllowOverlap {
		return nil
	}
	held := w.Tasks
	held.Files, held.Limit, held.Shuffle, held.ConversationQuestions = w.Eval.Files, w.Eval.Limit, false, 0
	heldOut, err := tasklist.Open(held, w.Seed)
	if err != nil {
		return err
	}
	defer heldOut.Close()
	return seen.DisjointAll(heldOut)
}

// checkGraph refuses a graph whose episodes were played otherwise, or cannot be replayed.
func (w *consolidation) checkGraph(ctx context.Context, path string, settings map[string]string) error {
	settings["model"], settings["reward.metric"], settings["judge"] = cmp.Or(w.policy.Model.Root, w.policy.Model.ID), string(w.Reward.Metric), w.judge.Served.ID
	if err := w.graph.Train(ctx, settings); err != nil {
		return err
	}
	for _, t := range w.graph.Tasks() {
		k := w.byKey[t.Key]
		if k == nil {
			return fault.Inputf("%s has episodes of task %s, which is not among these tasks or has changed; give it too, or remove it with `rollout fluxmem forget --task`", path, t.ID)
		}
		k.record = t
	}
	return nil
}

// play gives each question that has none an episode. A question that fails is
// left for the next run, and is never stored as a wrong answer.
func (w *consolidation) play(ctx context.Context) (reused, failed int, _ error) {
	var done, failures, streak atomic.Int64
	var last atomic.Pointer[error]
	total := 0
	for _, k := range w.tasks {
		total += len(k.golds.Questions)
	}
	defer w.display.Follow("questions", func() progress.Status { return w.status(int(done.Load()), total) })()
	jobs, jobsCtx := errgroup.WithContext(ctx)
	jobs.SetLimit(w.Policy.Concurrency)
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

// induce runs Stage III. A failure that another run could mend ends it, as a replay that is left out
// would change a score. One on which the judge gives no verdict would get none again, and is in no score.
func (w *consolidation) induce(ctx context.Context) (clusters int, _ error) {
	var done, total atomic.Int64
	defer w.display.Follow("skills", func() progress.Status { return w.status(int(done.Load()), int(total.Load())) })()
	return w.graph.Consolidate(ctx, fluxmem.Consolidation{
		Options: w.options(memsys.Attempt{}), Seed: w.Seed, Tokens: w.policy.Tokenizer.Count, Concurrency: w.Policy.Concurrency,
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

// Package eval is `rollout eval`: it has memory systems answer tasks, scores
// the answers, and compares the systems. docs/reference/evaluation.md specifies its folder.
//
// Its invariant: each question is accounted for once for every row, seed and repeat,
// as a score or as a failure. An answer is on disk before it is scored, under a
// key that holds all that decided it, and the results are derived anew from
// those records on every run. So a kill loses only the calls in flight.
package eval

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
)

// row is a [Row] at work.
type row struct {
	Row
	seeds    []*row // all that have its name, itself included
	sets     []*set
	attempts [][][]attempt // by set, task and repeat

	training    *training // nil if the weights say nothing of it
	served      string    // the folder of a checkpoint that the servers were started with
	differences map[string]Difference

	system   *systems.System
	settings map[string]string // all that decides an answer, but for its task
	file     string            // the journal's path within the folder
	journal  *journal
	memories string       // the path of its saved memories within the folder, which rows may share
	times    *journal     // how long each of those took to build; nil unless the system saves
	streak   atomic.Int32 // of tasks that failed
}

// evaluation is one process's run of a plan.
type evaluation struct {
	Plan
	folder   *folder
	log      *slog.Logger
	rows     []*row
	sets     map[string]*set // by the digest of how they were opened
	noted    []string
	building sync.Map // a saved memory's path → its *semaphore.Weighted

	total                  int
	done, reused, replies  atomic.Int64
	current                atomic.Pointer[servers]
	model, embedder, judge string
}

// Run carries out a plan in dir, going on from what it holds.
func Run(ctx context.Context, p Plan, dir string, display *progress.Display) (_ Summary, err error) {
	p.Rows, err = p.seededRows()
	if err != nil {
		return Summary{}, err
	}
	f, err := lockFolder(dir, display.Logger())
	if err != nil {
		return Summary{}, err
	}
	defer func() { err = errors.Join(err, f.close()) }()
	if p.Retrain != nil {
		if err := p.Retrain(ctx, p.Rows); err != nil {
			return Summary{}, err
		}
	}
	began := time.Now()
	e := &evaluation{Plan: p, folder: f, log: display.Logger(), sets: map[string]*set{}}
	e.note(p.Notes...)
	defer e.closeSets()
	for _, planned := range p.Rows {
		if err := e.addRow(ctx, &row{Row: planned}); err != nil {
			return Summary{}, err
		}
	}
	named := lo.GroupBy(e.rows, func(r *row) string { return r.Name })
	for _, r := range e.rows {
		r.seeds = named[r.Name]
	}
	if err := e.checkOverlap(ctx); err != nil {
		return Summary{}, err
	}
	turns := lo.PartitionBy(e.rows, connectionKey)
	if err := checkLaterServers(ctx, turns); err != nil {
		return Summary{}, err
	}
	stop := display.Follow("answers", e.status)
	defer stop()
	for _, rows := range turns {
		if err := e.runOnServers(ctx, rows); err != nil {
			return Summary{}, err
		}
	}
	stop()
	s := e.summarize()
	s.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	if err := e.write(s); err != nil {
		return s, err
	}
	return s, e.reportFailures(s)
}

// addRow checks a row and opens its tasks, which needs no server.
func (e *evaluation) addRow(ctx context.Context, r *row) error {
	if err := r.Check(); err != nil {
		return err
	}
	if r.Checkpoint != nil && e.Retrain == nil { // a retrained row has its own settings already
		if err := e.useTraining(r, r.Checkpoint.training); err != nil {
			return err
		}
	}
	if err := e.openSets(ctx, r); err != nil {
		return err
	}
	for _, s := range r.sets {
		r.attempts = append(r.attempts, mapped(s.tasks, func(taskInfo) []attempt { return make([]attempt, e.Config.Eval.Repeats) }))
		e.total += s.Questions * e.Config.Eval.Repeats
	}
	if e.greedySeeds(r.Row) {
		e.note(greedyNote)
	}
	e.rows = append(e.rows, r)
	return r.checkEnvironments()
}

// note tells the user each thing once.
func (e *evaluation) note(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(e.noted, note) {
			e.noted = append(e.noted, note)
			e.log.Info(note)
		}
	}
}

func (e *evaluation) status() progress.Status {
	s := progress.Status{Done: int(e.done.Load()), Total: e.total, Steps: e.replies.Load()}
	if servers := e.current.Load(); servers != nil {
		policy := servers.Pool.Status()
		s.Steps, s.Oldest = s.Steps+policy.Replies, policy.Oldest
	}
	return s
}

// runOnServers evaluates rows that share servers, one checkpoint after another.
func (e *evaluation) runOnServers(ctx context.Context, rows []*row) (err error) {
	s := &servers{Log: e.log}
	defer s.close(ctx, &err)
	ctx, err = s.launch(ctx, rows, e.folder.dir)
	if err != nil {
		return err
	}
	if err := s.connect(ctx, rows, e.folder.dir); err != nil {
		return err
	}
	e.current.Store(s)
	defer func() {
		e.current.Store(nil)
		e.replies.Add(s.Pool.Status().Replies)
	}()
	if e.model == "" {
		e.model, e.embedder, e.judge = s.Model.ID, s.registry.Embedder.Name, s.judge.Served.ID
	}
	for _, r := range rows {
		if err := e.useServedTraining(r, s); err != nil {
			return err
		}
		if err := r.build(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", r.Name, err)
		}
		if err := e.compareWithTraining(r); err != nil {
			return err
		}
	}
	if err := e.checkOverlap(ctx); err != nil { // now with the served weights
		return err
	}
	judge, err := newJudge(ctx, s, e.folder)
	if err != nil {
		return err
	}

	jobs, jobsCtx := errgroup.WithContext(ctx)
	d := newDispatcher(e, jobs, judge, s.Pool.Concurrency)
	jobs.Go(func() error {
		for _, rows := range lo.PartitionBy(rows, func(r *row) *Checkpoint { return r.Checkpoint }) {
			if err := d.runCheckpoint(jobsCtx, s, rows); err != nil {
				return err
			}
		}
		return nil
	})
	return jobs.Wait()
}

// build makes the row's system, and notes the settings that decide its answers.
// Addresses, paths, time limits and concurrency are not among them.
func (r *row) build(ctx context.Context, s *servers) (err error) {
	c := r.Config
	if s.Config.Launched.Embedder && wire.LocalEmbedder(&c) != "" {
		c.Embedder.URL = s.Config.Embedder.URL
	}
	c.Policy.URLs, c.Policy.Model = s.Config.Policy.URLs, s.Config.Policy.Model
	c.Sampling.Temperature = c.Eval.Temperature
	c.Seed = rollout.Seed(r.OwnSeed(), -1, 0, 0) // that of the evaluations in `grpo train`
	r.system, err = s.registry.Build(ctx, r.System, c)
	if err != nil {
		return err
	}
	r.settings = c.EvalPins(r.system.Settings)
	maps.Copy(r.settings, map[string]string{
		"system": r.System, "seed": fmt.Sprint(r.OwnSeed()),
		"policy.tokenizer": s.Tokenizer.Hash(), "policy.context_tokens": fmt.Sprint(s.ContextTokens),
	})
	for name, value := range r.system.Identity {
		r.settings["uses "+name] = value
	}
	return nil
}

// openRecords gives the row its answers, and its saved memories if its system saves any.
func (e *evaluation) openRecords(r *row, weights string) (err error) {
	r.settings["weights"] = weights
	r.file, r.journal, err = e.folder.open(answersDir, ".json", ".jsonl", r.settings, r.system.Origins)
	r.file += ".jsonl"
	if err != nil || r.system.Builds == nil {
		return err
	}
	settings := maps.Clone(r.system.Builds)
	settings["weights"] = weights
	origins := maps.Clone(r.system.Origins)
	maps.DeleteFunc(origins, func(role, _ string) bool { return role != "embedder" }) // the others only answer
	r.memories, r.times, err = e.folder.open(memoriesDir, "/settings.json", "/times.jsonl", settings, origins)
	return err
}

// reportFailures warns of failures, which are an error only if there is nothing else.
func (e *evaluation) reportFailures(s Summary) error {
	scored, last := 0, ""
	for _, name := range s.Order {
		r := s.Systems[name]
		scored += r.Scored
		if r.Failed > 0 {
			last = r.LastError
			advice := "the same command tries them again"
			if r.TooLong == r.Failed {
				advice = "they need a longer context"
			}
			e.log.Warn(fmt.Sprintf("%s: %d of %d answers failed and are not in its accuracy; %s. The last: %s", name, r.Failed, r.Failed+r.Scored, advice, last))
		}
	}
	if scored == 0 {
		return fmt.Errorf("no answer could be scored; the last failure: %s", last)
	}
	return nil
}

// mapped returns f of each item.
func mapped[T, U any](items []T, f func(T) U) (results []U) {
	for _, item := range items {
		results = append(results, f(item))
	}
	return results
}

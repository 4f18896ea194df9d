package eval

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
)

// dispatcher keeps the policy busy within bounded memory. A job, which is one
// row's attempt at one task, starts as soon as there is room, whichever tasks
// and systems are still at work.
type dispatcher struct {
	*evaluation
	jobs  *errgroup.Group
	judge *judge
	// live bounds the memories. There are a few more than the requests allowed,
	// so that a free slot always finds a request waiting.
	live *semaphore.Weighted
	// open bounds the jobs, those that wait for the judge included.
	open *semaphore.Weighted
	// asking and grading bound the questions that jobs work on besides one each.
	asking, grading chan struct{}
	// answering counts the jobs that may still call the policy.
	answering sync.WaitGroup
	// outOfMoves tells the user once that the limit on moves ends episodes.
	outOfMoves sync.Once
}

func newDispatcher(e *evaluation, jobs *errgroup.Group, judge *judge, concurrency int) *dispatcher {
	live := int64(concurrency + concurrency/8 + 1)
	return &dispatcher{
		evaluation: e, jobs: jobs, judge: judge,
		live: semaphore.NewWeighted(live), open: semaphore.NewWeighted(3 * live),
		asking: make(chan struct{}, live), grading: make(chan struct{}, judge.concurrency),
	}
}

// runCheckpoint starts the jobs of rows that share their weights.
func (d *dispatcher) runCheckpoint(ctx context.Context, s *servers, rows []*row) error {
	weights, err := s.weightsOf(ctx, rows[0].Checkpoint)
	if err != nil {
		return err
	}
	for _, r := range rows {
		if err := d.openRecords(r, weights); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(rows, (*row).unfinished) {
		// Weights change only once the last checkpoint's answers are in; its judging goes on meanwhile.
		d.answering.Wait()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := s.load(ctx, rows[0].Checkpoint); err != nil {
			return err
		}
	}
	return d.dispatch(ctx, rows)
}

// dispatch starts the rows' jobs task by task, so that the rows share one copy
// of a task, and its prefixes are still cached when the next row comes.
func (d *dispatcher) dispatch(ctx context.Context, rows []*row) error {
	for _, s := range setsOf(rows) {
		for place, info := range s.tasks {
			t, err := s.Task(place)
			if err != nil {
				return err
			}
			corpus := sync.OnceValue(func() *diagnose.Corpus { return diagnose.NewCorpus(t) })
			for _, r := range rows {
				i := slices.Index(r.sets, s)
				for repeat := 0; i >= 0 && repeat < len(r.attempts[i][place]); repeat++ {
					j := &job{dispatcher: d, row: r, task: asQuestion(t), info: info, corpus: corpus, set: i, place: place, repeat: repeat}
					if err := j.start(ctx); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

// setsOf returns the rows' sets, each once.
func setsOf(rows []*row) (sets []*set) {
	for _, r := range rows {
		for _, s := range r.sets {
			if !slices.Contains(sets, s) {
				sets = append(sets, s)
			}
		}
	}
	return sets
}

// start waits for room, and leaves the job to run.
func (j *job) start(ctx context.Context) error {
	if j.open.Acquire(ctx, 1) != nil || j.live.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	j.answering.Add(1)
	j.jobs.Go(func() error {
		defer j.open.Release(1)
		err := j.answer(ctx)
		j.live.Release(1)
		j.answering.Done()
		if err == nil {
			j.row.attempts[j.set][j.place][j.repeat], err = j.grade(ctx)
		}
		return err
	})
	return nil
}

// inParallel calls work for each number below n: one at a time, and as many more
// as spare has room for. A system that answers in turn can thus never stall another job.
func inParallel(ctx context.Context, spare chan struct{}, n int, work func(context.Context, int) error) error {
	workers, workCtx := errgroup.WithContext(ctx)
	own := make(chan struct{}, 1)
	for i := 0; i < n && workCtx.Err() == nil; i++ {
		slot := own
		select {
		case own <- struct{}{}:
		case spare <- struct{}{}:
			slot = spare
		}
		workers.Go(func() error {
			defer func() { <-slot }()
			return work(workCtx, i)
		})
	}
	return cmp.Or(workers.Wait(), context.Cause(ctx))
}

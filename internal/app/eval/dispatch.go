package eval

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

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
	asking, grading *semaphore.Weighted
	// answering counts the jobs that may still call the policy.
	answering sync.WaitGroup
}

func newDispatcher(e *evaluation, jobs *errgroup.Group, judge *judge, concurrency int) *dispatcher {
	live := int64(concurrency + concurrency/8 + 1)
	return &dispatcher{
		evaluation: e, jobs: jobs, judge: judge,
		live: semaphore.NewWeighted(live), open: semaphore.NewWeighted(3 * live),
		asking: semaphore.NewWeighted(live), grading: semaphore.NewWeighted(int64(judge.concurrency)),
	}
}

// dispatch starts the rows' jobs task by task, so that the rows share one copy
// of a task, and its prefixes are still cached when the next row comes.
func (d *dispatcher) dispatch(ctx context.Context, rows []*row) error {
	for _, s := range setsOf(rows) {
		for place := range s.heads {
			t, err := s.Task(place)
			if err != nil {
				return err
			}
			corpus := sync.OnceValue(func() *diagnose.Corpus { return diagnose.NewCorpus(t) })
			for _, r := range rows {
				i := slices.Index(r.sets, s)
				for repeat := 0; i >= 0 && repeat < len(r.attempts[i][place]); repeat++ {
					j := &job{dispatcher: d, row: r, set: s, task: asQuestion(t), corpus: corpus, place: place, repeat: repeat}
					if err := d.start(ctx, j, &r.attempts[i][place][repeat]); err != nil {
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

func (d *dispatcher) start(ctx context.Context, j *job, into *attempt) error {
	if d.open.Acquire(ctx, 1) != nil || d.live.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	d.answering.Add(1)
	d.jobs.Go(func() (err error) {
		defer d.open.Release(1)
		err = j.answer(ctx)
		d.live.Release(1)
		d.answering.Done()
		if err != nil {
			return err
		}
		*into, err = j.grade(ctx)
		return err
	})
	return nil
}

// inParallel calls work for each item: in one goroutine at least, and in as many
// more as spare has room for. A system that answers in turn can thus never stall another job.
func inParallel(ctx context.Context, spare *semaphore.Weighted, items []int, work func(context.Context, int) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	wanted, enough := context.WithCancel(ctx)
	defer enough()
	var taken atomic.Int64
	worker := func() error {
		for ctx.Err() == nil {
			i := int(taken.Add(1)) - 1
			if i >= len(items)-1 {
				enough()
			}
			if i >= len(items) {
				return nil
			}
			if err := work(ctx, items[i]); err != nil {
				return err
			}
		}
		return context.Cause(ctx)
	}
	workers.Go(worker)
	for n := 1; n < len(items) && spare.Acquire(wanted, 1) == nil; n++ {
		workers.Go(func() error {
			defer spare.Release(1)
			return worker()
		})
	}
	return workers.Wait()
}

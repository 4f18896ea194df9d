package remote

// Invariant: a text that a caller waits for has exactly one job in
// Batcher.jobs. That job is in the queue or in one flight, and it is finished
// exactly once. The queue holds a job only while every flight is taken, so
// nothing waits for a timer. A job that nobody waits for is never sent, and a
// flight that nobody waits for is cancelled.

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/memroll/memroll/internal/platform/fault"
)

// ErrClosed is the error of a [Batcher] after Close.
var ErrClosed = errors.New("the connection to the server is closed")

// BatcherOptions are a [Batcher]'s bounds, each at least 1.
type BatcherOptions struct {
	MaxBatch int // texts in one call
	InFlight int // calls at once
	Cached   int // results remembered
}

// A Batcher joins the texts of concurrent callers into few calls, and sends a
// text again only if its result has left the cache. Failures are not remembered.
type Batcher[V any] struct {
	call    func(context.Context, []string) ([]V, error)
	options BatcherOptions
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	jobs    map[digest]*job[V]
	queue   []*job[V]
	flights int
	cache   *simplelru.LRU[digest, V]
}

// A digest stands for a text, so that a long one takes no more of the cache.
type digest [sha256.Size]byte

type job[V any] struct {
	key     digest
	text    string
	waiters int
	follows bool       // a text of the same caller
	flight  *flight[V] // nil while queued
	done    chan struct{}
	result  V
	err     error
}

func (j *job[V]) awaited() bool { return j.waiters > 0 }

type flight[V any] struct {
	jobs   []*job[V]
	cancel context.CancelFunc
}

// NewBatcher returns a Batcher over call, which does its own retries. When call
// fails with a [fault.Isolated] error, the batch is halved until the text at
// fault is alone.
func NewBatcher[V any](call func(ctx context.Context, texts []string) ([]V, error), o BatcherOptions) *Batcher[V] {
	b := &Batcher[V]{call: call, jobs: map[digest]*job[V]{}, options: o}
	b.cache, _ = simplelru.NewLRU[digest, V](o.Cached, nil) // fails only for a size below 1
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Get returns one result for each text. All of them are asked for at once.
func (b *Batcher[V]) Get(ctx context.Context, texts []string) ([]V, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	results, jobs, keys := make([]V, len(texts)), make([]*job[V], len(texts)), make([]digest, len(texts))
	for i, text := range texts {
		keys[i] = sha256.Sum256([]byte(text))
	}
	b.mu.Lock()
	if b.ctx.Err() != nil {
		b.mu.Unlock()
		return nil, ErrClosed
	}
	queued := len(b.queue)
	for i, key := range keys {
		if result, ok := b.cache.Get(key); ok {
			results[i] = result
		} else {
			jobs[i] = b.join(key, texts[i])
		}
	}
	for _, j := range b.queue[min(queued+1, len(b.queue)):] {
		j.follows = true
	}
	b.dispatch()
	b.mu.Unlock()

	for i, j := range jobs {
		if j == nil {
			continue
		}
		var err error
		select {
		case <-j.done:
			results[i], err = j.result, j.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-b.ctx.Done():
			err = ErrClosed
		}
		if err != nil {
			b.leave(jobs)
			return nil, err
		}
	}
	return results, nil
}

// Close fails every waiting caller with [ErrClosed], and returns when the calls
// in flight have.
func (b *Batcher[V]) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.running.Wait()
}

// join needs b.mu.
func (b *Batcher[V]) join(key digest, text string) *job[V] {
	j := b.jobs[key]
	if j == nil {
		j = &job[V]{key: key, text: text, done: make(chan struct{})}
		b.jobs[key] = j
		b.queue = append(b.queue, j)
	}
	j.waiters++
	return j
}

func (b *Batcher[V]) leave(jobs []*job[V]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range jobs {
		if j == nil {
			continue
		}
		j.waiters--
		f := j.flight
		switch {
		case f == nil && !j.awaited():
			b.forget(j)
		case f != nil && !slices.ContainsFunc(f.jobs, (*job[V]).awaited):
			f.cancel()
			b.forget(f.jobs...) // a later caller must not join a cancelled flight
		}
	}
	b.queue = slices.DeleteFunc(b.queue, func(j *job[V]) bool { return !j.awaited() })
}

// forget needs b.mu.
func (b *Batcher[V]) forget(jobs ...*job[V]) {
	for _, j := range jobs {
		if b.jobs[j.key] == j {
			delete(b.jobs, j.key)
		}
	}
}

// dispatch fills the free flights from the queue. It needs b.mu.
func (b *Batcher[V]) dispatch() {
	for len(b.queue) > 0 && b.flights < b.options.InFlight && b.ctx.Err() == nil {
		n := b.nextBatch()
		ctx, cancel := context.WithCancel(b.ctx)
		f := &flight[V]{jobs: slices.Clone(b.queue[:n]), cancel: cancel}
		b.queue = slices.Delete(b.queue, 0, n)
		for _, j := range f.jobs {
			j.flight = f
		}
		b.flights++
		b.running.Go(func() {
			defer cancel()
			b.send(ctx, f.jobs)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.flights--
			b.dispatch()
		})
	}
}

// nextBatch returns how many jobs the next flight takes. It ends between two
// callers' texts where it can, as the rest would cost their caller a second
// round trip. It needs b.mu.
func (b *Batcher[V]) nextBatch() int {
	most := min(len(b.queue), b.options.MaxBatch)
	for n := most; n > 0; n-- {
		if n == len(b.queue) || !b.queue[n].follows {
			return n
		}
	}
	return most
}

// send finishes every one of jobs.
func (b *Batcher[V]) send(ctx context.Context, jobs []*job[V]) {
	texts := make([]string, len(jobs))
	for i, j := range jobs {
		texts[i] = j.text
	}
	results, err := b.call(ctx, texts)
	if fault.IsIsolated(err) && len(jobs) > 1 {
		b.send(ctx, jobs[:len(jobs)/2])
		b.send(ctx, jobs[len(jobs)/2:])
		return
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		err = ErrClosed
	} else if err == nil && len(results) != len(jobs) {
		err = fmt.Errorf("the server returned %d results for %d texts", len(results), len(jobs))
	}
	b.forget(jobs...)
	for i, j := range jobs {
		j.err = err
		if err == nil {
			j.result = results[i]
			b.cache.Add(j.key, j.result)
		}
		close(j.done)
	}
}

package embed

// Invariant: a text that a caller waits for has exactly one job in
// Batcher.jobs. That job is in the queue or in one flight, and it is finished
// exactly once. The queue holds a job only while every flight is taken, so
// nothing waits for a timer. A job that nobody waits for is never sent, and a
// flight that nobody waits for is cancelled.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/memroll/memroll/internal/platform/fault"
)

// ErrClosed is the error of a [Batcher] after Close.
var ErrClosed = errors.New("the embedder is closed")

// BatcherOptions are a [Batcher]'s bounds. A zero value takes the default.
type BatcherOptions struct {
	MaxBatch   int // texts in one call; 128
	InFlight   int // calls at once; 8
	CacheBytes int // 64 MB; negative turns the cache off
}

// A Batcher joins the texts of concurrent callers into few calls, and sends a
// text again only if it has left the cache.
type Batcher struct {
	call    func(context.Context, []string) ([][]float32, error)
	options BatcherOptions
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	jobs    map[string]*job
	queue   []*job
	flights int
	cache   *simplelru.LRU[string, []float32]
	cached  int // bytes
	size    int // of every vector so far
}

type job struct {
	text    string
	waiters int
	follows bool    // a text of the same caller
	flight  *flight // nil while queued
	done    chan struct{}
	vector  []float32
	err     error
}

type flight struct {
	jobs    []*job
	waiters int // of all its jobs
	cancel  context.CancelFunc
}

// NewBatcher returns a Batcher over call, which does its own retries. When call
// fails with a [fault.Isolated] error, the batch is halved until the text at
// fault is alone.
func NewBatcher(call func(ctx context.Context, texts []string) ([][]float32, error), o BatcherOptions) *Batcher {
	b := &Batcher{call: call, jobs: map[string]*job{}, options: BatcherOptions{
		MaxBatch:   cmp.Or(max(o.MaxBatch, 0), 128),
		InFlight:   cmp.Or(max(o.InFlight, 0), 8),
		CacheBytes: cmp.Or(o.CacheBytes, 64<<20),
	}}
	b.cache, _ = simplelru.NewLRU[string, []float32](math.MaxInt, nil) // bounded by bytes, in remember
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Embed returns one vector for each text. All of them are asked for at once.
func (b *Batcher) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	vectors, jobs := make([][]float32, len(texts)), make([]*job, len(texts))
	b.mu.Lock()
	if b.ctx.Err() != nil {
		b.mu.Unlock()
		return nil, ErrClosed
	}
	queued := len(b.queue)
	for i, text := range texts {
		if vector, ok := b.cache.Get(text); ok {
			vectors[i] = vector
		} else {
			jobs[i] = b.join(text)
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
			vectors[i], err = j.vector, j.err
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
	return vectors, nil
}

// Close fails every waiting caller with [ErrClosed], and returns when the calls
// in flight have.
func (b *Batcher) Close() {
	b.mu.Lock()
	b.stop()
	b.mu.Unlock()
	b.running.Wait()
}

// join needs b.mu.
func (b *Batcher) join(text string) *job {
	j := b.jobs[text]
	if j == nil {
		// A copy, or the cache would pin the completion that the text was cut from.
		j = &job{text: strings.Clone(text), done: make(chan struct{})}
		b.jobs[j.text] = j
		b.queue = append(b.queue, j)
	}
	j.waiters++
	if j.flight != nil {
		j.flight.waiters++
	}
	return j
}

func (b *Batcher) leave(jobs []*job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range jobs {
		if j == nil {
			continue
		}
		j.waiters--
		if f := j.flight; f != nil {
			f.waiters--
			if f.waiters == 0 {
				f.cancel()
				b.forget(f.jobs...) // a later caller must not join a cancelled flight
			}
		} else if j.waiters == 0 {
			b.forget(j)
		}
	}
	b.queue = slices.DeleteFunc(b.queue, func(j *job) bool { return j.waiters == 0 })
}

// forget needs b.mu.
func (b *Batcher) forget(jobs ...*job) {
	for _, j := range jobs {
		if b.jobs[j.text] == j {
			delete(b.jobs, j.text)
		}
	}
}

// dispatch fills the free flights from the queue. It needs b.mu.
func (b *Batcher) dispatch() {
	for len(b.queue) > 0 && b.flights < b.options.InFlight && b.ctx.Err() == nil {
		n := b.nextBatch()
		ctx, cancel := context.WithCancel(b.ctx)
		f := &flight{jobs: slices.Clone(b.queue[:n]), cancel: cancel}
		b.queue = slices.Delete(b.queue, 0, n)
		for _, j := range f.jobs {
			j.flight = f
			f.waiters += j.waiters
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
func (b *Batcher) nextBatch() int {
	most := min(len(b.queue), b.options.MaxBatch)
	for n := most; n > 0; n-- {
		if n == len(b.queue) || !b.queue[n].follows {
			return n
		}
	}
	return most
}

// send finishes every one of jobs.
func (b *Batcher) send(ctx context.Context, jobs []*job) {
	texts := make([]string, len(jobs))
	for i, j := range jobs {
		texts[i] = j.text
	}
	vectors, err := b.call(ctx, texts)
	if err != nil && fault.IsIsolated(err) && len(jobs) > 1 {
		b.send(ctx, jobs[:len(jobs)/2])
		b.send(ctx, jobs[len(jobs)/2:])
		return
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx.Err() != nil {
		err = ErrClosed
	} else if err == nil {
		err = b.check(vectors, len(jobs))
	}
	b.forget(jobs...)
	for i, j := range jobs {
		j.err = err
		if err == nil {
			j.vector = vectors[i]
			b.remember(j.text, j.vector)
		}
		close(j.done)
	}
}

// check needs b.mu.
func (b *Batcher) check(vectors [][]float32, want int) error {
	if len(vectors) != want {
		return fmt.Errorf("the embedder returned %d vectors for %d texts", len(vectors), want)
	}
	for _, v := range vectors {
		if len(v) == 0 {
			return errors.New("the embedder returned an empty vector")
		}
		b.size = cmp.Or(b.size, len(v))
		if len(v) != b.size {
			return fault.Errorf(fault.Fatal, "the embedder's vectors changed in size from %d to %d; serve the same model for the whole run", b.size, len(v))
		}
	}
	return nil
}

// remember needs b.mu.
func (b *Batcher) remember(text string, vector []float32) {
	const overhead = 160 // of a map entry and a list element
	cost := func(text string, vector []float32) int { return len(text) + 4*len(vector) + overhead }
	if b.cache.Contains(text) || cost(text, vector) > b.options.CacheBytes {
		return
	}
	b.cache.Add(text, vector)
	b.cached += cost(text, vector)
	for b.cached > b.options.CacheBytes {
		text, vector, _ := b.cache.RemoveOldest()
		b.cached -= cost(text, vector)
	}
}

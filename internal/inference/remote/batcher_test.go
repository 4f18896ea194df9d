package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A backend takes a second of fake time for a call. It embeds a number as
// itself, rejects "bad", fails on "down" and gives one vector for any call with "one".
type backend struct {
	mu         sync.Mutex
	calls      []string
	open, peak int
	cancelled  int
}

func (b *backend) call(ctx context.Context, texts []string) ([][]float32, error) {
	b.mu.Lock()
	b.calls = append(b.calls, strings.Join(texts, " "))
	b.open++
	b.peak = max(b.peak, b.open)
	b.mu.Unlock()
	select {
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.open--
	switch {
	case ctx.Err() != nil:
		b.cancelled++
		return nil, ctx.Err()
	case slices.Contains(texts, "bad"):
		return nil, fault.Errorf(fault.Isolated, "bad text")
	case slices.Contains(texts, "down"):
		return nil, errors.New("down")
	case slices.Contains(texts, "one"):
		return [][]float32{{1, 2}}, nil
	}
	vectors := make([][]float32, len(texts))
	for i, text := range texts {
		n, _ := strconv.Atoi(text)
		vectors[i] = []float32{float32(n)}
	}
	return vectors, nil
}

type fixture struct {
	*backend
	*Batcher[[]float32]
	t *testing.T
}

func withBatcher(t *testing.T, o BatcherOptions, test func(fixture)) {
	synctest.Test(t, func(t *testing.T) {
		b := &backend{}
		o.MaxBatch, o.InFlight, o.Cached = cmp.Or(o.MaxBatch, 128), cmp.Or(o.InFlight, 8), cmp.Or(o.Cached, 1000)
		r := fixture{b, NewBatcher(b.call, o), t}
		defer r.Close()
		test(r)
	})
}

// start embeds the words of text. The channel gets the error, once the vectors have been checked.
func (r fixture) start(ctx context.Context, text string) <-chan error {
	done := make(chan error, 1)
	go func() {
		vectors, err := r.Get(ctx, strings.Fields(text))
		if got := strings.NewReplacer("[", "", "]", "").Replace(fmt.Sprint(vectors)); err == nil && got != text {
			r.t.Errorf("the vectors of %q are %v", text, vectors)
		}
		done <- err
	}()
	synctest.Wait()
	return done
}

func (r fixture) embed(text string) <-chan error { return r.start(r.t.Context(), text) }

func (r fixture) succeed(results ...<-chan error) {
	r.t.Helper()
	for _, done := range results {
		if err := <-done; err != nil {
			r.t.Error(err)
		}
	}
}

func (r fixture) expectCalls(want ...string) {
	r.t.Helper()
	synctest.Wait()
	if !slices.Equal(r.calls, want) {
		r.t.Errorf("calls = %q, want %q", r.calls, want)
	}
}

func TestACallerWaitsOneRoundTripHoweverManyTextsItHas(t *testing.T) {
	withBatcher(t, BatcherOptions{MaxBatch: 2}, func(r fixture) {
		start := time.Now()
		r.succeed(r.embed("1 2 3 2 4 5"))
		if waited := time.Since(start); waited != time.Second || len(r.calls) != 3 {
			r.t.Errorf("waited %v for %q", waited, r.calls)
		}
	})
}

func TestTextsAreBatchedJoinedAndCached(t *testing.T) {
	withBatcher(t, BatcherOptions{InFlight: 1}, func(r fixture) {
		r.succeed(r.embed("1"), r.embed("2 1"), r.embed("3 2"), r.embed("4"))
		r.succeed(r.embed("4 3 2 1"), r.embed(""))
		r.expectCalls("1", "2 3 4")
	})
}

func TestTheCacheIsBounded(t *testing.T) {
	withBatcher(t, BatcherOptions{Cached: 2}, func(r fixture) {
		for _, text := range []string{"1", "2", "1", "3", "1", "2"} {
			r.succeed(r.embed(text))
		}
		r.expectCalls("1", "2", "3", "2")
		if r.cache.Len() != 2 || len(r.jobs) != 0 {
			r.t.Errorf("%d results and %d jobs are held", r.cache.Len(), len(r.jobs))
		}
	})
}

func TestOneCallersCancellationSparesTheOthers(t *testing.T) {
	withBatcher(t, BatcherOptions{InFlight: 1}, func(r fixture) {
		ctx, cancel := context.WithCancel(r.t.Context())
		flying, queued := r.start(ctx, "1"), r.start(ctx, "2 3")
		other := r.embed("1 3")
		cancel()
		if !errors.Is(<-flying, context.Canceled) || !errors.Is(<-queued, context.Canceled) {
			r.t.Error("a cancelled caller got no cancellation")
		}
		r.succeed(other)
		r.expectCalls("1", "3")
	})
}

func TestACallThatNobodyWaitsForIsCancelled(t *testing.T) {
	withBatcher(t, BatcherOptions{}, func(r fixture) {
		ctx, cancel := context.WithCancel(r.t.Context())
		first := r.start(ctx, "1")
		cancel()
		<-first
		r.succeed(r.embed("1"))
		if r.cancelled != 1 {
			r.t.Errorf("%d calls were cancelled", r.cancelled)
		}
	})
}

func TestOneRejectedTextFailsOnlyItsCaller(t *testing.T) {
	withBatcher(t, BatcherOptions{InFlight: 1}, func(r fixture) {
		first, before, bad, after := r.embed("0"), r.embed("1 2"), r.embed("3 bad"), r.embed("4 3")
		r.succeed(first, before, after)
		if err := <-bad; !fault.IsIsolated(err) {
			r.t.Errorf("err = %v", err)
		}
	})
}

func TestAFailureIsNeitherSplitNorCached(t *testing.T) {
	withBatcher(t, BatcherOptions{}, func(r fixture) {
		if <-r.embed("1 down") == nil {
			r.t.Error("no error")
		}
		r.succeed(r.embed("1"))
		r.expectCalls("1 down", "1")
	})
}

func TestAWrongCountIsAnError(t *testing.T) {
	withBatcher(t, BatcherOptions{}, func(r fixture) {
		if err := <-r.embed("one 2"); err == nil || !strings.Contains(err.Error(), "1 results for 2 texts") {
			r.t.Errorf("err = %v", err)
		}
	})
}

func TestCloseFailsEveryCaller(t *testing.T) {
	withBatcher(t, BatcherOptions{InFlight: 1}, func(r fixture) {
		flying, queued := r.embed("1"), r.embed("2")
		r.Close()
		for _, done := range []<-chan error{flying, queued, r.embed("3")} {
			if err := <-done; !errors.Is(err, ErrClosed) {
				r.t.Errorf("err = %v", err)
			}
		}
		r.expectCalls("1")
	})
}

func TestEveryPatientCallerGetsItsOwnVectorsAmidCancellations(t *testing.T) {
	withBatcher(t, BatcherOptions{MaxBatch: 4, InFlight: 3, Cached: 6}, func(r fixture) {
		random := rand.New(rand.NewPCG(1, 2))
		var patient []<-chan error
		for range 500 {
			text := fmt.Sprint(random.IntN(40), random.IntN(40), random.IntN(40))
			if random.IntN(3) == 0 {
				patient = append(patient, r.embed(text))
			} else {
				ctx, cancel := context.WithTimeout(r.t.Context(), time.Duration(random.IntN(15))*100*time.Millisecond)
				defer cancel()
				r.start(ctx, text)
			}
			time.Sleep(time.Duration(random.IntN(5)) * 100 * time.Millisecond)
		}
		r.succeed(patient...)
		time.Sleep(time.Minute)
		if r.backend.mu.Lock(); r.peak != 3 || r.cancelled == 0 {
			r.t.Errorf("peak = %d, cancelled = %d", r.peak, r.cancelled)
		}
		r.backend.mu.Unlock()
	})
}

func TestAFullBatchEndsBetweenTwoCallersTexts(t *testing.T) {
	withBatcher(t, BatcherOptions{MaxBatch: 4, InFlight: 1}, func(r fixture) {
		r.succeed(r.embed("1"), r.embed("2 3 4"), r.embed("5 6"), r.embed("7 8"))
		r.expectCalls("1", "2 3 4", "5 6 7 8")
	})
}

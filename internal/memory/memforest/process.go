package memforest

// Invariant: only the goroutine that called Process changes the forest. A job
// reads what no job of its stage changes, and hands back a change to a place
// that is its own. So the order in which jobs finish decides nothing, and each
// that finished is saved, whatever becomes of the others.

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// processor is one call of Process.
type processor struct {
	*Forest
	ask.Models
	usage memsys.Usage
	// unusable is why a job's result could not be applied or saved.
	unusable error
}

// Process does the work that changes have left: it extracts facts, merges those
// that say the same, routes them to trees, and refreshes the dirty paths. After
// an error it can be called again, here or on the saved file, and goes on from
// the calls that finished.
func (f *Forest) Process(ctx context.Context, m ask.Models) (memsys.Usage, error) {
	if err := f.CheckEmbedder(m); err != nil || !f.state.Pending {
		return memsys.Usage{}, err
	}
	s := &processor{Forest: f, Models: m}
	for _, stage := range []func(context.Context) error{s.extract, s.canonicalise, s.summarise, s.embedNodes} {
		if err := stage(ctx); err != nil {
			return s.usage, err
		}
	}
	f.state.Pending, f.state.Rebuilding = false, false
	return s.usage, f.save(ctx)
}

// job calls a model, and returns the change that follows from the reply.
type job func(context.Context) (apply func(), err error)

// run runs the jobs side by side. One transaction saves all of those that
// finished during the one before, so the disk does not set the pace.
func (s *processor) run(ctx context.Context, stage string, jobs []job) error {
	if len(jobs) == 0 {
		return nil
	}
	if s.Progress != nil {
		s.Progress(stage)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		apply func()
		usage memsys.Usage
	}
	results := make(chan result, len(jobs))
	var failed error
	go func() {
		defer close(results)
		g, ctx := errgroup.WithContext(ctx)
		g.SetLimit(s.settings.Concurrency)
		for _, j := range jobs {
			g.Go(func() error {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				ctx, meter := ask.Meter(ctx)
				apply, err := j(ctx)
				if err == nil {
					results <- result{apply, *meter}
				}
				return err
			})
		}
		failed = g.Wait()
	}()
	for r := range results {
		if s.unusable != nil {
			continue
		}
		s.usage.Add(r.usage)
		s.state.Cost.Add(r.usage)
		r.apply()
		if s.unusable == nil && len(results) == 0 {
			s.unusable = s.save(ctx)
		}
		if s.unusable != nil {
			cancel()
		}
	}
	return cmp.Or(s.unusable, failed)
}

// embedding is a text, and what to do with its vector.
type embedding struct {
	text string
	set  func([]float32)
}

// embedBatch is how many texts one job embeds.
const embedBatch = 256

func (s *processor) embedAll(ctx context.Context, all []embedding) error {
	var jobs []job
	for batch := range slices.Chunk(all, embedBatch) {
		jobs = append(jobs, func(ctx context.Context) (func(), error) {
			vectors, err := retrieval.Embed(ctx, s.Embedder, lo.Map(batch, func(e embedding, _ int) string { return e.text })...)
			vectors = retrieval.Units(vectors)
			return func() {
				s.unusable = s.checkSize(vectors[0])
				if s.unusable != nil {
					return
				}
				s.state.Embedder, s.state.Dimensions = s.EmbedderName, len(vectors[0])
				for i, e := range batch {
					e.set(vectors[i])
				}
			}, err
		})
	}
	return s.run(ctx, fmt.Sprintf("texts to embed: %d", len(all)), jobs)
}

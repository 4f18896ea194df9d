package systems

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/rollout"
)

// checked is the outermost layer of every memory. It keeps the interface's
// promises on concurrency, sources, time, cost and errors, so that the layers inside
// need only let answers run together.
type checked struct {
	inner  factory.Memory
	tokens func(string) int

	mu sync.RWMutex
	// held has every source ever ingested, and is true until it is forgotten.
	held map[memsys.Source]bool
	// broken ends the memory's use, as a change that failed may be half made.
	broken error
	// spent is the latest change's time in policy calls, from which each answer's counts on.
	spent time.Duration
}

var errClosed = errors.New("the memory is closed")

func (g *checked) Ingest(ctx context.Context, documents []memsys.Document) (u memsys.Usage, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.broken != nil || len(documents) == 0 {
		return u, g.broken
	}
	for _, d := range documents {
		if _, used := g.held[d.Source]; used || d.Source < 0 {
			g.broken = fmt.Errorf("source %d is negative or was ingested before; give each document a new number from 0", d.Source)
			return u, g.broken
		}
		g.held[d.Source] = true
	}
	return g.change(ctx, func(ctx context.Context) error { return g.inner.Ingest(ctx, slices.Clone(documents)) })
}

func (g *checked) change(ctx context.Context, do func(context.Context) error) (memsys.Usage, error) {
	ctx, used := ask.Meter(rollout.WithClock(ctx, 0))
	g.broken = memsys.Classify(ctx, do(ctx))
	g.spent = rollout.Spent(ctx)
	return *used, g.broken
}

func (g *checked) Forget(ctx context.Context, sources ...memsys.Source) (u memsys.Usage, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sources = memsys.Union(slices.DeleteFunc(slices.Clone(sources), func(s memsys.Source) bool { return !g.held[s] }))
	if g.broken != nil || len(sources) == 0 {
		return u, g.broken
	}
	for _, s := range sources {
		g.held[s] = false
	}
	return g.change(ctx, func(ctx context.Context) error { return g.inner.Forget(ctx, sources) })
}

func (g *checked) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.broken != nil {
		return memsys.Answer{}, g.broken
	}
	if q.Index < 0 {
		return memsys.Answer{}, fmt.Errorf("a question's index is %d; count from 0", q.Index)
	}
	a, err := factory.Metered(rollout.WithClock(ctx, g.spent), q, g.inner.Answer)
	if err != nil {
		return memsys.Answer{Usage: a.Usage}, err
	}
	if q.UnitsOnly {
		a.Text = ""
	}
	a.Units = cloneUnits(a.Units)
	return a, nil
}

func (g *checked) Contents(ctx context.Context) (memsys.Contents, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.broken != nil {
		return memsys.Contents{}, g.broken
	}
	c, err := g.inner.Contents(ctx)
	c.Units = cloneUnits(c.Units)
	c.Tokens += lo.SumBy(c.Units, func(u memsys.Unit) int { return g.tokens(u.Text) })
	return c, memsys.Classify(ctx, err)
}

func (g *checked) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	inner := g.inner
	g.inner, g.broken = nil, errClosed
	if inner == nil {
		return nil
	}
	return inner.Close()
}

func cloneUnits(units []memsys.Unit) []memsys.Unit {
	units = slices.Clone(units)
	for i := range units {
		units[i].Sources = slices.Clone(units[i].Sources)
	}
	return units
}

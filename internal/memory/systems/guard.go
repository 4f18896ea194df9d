package systems

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
)

// classify makes an error concern only its task, unless it ends the run.
func classify(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.Isolate(err)
}

// guarded is the outermost layer of every memory. It keeps the interface's
// promises on concurrency, sources, time and errors, so that the layers inside
// need only let answers run together.
type guarded struct {
	inner  memsys.Memory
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

func (g *guarded) Ingest(ctx context.Context, documents []memsys.Document) (u memsys.Usage, err error) {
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
	ctx = rollout.WithClock(ctx, 0)
	u, err = g.inner.Ingest(ctx, slices.Clone(documents))
	g.broken, g.spent = classify(ctx, err), rollout.Spent(ctx)
	return u, g.broken
}

func (g *guarded) Forget(ctx context.Context, sources ...memsys.Source) (u memsys.Usage, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	sources = sorted(slices.DeleteFunc(slices.Clone(sources), func(s memsys.Source) bool { return !g.held[s] }))
	if g.broken != nil || len(sources) == 0 {
		return u, g.broken
	}
	for _, s := range sources {
		g.held[s] = false
	}
	ctx = rollout.WithClock(ctx, 0)
	u, err = g.inner.Forget(ctx, sources...)
	g.broken, g.spent = classify(ctx, err), rollout.Spent(ctx)
	return u, g.broken
}

func (g *guarded) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.broken != nil {
		return memsys.Answer{}, g.broken
	}
	if q.Index < 0 {
		return memsys.Answer{}, fmt.Errorf("a question's index is %d; count from 0", q.Index)
	}
	a, err := g.inner.Answer(rollout.WithClock(ctx, g.spent), q)
	if err != nil {
		return memsys.Answer{Usage: a.Usage}, classify(ctx, err)
	}
	if q.UnitsOnly {
		a.Text = ""
	}
	a.Units = cloneUnits(a.Units)
	return a, nil
}

func (g *guarded) Contents(ctx context.Context) (memsys.Contents, error) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.broken != nil {
		return memsys.Contents{}, g.broken
	}
	c, err := g.inner.Contents(ctx)
	c.Units = cloneUnits(c.Units)
	for _, u := range c.Units {
		c.Tokens += g.tokens(u.Text)
	}
	return c, classify(ctx, err)
}

func (g *guarded) Close() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	inner := g.inner
	if g.inner, g.broken = nil, errClosed; inner == nil {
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

// sorted returns each of the lists' sources once, ascending.
func sorted(lists ...[]memsys.Source) []memsys.Source {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// without returns the documents that have none of the sources.
func without(documents []memsys.Document, sources []memsys.Source) []memsys.Document {
	return slices.DeleteFunc(slices.Clone(documents), func(d memsys.Document) bool { return slices.Contains(sources, d.Source) })
}

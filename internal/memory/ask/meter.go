package ask

import (
	"context"
	"sync"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// Tally is the work charged to one meter. It is safe for concurrent use.
type Tally struct {
	mu    sync.Mutex
	usage *memsys.Usage
}

type meterKey struct{}

// Meter counts the work done under the returned context. It travels by context
// because models and embedders are shared. Only the innermost meter is charged.
func Meter(ctx context.Context) (context.Context, *Tally) {
	t := &Tally{usage: new(memsys.Usage)}
	return context.WithValue(ctx, meterKey{}, t), t
}

// MeterInto is [Meter] for a usage that exists already, and that nothing else
// may touch while work goes on under the returned context.
func MeterInto(ctx context.Context, u *memsys.Usage) context.Context {
	return context.WithValue(ctx, meterKey{}, &Tally{usage: u})
}

// Usage returns the work so far.
func (t *Tally) Usage() memsys.Usage {
	t.mu.Lock()
	defer t.mu.Unlock()
	return *t.usage
}

// Charge adds work to the context's meter, if it has one.
func Charge(ctx context.Context, work memsys.Usage) {
	if t, ok := ctx.Value(meterKey{}).(*Tally); ok {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.usage.Add(work)
	}
}

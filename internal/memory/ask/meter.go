package ask

import (
	"context"
	"sync"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

type meter struct {
	mu    sync.Mutex
	usage memsys.Usage
}

type meterKey struct{}

// Meter counts the work done under the returned context, and the count may be
// read once that work has ended. It travels by context because models and
// embedders are shared. Only the innermost meter is charged.
func Meter(ctx context.Context) (context.Context, *memsys.Usage) {
	m := &meter{}
	return context.WithValue(ctx, meterKey{}, m), &m.usage
}

// Charge adds work to the context's meter, if it has one.
func Charge(ctx context.Context, work memsys.Usage) {
	if m, ok := ctx.Value(meterKey{}).(*meter); ok {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.usage.Add(work)
	}
}

// MeteredEmbedder charges each text to the context's meter.
type MeteredEmbedder struct{ store.Embedder }

// Embed implements [store.Embedder].
func (e MeteredEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	Charge(ctx, memsys.Usage{Embedded: len(texts)})
	return e.Embedder.Embed(ctx, texts)
}

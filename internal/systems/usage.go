package systems

import (
	"context"

	"github.com/memroll/memroll/internal/memsys"
	"github.com/memroll/memroll/store"
)

type meterKey struct{}

// meter has the work done under the returned context added to u. It travels by
// context because the embedder is shared, and is called from inside the
// environment. Only one goroutine at a time may work under it.
func meter(ctx context.Context, u *memsys.Usage) context.Context {
	return context.WithValue(ctx, meterKey{}, u)
}

func charge(ctx context.Context, work memsys.Usage) {
	if u, ok := ctx.Value(meterKey{}).(*memsys.Usage); ok {
		u.Add(work)
	}
}

type meteredEmbedder struct{ store.Embedder }

func (e meteredEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	charge(ctx, memsys.Usage{Embedded: len(texts)})
	return e.Embedder.Embed(ctx, texts)
}

package systems

import (
	"context"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

// Short names for what nearly every memory does.
var meter, charge = ask.MeterInto, ask.Charge

type meteredEmbedder struct{ store.Embedder }

func (e meteredEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	charge(ctx, memsys.Usage{Embedded: len(texts)})
	return e.Embedder.Embed(ctx, texts)
}

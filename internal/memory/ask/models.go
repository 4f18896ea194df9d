package ask

import (
	"context"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/store"
)

// Models are what a memory calls on its own account.
type Models struct {
	Model    Model
	Embedder store.Embedder
	// EmbedderName is to be saved with any vectors, so that two embedders' never mix.
	EmbedderName string
	// QueryInstruction is put before each query for the embedder.
	QueryInstruction string
}

// EmbedQueries returns a vector for each query.
func (m Models) EmbedQueries(ctx context.Context, queries ...string) ([][]float32, error) {
	texts := make([]string, len(queries))
	for i, q := range queries {
		texts[i] = m.QueryInstruction + q
	}
	return retrieval.Embed(ctx, m.Embedder, texts...)
}

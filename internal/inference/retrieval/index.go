package retrieval

import (
	"context"
	"strings"

	"github.com/memroll/memroll/store"
)

// Options say how an [Index] searches.
type Options struct {
	Embedder store.Embedder
	// QueryInstruction is put before each query, and no text, for the embedder.
	QueryInstruction string
	// Hybrid merges the best of BM25 with the best by cosine; see [Merge].
	Hybrid bool
	// Reranker, which may be nil, serves a hybrid search.
	Reranker Reranker
}

// Index holds texts under ids that count from 0 and are never reused. Searches
// may run together; a change must run alone.
type Index struct {
	o      Options
	texts  []string // by id; empty once removed
	dense  Dense
	sparse BM25
}

// NewIndex returns an empty index.
func NewIndex(o Options) *Index { return &Index{o: o} }

// Add embeds texts, which must not be blank, and gives them consecutive ids
// from the one that it returns. After an error none of them is in the index.
func (x *Index) Add(ctx context.Context, texts []string) (first int, err error) {
	vectors, err := Embed(ctx, x.o.Embedder, texts...)
	if err != nil {
		return 0, err
	}
	first = len(x.texts)
	for i, text := range texts {
		// The vectors are of one size, so only the first can be refused.
		if err := x.dense.Add(first+i, vectors[i]); err != nil {
			return 0, err
		}
		x.texts = append(x.texts, text)
		if x.o.Hybrid {
			x.sparse.Add(first+i, text)
		}
	}
	return first, nil
}

// Remove drops a text, its vector and its terms.
func (x *Index) Remove(id int) {
	x.texts[id] = ""
	x.dense.Remove(id)
	x.sparse.Remove(id)
}

// Search returns the best k texts, apart from the ids in skip. A blank query
// finds nothing.
func (x *Index) Search(ctx context.Context, query string, k int, skip ...int) ([]Hit, error) {
	if len(x.dense.rows) == 0 || strings.TrimSpace(query) == "" {
		return nil, nil
	}
	vectors, err := Embed(ctx, x.o.Embedder, x.o.QueryInstruction+query)
	if err != nil {
		return nil, err
	}
	near, err := x.dense.Search(vectors[0], k, skip...)
	if err != nil || !x.o.Hybrid {
		return near, err
	}
	return Merge(ctx, x.o.Reranker, query, func(id int) string { return x.texts[id] }, k, x.sparse.Search(query, k, skip...), near)
}

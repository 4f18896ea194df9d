//go:build !faiss

package store

// Backend names the vector search that this build uses: "simd" or "faiss".
const Backend = "simd"

// shortlist keeps every row: scoring them all is the search.
func shortlist(rows []row, _ row, _ int) ([]row, error) { return rows, nil }

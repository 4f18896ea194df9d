//go:build !faiss

package store

// shortlist keeps every row: scoring them all is the search.
func shortlist(rows []row, _ row, _ int) ([]row, error) { return rows, nil }

package memsys

import (
	"context"
	"slices"
)

// Union returns each of the lists' sources once, ascending.
func Union(lists ...[]Source) []Source {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Overlap reports whether two lists have a source in common.
func Overlap(a, b []Source) bool {
	return slices.ContainsFunc(a, func(s Source) bool { return slices.Contains(b, s) })
}

// Documents is a store that keeps documents as they are. A system that embeds it
// has only to answer.
type Documents []Document

// Ingest appends the documents.
func (d *Documents) Ingest(_ context.Context, documents []Document) error {
	*d = append(*d, documents...)
	return nil
}

// Forget removes the sources' documents.
func (d *Documents) Forget(_ context.Context, sources []Source) error {
	*d = Without(*d, sources)
	return nil
}

// Contents has a unit for each document.
func (d *Documents) Contents(context.Context) (Contents, error) {
	return Contents{Units: Units(*d)}, nil
}

// Close has nothing to free.
func (d *Documents) Close() error { return nil }

// Without returns the documents that have none of the sources.
func Without(documents []Document, sources []Source) []Document {
	return slices.DeleteFunc(slices.Clone(documents), func(d Document) bool { return slices.Contains(sources, d.Source) })
}

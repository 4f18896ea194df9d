package memsys

import "slices"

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

// Without returns the documents that have none of the sources.
func Without(documents []Document, sources []Source) []Document {
	return slices.DeleteFunc(slices.Clone(documents), func(d Document) bool { return slices.Contains(sources, d.Source) })
}

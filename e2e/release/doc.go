// Package release has only tests. They go on from folders that the programs of
// the first release wrote, which testdata/README.md describes.
package release

// Package release names this release of the programs.
package release

// Name is the release. The members of a fleet must all have the same one, as
// any change may alter a prompt.
const Name = "0.1.0"

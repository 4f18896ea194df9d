// Package release names this release of the programs.
package release

import "runtime/debug"

// Name is the release. The members of a fleet must all have the same one, as
// any change may alter a prompt.
const Name = "0.1.0"

// Commit returns the commit that this program was built from, which tells
// builds between two releases apart, or "" if the build did not record it.
func Commit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				return s.Value
			}
		}
	}
	return ""
}

// Package registry lists the environments that memroll's programs can play
// besides the built-in ones. It knows nothing of how they work.
package registry

import (
	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/examples/cups"
)

// Kinds has a line for each environment, under the name that its tasks give as "env".
func Kinds() env.Kinds {
	return env.Kinds{
		"cups": cups.Kind,
	}
}

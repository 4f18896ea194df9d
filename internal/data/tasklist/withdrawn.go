package tasklist

import (
	"slices"

	"github.com/memroll/memroll/datasets"
)

// Withdrawn reports whether any of the tasks labels a withdrawn value.
func (l *List) Withdrawn() bool { return slices.ContainsFunc(l.sets, (*datasets.Set).Withdrawn) }

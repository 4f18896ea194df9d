package trace

import (
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// FindMember returns the index of the member that a user names: by its number or row, or as best or worst.
func (g Group) FindMember(which string) (int, error) {
	var names []string
	for _, m := range g.Members {
		names = append(names, strings.TrimPrefix(m.Name, "member "))
	}
	ranked := g.Ranked()
	switch {
	case slices.Contains(names, which):
		return slices.Index(names, which), nil
	case which == "best" && len(ranked) > 0:
		return ranked[0], nil
	case which == "worst" && len(ranked) > 0:
		return ranked[len(ranked)-1], nil
	}
	return 0, fault.Inputf("%q has no member %q; choose best, worst or one of %s", g.ID, which, Visible(strings.Join(names, ", ")))
}

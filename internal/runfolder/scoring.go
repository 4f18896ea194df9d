package runfolder

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/memroll/memroll/internal/platform/jsonl"
	"github.com/memroll/memroll/reward"
)

// Scoring says which [reward.Version] gave the rewards of each place. It is in
// order of place, and a period lasts until the next. Empty, it means version 1.
type Scoring []Period

// A Period is a stretch of places that one version of the rules scored.
type Period struct {
	Version   int `json:"version"`
	FromPlace int `json:"from_place"`
}

// At returns the version that scored the group at a place.
func (s Scoring) At(place int) int {
	version := 1
	for _, p := range s {
		if p.FromPlace <= place {
			version = p.Version
		}
	}
	return version
}

// from returns s with version from a place on, whatever s says of those places.
func (s Scoring) from(place, version int) Scoring {
	earlier := slices.DeleteFunc(slices.Clone(s), func(p Period) bool { return p.FromPlace >= place })
	if len(earlier) == 0 && place > 0 {
		earlier = Scoring{{Version: 1}}
	}
	if len(earlier) > 0 && earlier.At(place) == version {
		return earlier
	}
	return append(earlier, Period{version, place})
}

func (s Scoring) check() error {
	for i, p := range s {
		if p.Version > reward.Version {
			return fmt.Errorf("scoring version %d is newer than this memroll's (%d); %w", p.Version, reward.Version, jsonl.ErrNewer)
		}
		if p.Version < 1 || i > 0 && p.FromPlace <= s[i-1].FromPlace {
			return errors.New(`its "scoring" must list versions from 1, in order of place`)
		}
	}
	return nil
}

// scoringOnResume keeps what old says of the groups that are stored. Every
// other place will be scored by today's rules, also one between pending groups.
func (r *Run) scoringOnResume(old Scoring) Scoring {
	s := old.from(r.frontier, reward.Version)
	for _, place := range slices.Sorted(maps.Keys(r.pending)) {
		s = s.from(place, old.At(place)).from(place+1, reward.Version)
	}
	return s
}

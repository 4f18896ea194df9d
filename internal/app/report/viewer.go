package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/memroll/memroll/internal/app/report/trace"
	"github.com/memroll/memroll/internal/platform/progress"
)

const (
	// mostGroups are sampled in all, or one from each folder if that is more.
	mostGroups = 24
	// A group is cut rather than leave room for fewer than fewestGroups.
	fewestGroups = 6
	// mostUnpacked is what a browser is asked to hold of one group.
	mostUnpacked = 32 << 20
)

// cuts are tried in turn: the members, the items of a list, and the bytes of a text.
var cuts = [][3]int{
	{64, 2000, math.MaxInt}, {16, 2000, 20000}, {8, 2000, 20000}, {8, 1000, 4000}, {4, 400, 2000}, {4, 200, 500}, {2, 60, 300}, {2, 16, 100}, {2, 4, 100},
}

// listing is a group in the viewer's menu.
type listing struct {
	Folder string `json:"folder"`
	ID     string `json:"id"`
	Title  string `json:"title"`
	// First says that the viewer opens on it.
	First bool `json:"first"`

	folder, order int
	packed        string
}

// viewer adds groups to a page while there is room.
type viewer struct {
	*page
	left int // bytes
}

// add cuts g to at most share bytes, and reports whether there was room for it then.
func (v *viewer) add(folders []*folder, folder int, g trace.Group, share, room int) (added bool) {
	for _, c := range cuts {
		cut := g.Cut(c[0], c[1], c[2])
		packed, unpacked, _ := pack(cut) // a group's numbers are finite
		if len(packed) > share || unpacked > mostUnpacked {
			continue
		} else if len(packed) > room {
			return false
		}
		v.left -= len(packed)
		v.Groups = append(v.Groups, listing{folders[folder].name, fmt.Sprintf("%.200s", g.ID), fmt.Sprintf("%.200s", g.Title), len(v.Groups) == 0, folder, g.Order, packed})
		return true
	}
	v.warn(fmt.Sprintf("Group %.80s of %s is too large to show; rollout show prints it.", g.ID, folders[folder].name))
	return false
}

// addNamed shows each id from every folder that has it.
func (v *viewer) addNamed(ctx context.Context, folders []*folder, ids []string) error {
	share := v.left / len(ids) / len(folders)
	for _, id := range ids {
		missing, found := error(nil), false
		for i, f := range folders {
			if f.source == nil {
				continue
			}
			g, err := f.source.Find(ctx, id)
			if errors.Is(err, trace.ErrNoGroup) {
				missing = cmp.Or(missing, err)
				continue
			} else if err != nil {
				return err
			}
			found = true
			if !slices.ContainsFunc(v.Groups, func(l listing) bool { return l.folder == i && l.order == g.Order }) {
				v.add(folders, i, g, share, share)
			}
		}
		if !found && missing != nil {
			return missing
		}
	}
	v.Sampled = []string{"These are the groups that --group named."}
	return nil
}

func (v *viewer) addSamples(ctx context.Context, folders []*folder) {
	for i, f := range folders {
		if f.source == nil {
			continue
		}
		room, before, full := v.left/(len(folders)-i), len(v.Groups), ""
		floor := v.left - room
		for g, err := range f.source.Sample(ctx, max(mostGroups/len(folders), 1)) {
			if err != nil {
				v.warn(err.Error())
			} else if !v.add(folders, i, g, room/max(fewestGroups/len(folders), 1), v.left-floor) {
				full = " More did not fit in 10 MB."
			}
			if full != "" || ctx.Err() != nil {
				break
			}
		}
		n := len(v.Groups) - before
		switch {
		case n == 0:
		case n == f.groups:
			v.Sampled = append(v.Sampled, f.name+": all of its groups are here.")
		case f.run != nil:
			v.Sampled = append(v.Sampled, fmt.Sprintf("%s: %s from its %s, spread over the run. Within a batch, groups whose rewards differ come first, so this is no fair sample.%s",
				f.name, progress.Count(n, "group", "groups"), progress.Count(len(f.run.Numbers), "batch", "batches"), full))
		case f.evaluation.ByReward():
			v.Sampled = append(v.Sampled, fmt.Sprintf("%s: %d of %d episodes, with those on which the rows differ first, so this is no fair sample.%s", f.name, n, f.groups, full))
		default:
			v.Sampled = append(v.Sampled, fmt.Sprintf("%s: %d of %d questions: in turn, one on which the rows differ, one that none got right and one that all did, so this is no fair sample.%s",
				f.name, n, f.groups, full))
		}
	}
	if len(v.Groups) > 0 {
		v.Sampled = append(v.Sampled, "rollout report DIR --group ID shows any group.")
	}
}

// finish puts the groups in order, and returns them packed.
func (v *viewer) finish() (packed []string) {
	slices.SortFunc(v.Groups, func(a, b listing) int { return cmp.Or(a.folder-b.folder, a.order-b.order) })
	for _, l := range v.Groups {
		packed = append(packed, l.packed)
	}
	return packed
}

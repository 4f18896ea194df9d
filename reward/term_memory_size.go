package reward

import (
	"unicode/utf8"

	"github.com/memroll/memroll/trajectory"
)

// memorySize charges 1 for each 1,000 characters that the memory held after the
// step that left it fullest, so to empty it with the last answer saves nothing.
// The scratchpad and the query count as written, even where they were then cut.
func memorySize(f Finished) float64 {
	type slot struct {
		op trajectory.Op
		id int
	}
	held, size, most := map[slot]int{}, 0, 0
	for _, step := range f.Steps {
		for _, a := range step.Actions {
			if a.Outcome != trajectory.Applied || !a.Op.OnMemory() {
				continue
			}
			at, length := slot{op: a.Op}, utf8.RuneCountInString(a.Text)
			switch a.Op {
			case trajectory.Create, trajectory.Update:
				at = slot{id: a.ID}
			case trajectory.Delete:
				at, length = slot{id: a.ID}, 0
			}
			size += length - held[at]
			held[at] = length
		}
		most = max(most, size)
	}
	return -float64(most) / 1000
}

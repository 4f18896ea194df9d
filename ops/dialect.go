// Package ops parses a completion into actions and applies them, in order, to
// a memory. Training and evaluation share it. It knows nothing of prompts,
// tasks or gold answers.
package ops

import (
	"slices"

	"github.com/memroll/memroll/trajectory"
)

// Dialect is a spelling of the actions.
type Dialect string

// The dialects.
const (
	// Paper has the tags of the AtomMem paper. An entry is named by its id.
	Paper Dialect = "paper"
	// Released has the tags of the AtomMem authors' code and checkpoint. An
	// entry is named by its position in the list just shown.
	Released Dialect = "released"
)

// The tags of the operations that every environment has.
var (
	paperTags    = tagsOf("create_memory", "read_memory", "update_memory", "delete_memory", "update_scratchpad", "answer")
	releasedTags = tagsOf("add_memory", "update_query", "modify_memory", "delete_memory", "update_memory", "final_answer")
)

func tagsOf(names ...string) (tags []tag) {
	for i, op := range trajectory.Ops() {
		tags = append(tags, newTag(op, names[i]))
	}
	return slices.Clip(tags)
}

func (d Dialect) tags() []tag {
	if d == Released {
		return releasedTags
	}
	return paperTags
}

// Tag returns the name of op's tag, such as "create_memory". A move that an
// environment adds has its own name for a tag, in both dialects.
func (d Dialect) Tag(op trajectory.Op) string {
	for _, t := range d.tags() {
		if t.op == op {
			return t.open[len("<"):]
		}
	}
	return string(op)
}

// Package memforest is a memory of dated facts, indexed by balanced trees of
// summaries in time order: one for each session, entity and scene. It knows no
// task, server or answer prompt.
//
// A change has two halves. [Forest.Add], [Forest.Forget], [Forest.Merge] and
// [Forest.Rebuild] call no model: each is one transaction, which also drops all
// that it has made untrue. [Forest.Process] then has the models make whatever is
// missing, and saves as it goes. So a file never holds a stale summary, and any
// process can finish what another began.
package memforest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Forest is one user's memory. Searches and views may run together; a change
// must run alone.
type Forest struct {
	// Progress, unless nil, is told of each stage of Process as it begins.
	Progress func(stage string)

	settings Settings
	file     *memfile.File // nil if it is not saved
	state    state
	// unsaved is why a save failed. The file is whole, but later changes would not fit it.
	unsaved error

	cells  map[int]*cell
	facts  map[int]*fact
	scopes map[int]*scope
	// changed has the ids of those that were made, altered or removed since the last save.
	changed map[int]bool
	// changedTrees has the ids of the scopes whose nodes were.
	changedTrees map[int]bool
	// forgotten has a tombstone for each turn that was forgotten.
	forgotten        map[string]bool
	forgottenChanged bool

	named map[name]*scope // sessions and entities
	// entities has, for each key, the indexed facts that name it.
	entities map[string]map[int]prominence
	// unreviewed has the keys whose facts have changed, and whose trees may have to.
	unreviewed map[string]bool
}

// state is what is saved of the forest as a whole.
type state struct {
	// LastID is the highest id given. Cells, facts and scopes share one count.
	LastID int `json:"last_id"`
	// Embedder made all of the vectors, which have this many dimensions.
	Embedder   string       `json:"embedder"`
	Dimensions int          `json:"dimensions"`
	Pending    bool         `json:"unsettled,omitempty"`
	Rebuilding bool         `json:"rebuilding,omitempty"`
	Cost       memsys.Usage `json:"cost"`
}

// New returns an empty forest that is not saved.
func New(settings Settings) *Forest {
	return &Forest{
		settings: settings, cells: map[int]*cell{}, facts: map[int]*fact{}, scopes: map[int]*scope{}, changed: map[int]bool{}, changedTrees: map[int]bool{},
		named: map[name]*scope{}, entities: map[string]map[int]prominence{}, unreviewed: map[string]bool{}, forgotten: map[string]bool{},
	}
}

// Cost returns the work of every Process so far, in this process or an earlier one.
func (f *Forest) Cost() memsys.Usage { return f.state.Cost }

func (f *Forest) newID() int {
	f.state.LastID++
	f.changed[f.state.LastID] = true
	return f.state.LastID
}

// inOrder returns a map's values by key, as no result may depend on a map's order.
func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	return lo.Map(slices.Sorted(maps.Keys(m)), func(key K, _ int) V { return m[key] })
}

// oneLine keeps a text from passing for several entries of a list.
func oneLine(text string) string {
	return strings.Join(strings.Fields(valid(text)), " ")
}

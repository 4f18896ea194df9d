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

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

// Forest is one user's memory. Searches and views may run together; a change
// must run alone.
type Forest struct {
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

// Models are what a forest calls.
type Models struct {
	Model    ask.Model
	Embedder store.Embedder
	// EmbedderName is saved with the vectors, so that two embedders' never mix.
	EmbedderName string
	// QueryInstruction is put before each query for the embedder.
	QueryInstruction string
	// Progress, unless nil, is told of each stage of Process as it begins.
	Progress func(stage string)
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
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}

// The kinds of scope. A session's leaves are cells, and the others' are facts.
const (
	session = "session"
	entity  = "entity"
	scene   = "scene"
)

var kinds = []string{session, entity, scene}

type name struct {
	Kind string
	// Key is a session's name, an entity's key or a scene's domain.
	Key string
}

// scope is a tree that is never empty between changes.
type scope struct {
	id int
	name
	*tree.Tree
	centroid []float32 // a scene's, or nil if it has yet to be worked out
	forest   *Forest
}

// Put, Remove and Touch are the tree's, and have the next save look at it.

func (s *scope) Put(item int, span tree.Span) {
	s.forest.changedTrees[s.id] = true
	s.Tree.Put(item, span)
}

func (s *scope) Remove(item int) {
	s.forest.changedTrees[s.id] = true
	s.Tree.Remove(item)
}

func (s *scope) Touch(n *tree.Node) {
	s.forest.changedTrees[s.id] = true
	s.Tree.Touch(n)
}

func (f *Forest) fanout(kind string) int {
	switch kind {
	case session:
		return f.settings.SessionFanout
	case entity:
		return f.settings.EntityFanout
	}
	return f.settings.SceneFanout
}

func (f *Forest) newScope(n name) *scope {
	s := &scope{id: f.newID(), name: n, Tree: tree.New(f.fanout(n.Kind))}
	f.enter(s)
	return s
}

// enter indexes a scope whose items are in the forest.
func (f *Forest) enter(s *scope) {
	f.scopes[s.id], s.forest = s, f
	if s.Kind != scene {
		f.named[s.name] = s
		return
	}
	for leaf := range s.Nodes(0) {
		f.facts[leaf.ID].scenes = append(f.facts[leaf.ID].scenes, s)
	}
}

func (f *Forest) dropScope(s *scope) {
	delete(f.scopes, s.id)
	delete(f.named, s.name)
	f.changed[s.id] = true
}

// take removes a leaf, and the scope with its last.
func (f *Forest) take(s *scope, item int) {
	s.Remove(item)
	s.centroid = nil
	if s.Len() == 0 {
		f.dropScope(s)
	}
}

// label says what a tree is about. Each of its leaves alone gives the same, so
// it holds nothing of one that is gone. A session's name is the caller's, and
// no model sees it.
func (s *scope) label() string {
	if s.Kind == session {
		return session
	}
	return s.Kind + " " + strings.ReplaceAll(s.Key, "_", " ")
}

// span returns that of a kind of scope's item, if the item exists.
func (f *Forest) span(kind string, item int) (tree.Span, bool) {
	if c := f.cells[item]; c != nil && kind == session {
		return c.span(), true
	}
	if x := f.facts[item]; x != nil && kind != session {
		return x.span(), true
	}
	return tree.Span{}, false
}

// describeChildren returns each child of a node of s on one line, with its time.
func (f *Forest) describeChildren(s *scope, parent *tree.Node) (lines []string) {
	for _, n := range parent.Children {
		if n.Level == 0 && s.Kind != session {
			lines = append(lines, f.facts[n.ID].line())
		} else {
			lines = append(lines, tagged(n.Span.String(), f.summaryOf(s, n)))
		}
	}
	return lines
}

// summaryOf returns a node's summary, or a fact's own text.
func (f *Forest) summaryOf(s *scope, n *tree.Node) string {
	switch {
	case n.Level > 0:
		return n.Summary
	case s.Kind == session:
		return f.cells[n.ID].Summary
	}
	return f.facts[n.ID].text()
}

// heading returns an inner node as it is embedded, and a root as the planner reads it.
func (s *scope) heading(n *tree.Node) string {
	return tagged(n.Span.String(), s.label()+": "+n.Summary)
}

func tagged(tag, text string) string {
	if tag == "" {
		return text
	}
	return "[" + tag + "] " + text
}

// oneLine keeps a text from passing for several entries of a list.
func oneLine(text string) string {
	return strings.Join(strings.Fields(strings.ToValidUTF8(text, "\uFFFD")), " ")
}

package memforest

import (
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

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
}

func (f *Forest) fanout(kind string) int {
	return map[string]int{session: f.settings.SessionFanout, entity: f.settings.EntityFanout, scene: f.settings.SceneFanout}[kind]
}

// scopesOf returns the scopes of a kind, by id.
func (f *Forest) scopesOf(kind string) []*scope {
	return slices.DeleteFunc(inOrder(f.scopes), func(s *scope) bool { return s.Kind != kind })
}

// scopeNamed returns a session's or an entity's scope, and makes it if there is none.
// Scenes have no name of their own, so each is a new one.
func (f *Forest) scopeNamed(n name) *scope {
	if s := f.named[n]; s != nil {
		return s
	}
	s := &scope{id: f.newID(), name: n, Tree: tree.New(f.fanout(n.Kind))}
	f.enter(s)
	return s
}

// enter indexes a scope whose items are in the forest.
func (f *Forest) enter(s *scope) {
	f.scopes[s.id] = s
	s.OnChange = func() { f.changedTrees[s.id] = true }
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
func (f *Forest) describeChildren(s *scope, parent *tree.Node) []string {
	return lo.Map(parent.Children, func(n *tree.Node, _ int) string {
		if n.Level == 0 && s.Kind != session {
			return f.facts[n.ID].line()
		}
		return tagged(n.Span.String(), f.summaryOf(s, n))
	})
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

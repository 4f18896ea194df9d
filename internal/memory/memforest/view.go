package memforest

import (
	"maps"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Counts are the size of a forest.
type Counts struct {
	Sessions int `json:"sessions"`
	Turns    int `json:"turns"`
	Cells    int `json:"cells"`
	// Unparsed counts the cells whose extraction gave no usable reply. They are searched as text.
	Unparsed int `json:"unparsed_cells"`
	Facts    int `json:"facts"`
	Entities int `json:"entity_trees"`
	Scenes   int `json:"scene_trees"`
	// Processed is false while a change waits for the models.
	Processed bool         `json:"settled"`
	Embedder  string       `json:"embedder"`
	Cost      memsys.Usage `json:"cost"`
}

// Counts calls no model.
func (f *Forest) Counts() Counts {
	trees := lo.CountValuesBy(inOrder(f.scopes), func(s *scope) string { return s.Kind })
	return Counts{
		Sessions: trees[session], Turns: len(f.digests()), Cells: len(f.cells), Facts: len(f.facts), Entities: trees[entity], Scenes: trees[scene],
		Unparsed:  lo.CountBy(inOrder(f.cells), func(c *cell) bool { return c.Unparsed }),
		Processed: !f.state.Pending, Embedder: f.state.Embedder, Cost: f.state.Cost,
	}
}

// Turns returns all that the forest holds, in the order in which they came.
func (f *Forest) Turns() []Ref { return turnsOf(inOrder(f.cells)...) }

// Tree is a copy of one tree, for people to read.
type Tree struct {
	ID int `json:"id"`
	// Kind is session, entity or scene, and Key its name, key or domain.
	Kind string `json:"kind"`
	Key  string `json:"key"`
	Root Node   `json:"root"`
}

// Node is an inner node, a cell or a fact.
type Node struct {
	tree.Span
	Leaves int `json:"leaves"`
	// Text is a summary, which is empty until the forest is processed, or a fact.
	Text     string `json:"text"`
	Children []Node `json:"children,omitempty"`
	// Turns are those of a cell or a fact. The rest is a fact's, over all of its mentions.
	Turns    []Ref    `json:"turns,omitempty"`
	Origins  []string `json:"origins,omitempty"`
	Wordings []string `json:"wordings,omitempty"`
	Tags     Tags     `json:"tags,omitzero"`
}

// Trees returns the sessions, the entities and the scenes. A cell's facts are
// given as its children.
func (f *Forest) Trees() (all []Tree) {
	for _, kind := range kinds {
		for _, s := range f.scopesOf(kind) {
			all = append(all, Tree{s.id, s.Kind, s.Key, f.view(s, s.Root())})
		}
	}
	return all
}

func (f *Forest) view(s *scope, n *tree.Node) Node {
	if n.Level == 0 && s.Kind != session {
		return f.viewFact(f.facts[n.ID])
	}
	v := Node{Span: n.Span, Leaves: n.Count, Text: f.summaryOf(s, n)}
	for _, child := range n.Children {
		v.Children = append(v.Children, f.view(s, child))
	}
	if n.Level == 0 {
		v.Turns = turnsOf(f.cells[n.ID])
		for _, id := range slices.Sorted(maps.Keys(f.cells[n.ID].facts)) {
			v.Children = append(v.Children, f.viewFact(f.facts[id]))
		}
	}
	return v
}

func (f *Forest) viewFact(x *fact) Node {
	v := Node{Span: x.span(), Leaves: 1, Text: x.text(), Turns: f.evidence(x.id).Turns, Tags: Tags{Role: x.Mentions[0].Role}}
	for _, m := range x.Mentions {
		t := &v.Tags
		v.Origins, v.Wordings = lo.Union(v.Origins, []string{m.Origin}), lo.Union(v.Wordings, []string{m.Text})
		t.Entities, t.Topics, t.Domains = lo.Union(t.Entities, m.Entities), lo.Union(t.Topics, m.Topics), lo.Union(t.Domains, m.Domains)
		t.Attributes, t.Collections = lo.Union(t.Attributes, m.Attributes), lo.Union(t.Collections, m.Collections)
	}
	return v
}

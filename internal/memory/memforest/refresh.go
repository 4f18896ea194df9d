package memforest

import (
	"context"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// summarise refreshes what is dirty from the bottom up: the cells, and then one
// level of all the trees at a time.
func (s *processor) summarise(ctx context.Context) error {
	var jobs []job
	for _, c := range inOrder(s.cells) {
		if c.Summary == "" {
			jobs = append(jobs, s.summary(session, session, []string{c.text()}, func(text string) { c.Summary, s.changed[c.id] = text, true }))
		}
	}
	if err := s.run(ctx, fmt.Sprintf("cells to summarise: %d", len(jobs)), jobs); err != nil {
		return err
	}
	scopes := inOrder(s.scopes)
	for level, more := 1, true; more; level++ {
		jobs, more = nil, false
		for _, t := range scopes {
			more = more || t.Root().Level > level
			for n := range t.Nodes(level) {
				if n.Summary == "" {
					jobs = append(jobs, s.refresh(t, n))
				}
			}
		}
		if err := s.run(ctx, fmt.Sprintf("nodes to summarise at level %d: %d", level, len(jobs)), jobs); err != nil {
			return err
		}
	}
	return nil
}

func (s *processor) refresh(t *scope, n *tree.Node) job {
	set := func(text string) {
		n.Summary = text
		t.Touch(n)
	}
	if len(n.Children) == 1 {
		// The root of one leaf has nothing to add to it.
		text := s.summaryOf(t, n.Children[0])
		return func(context.Context) (func(), error) { return func() { set(text) }, nil }
	}
	return s.summary(t.Kind, t.label(), s.describeChildren(t, n), set)
}

// charsPerWord makes the bound on a summary about twice what was asked for. A
// model that rambles would otherwise fill the prompts of the level above.
const charsPerWord = 12

func (s *processor) summary(kind, label string, entries []string, set func(string)) job {
	words := s.settings.SummaryWords
	if kind == entity {
		words = s.settings.EntityWords
	}
	return func(ctx context.Context) (func(), error) {
		var text string
		for call := summaryCall(label, words, entries); text == "" && call.Try < 2; call.Try++ {
			reply, err := s.Model.Ask(ctx, call)
			if err != nil {
				return nil, err
			}
			text = oneLine(reply.Text)
		}
		if text == "" {
			ask.Charge(ctx, memsys.Usage{Unparsed: 1})
			text = oneLine(strings.Join(entries, " "))
		}
		return func() { set(parts(text, words*charsPerWord)[0]) }, nil
	}
}

// embedNodes embeds the cells and inner nodes that have changed.
func (s *processor) embedNodes(ctx context.Context) error {
	var missing []embedding
	for _, c := range inOrder(s.cells) {
		if c.vector != nil {
			continue
		}
		text := tagged(c.span().String(), c.Summary)
		if len(c.facts) == 0 {
			text = c.text()
		}
		missing = append(missing, embedding{text, func(v []float32) { c.vector, s.changed[c.id] = v, true }})
	}
	for _, t := range inOrder(s.scopes) {
		for _, n := range t.Inner() {
			if n.Vector == nil {
				missing = append(missing, embedding{t.heading(n), func(v []float32) {
					n.Vector = v
					t.Touch(n)
				}})
			}
		}
	}
	return s.embedAll(ctx, missing)
}

// Rebuild drops every summary and vector, for Process to make anew from the
// facts and cells, as after a change of model or embedder. A tree keeps its
// shape unless its fan-out has been set to another. A rebuild for the same
// embedder that was left unfinished keeps what it has made.
func (f *Forest) Rebuild(ctx context.Context, embedder string) error {
	if !f.state.Rebuilding || f.state.Embedder != embedder {
		f.dropVectors()
		f.dropSummaries()
	}
	for _, s := range f.scopes {
		if old := s.Tree; old.Fanout() != f.fanout(s.Kind) {
			s.Tree, f.changed[s.id] = tree.New(f.fanout(s.Kind)), true
			s.OnChange = old.OnChange
			s.PutAll(old)
		}
	}
	f.state.Embedder, f.state.Rebuilding = embedder, true
	return f.erase(ctx)
}

func (f *Forest) dropSummaries() {
	for _, c := range f.cells {
		c.Summary, f.changed[c.id] = "", true
	}
	for _, s := range f.scopes {
		for _, n := range s.Inner() {
			n.Summary = ""
			s.Touch(n)
		}
	}
}

func (f *Forest) dropVectors() {
	for _, c := range f.cells {
		c.vector, f.changed[c.id] = nil, true
	}
	for _, x := range f.facts {
		x.vector, x.sceneVector, f.changed[x.id] = nil, nil, true
	}
	for _, s := range f.scopes {
		s.centroid = nil
		for _, n := range s.Inner() {
			n.Vector = nil
			s.Touch(n)
		}
	}
	f.state.Dimensions, f.state.Pending = 0, true
}

package memforest

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// Evidence is a fact after its times, or the text of a cell that gave none.
type Evidence struct {
	Text string `json:"text"`
	// Turns are all that the model had in front of it when it wrote the fact.
	Turns []Ref `json:"turns"`
	// Score is the cosine to the question.
	Score float64 `json:"score"`
	// Order numbers the occasions on which it was said, among those of all that a
	// search found. It is empty if their times alone put them in order.
	Order []int `json:"order,omitempty"`
}

// Mode is how the trees are browsed.
type Mode int

const (
	// ByModel has the model write a query for each tree and rank each node's children.
	ByModel Mode = iota
	// ByEmbedding follows the cosine to the question, and calls no language model.
	ByEmbedding
)

// search is one question's.
type search struct {
	*Forest
	ask.Models
	mode     Mode
	question query
}

type query struct {
	text   string
	vector []float32
}

// plan is one descent of one tree.
type plan struct {
	*scope
	query
}

// Search returns the evidence for a question, best first. The forest must be
// processed. Calls are charged to the context's meter.
func (f *Forest) Search(ctx context.Context, m ask.Models, mode Mode, question string) ([]Evidence, error) {
	if f.state.Pending {
		return nil, errors.New("the forest has changes that have not been processed")
	}
	if err := f.CheckEmbedder(m); err != nil || len(f.cells) == 0 || strings.TrimSpace(question) == "" {
		return nil, err
	}
	s := search{Forest: f, Models: m, mode: mode}
	vectors, err := s.embedQueries(ctx, question)
	if err != nil {
		return nil, err
	}
	s.question = query{question, vectors[0]}
	plans, err := s.plan(ctx, s.recall())
	if err != nil {
		return nil, err
	}
	leaves, err := ask.Each(ctx, plans, s.browse)
	if err != nil {
		return nil, err
	}
	return s.resolve(slices.Concat(leaves...)), nil
}

func (s search) embedQueries(ctx context.Context, queries ...string) ([][]float32, error) {
	vectors, err := s.EmbedQueries(ctx, queries...)
	if err != nil {
		return nil, err
	}
	return retrieval.Units(vectors), s.checkSize(vectors[0])
}

// items returns what a leaf stands for: a fact, or a cell's facts, or a cell that has none.
func (f *Forest) items(leaf int) []int {
	if c := f.cells[leaf]; c != nil && len(c.facts) > 0 {
		return slices.Collect(maps.Keys(c.facts))
	}
	return []int{leaf}
}

// vector returns a fact's or a cell's.
func (f *Forest) vector(id int) []float32 {
	if x := f.facts[id]; x != nil {
		return x.vector
	}
	return f.cells[id].vector
}

// recall returns the trees whose root and best fact are nearest to the
// question, then the user's, and those of the speakers that it names.
func (s search) recall() (recalled []*scope) {
	// A scene of one fact adds nothing to that fact's session.
	indexed := slices.DeleteFunc(inOrder(s.scopes), func(t *scope) bool { return t.Kind == scene && t.Len() == 1 })
	for _, t := range top(indexed, s.settings.Trees, func(t *scope) float64 {
		best := -1.0
		for leaf := range t.Nodes(0) {
			for _, id := range s.items(leaf.ID) {
				best = max(best, cosine(s.question.vector, s.vector(id)))
			}
		}
		return (cosine(s.question.vector, t.Root().Vector) + best) / 2
	}) {
		recalled = append(recalled, t.item)
	}
	words := "_" + fromUser + "_" + keyOf(s.question.text) + "_"
	for _, t := range indexed {
		if t.Kind == entity && strings.Contains(words, "_"+t.Key+"_") && s.prominence(t.Key) == speaker && !slices.Contains(recalled, t) {
			recalled = append(recalled, t)
		}
	}
	return recalled
}

func (s search) beam() int {
	if s.mode == ByEmbedding {
		return s.settings.EmbBeam
	}
	return s.settings.Beam
}

// queriesPerTree bounds the descents that a planner can ask for.
const queriesPerTree = 3

// plan returns at least one descent of each tree. The model writes the queries
// of those that the beam cannot hold whole; for the others it would change nothing.
func (s search) plan(ctx context.Context, trees []*scope) (plans []plan, _ error) {
	large := slices.DeleteFunc(slices.Clone(trees), func(t *scope) bool { return t.Len() <= s.beam() })
	written := map[*scope][]string{}
	var texts []string
	if s.mode == ByModel && len(large) > 0 {
		reply, _, err := ask.JSON[struct {
			Queries []struct {
				Tree  int
				Query string
			}
		}](ctx, s.Model, planCall(s.question.text, large), nil)
		if err != nil {
			return nil, err
		}
		for _, q := range reply.Queries {
			if q.Tree < 1 || q.Tree > len(large) {
				continue
			}
			if t, text := large[q.Tree-1], oneLine(q.Query); text != "" && len(written[t]) < queriesPerTree && !slices.Contains(written[t], text) {
				written[t], texts, plans = append(written[t], text), append(texts, text), append(plans, plan{scope: t})
			}
		}
	}
	if len(texts) > 0 {
		vectors, err := s.embedQueries(ctx, texts...)
		if err != nil {
			return nil, err
		}
		for i := range plans {
			plans[i].query = query{texts[i], vectors[i]}
		}
	}
	for _, t := range trees {
		if written[t] == nil {
			plans = append(plans, plan{t, s.question})
		}
	}
	return plans, nil
}

// resolve turns leaves into evidence, each once, by cosine to the question.
func (s search) resolve(leaves []*tree.Node) (found []Evidence) {
	var ids []int
	for _, leaf := range leaves {
		ids = append(ids, s.items(leaf.ID)...)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	most := len(ids)
	if s.mode == ByEmbedding {
		most = s.settings.EmbFacts
	}
	var said [][]*cell
	for _, best := range top(ids, most, func(id int) float64 { return cosine(s.question.vector, s.vector(id)) }) {
		e := s.evidence(best.item)
		e.Score = best.score
		found, said = append(found, e), append(said, s.cellsOf(best.item))
	}
	for i, order := range numberTies(said) {
		found[i].Order = order
	}
	return found
}

func (f *Forest) evidence(id int) (e Evidence) {
	if x := f.facts[id]; x != nil {
		e.Text = x.after(x.times())
		for _, c := range f.cellsOf(id) {
			e.Turns = union(e.Turns, c.refs()...)
		}
		return e
	}
	return Evidence{Text: f.cells[id].text(), Turns: f.cells[id].refs()}
}

// union appends those of more that list lacks.
func union[T comparable](list []T, more ...T) []T {
	for _, v := range more {
		if !slices.Contains(list, v) {
			list = append(list, v)
		}
	}
	return list
}

// Contents returns all the evidence that a question could be given.
func (f *Forest) Contents() (all []Evidence) {
	for _, x := range inOrder(f.facts) {
		all = append(all, f.evidence(x.id))
	}
	for _, c := range inOrder(f.cells) {
		if len(c.facts) == 0 {
			all = append(all, f.evidence(c.id))
		}
	}
	return all
}

// Latest returns the day of the latest turn, or nothing if no turn has a time.
func (f *Forest) Latest() string {
	var all tree.Span
	for _, s := range inOrder(f.scopes) {
		if s.Kind == session {
			all = all.Join(s.Root().Span)
		}
	}
	return tree.Span{Start: all.End, End: all.End}.String()
}

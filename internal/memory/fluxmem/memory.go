package fluxmem

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Options are a memory's settings, and what it calls.
type Options struct {
	Settings
	ask.Models
	// Pack makes passages of documents, none of which is longer than a passage.
	Pack       memsys.Chunker
	Experience Experience
	// Web says that questions are answered with tools, and Task is the key of a training task.
	Web  bool
	Task string
}

// Memory is the graph of one task. Calls of Solve and Contents may run together,
// and Contents also beside Learn; any other call must run alone.
type Memory struct {
	o     Options
	graph *Graph
	index *index
	// reached is the number of the furthest question that Learn was given.
	reached atomic.Int64
}

// Open takes up the memory at path, or makes one. With no path it is not saved.
func Open(ctx context.Context, path string, o Options) (*Memory, error) {
	g, err := Create(ctx, path)
	if err != nil {
		return nil, err
	}
	m := &Memory{o: o, graph: g, index: newIndex()}
	if g.trained() {
		err = fault.Inputf("%s is a graph of training tasks, not the memory of one task", path)
	} else if len(g.head.Documents)+len(g.nodes) > 0 {
		err = m.rebuild(ctx, g.head.Documents, math.MaxInt, false)
	}
	if err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return m, nil
}

// Close frees the memory's file.
func (m *Memory) Close() error { return m.graph.Close() }

// Ingest adds the documents that the memory lacks. What earlier questions left
// is dropped, as they might have gone otherwise, unless all that is new is the
// records of a wrapper, which come between questions.
func (m *Memory) Ingest(ctx context.Context, documents []memsys.Document) error {
	source := func(d memsys.Document) memsys.Source { return d.Source }
	given, held := lo.KeyBy(documents, source), lo.KeyBy(m.graph.head.Documents, source)
	fresh := lo.Reject(documents, func(d memsys.Document, _ int) bool { return lo.HasKey(held, d.Source) })
	if len(fresh) > 0 {
		all, questions := slices.Concat(m.graph.head.Documents, fresh), math.MaxInt
		if !onlyRecords(fresh) {
			questions = 0
		}
		if len(all) == len(documents) { // those that were forgotten from its file go back to their places
			all = slices.Clone(documents)
		}
		// The cost is counted below, where it is the same for a reopened memory.
		unmetered, _ := ask.Meter(ctx)
		if err := m.rebuild(unmetered, all, questions, false); err != nil {
			return err
		}
	}
	for _, n := range m.index.nodes {
		if n.Asked == 0 && slices.ContainsFunc(n.Sources, func(s memsys.Source) bool { return lo.HasKey(given, s) }) {
			ask.Charge(ctx, memsys.Usage{Embedded: 1})
		}
	}
	return nil
}

// onlyRecords reports whether all of the documents are a wrapper's.
func onlyRecords(documents []memsys.Document) bool {
	return lo.EveryBy(documents, func(d memsys.Document) bool { return d.Source < 0 })
}

// Forget leaves the memory as if it had never had the sources and had been
// asked nothing: any episode or rewrite may owe something to them.
func (m *Memory) Forget(ctx context.Context, sources []memsys.Source) error {
	return m.rebuild(ctx, memsys.Without(m.graph.head.Documents, sources), 0, true)
}

// rebuild makes the memory that of the documents, with what that many of the first questions left.
func (m *Memory) rebuild(ctx context.Context, documents []memsys.Document, questions int, erase bool) error {
	var pieces []memsys.Document
	for _, d := range documents {
		for _, text := range cut(d.Text, m.o.ChunkChars) {
			d.Text = text
			pieces = append(pieces, d)
		}
	}
	c := change{head: func(h *head) { h.Documents = documents }, erase: erase}
	for _, u := range m.o.Pack(pieces) {
		c.put = append(c.put, Node{Layer: Semantic, Text: u.Text, Task: m.o.Task, Sources: u.Sources}.named())
	}
	old := m.graph.Nodes()
	for _, n := range old {
		if n.Asked > 0 && n.Asked <= questions {
			c.put = append(c.put, n)
		}
	}
	x := newIndex()
	if err := x.add(ctx, m.o.Embedder, c.put, m.index.vectors); err != nil {
		return err
	}
	c.drop = slices.DeleteFunc(ids(old), func(id int) bool { return x.nodes[id] != nil })
	m.index = x
	return m.graph.save(ctx, c)
}

// cut divides text into pieces of up to size characters. A piece ends with the
// last paragraph, else sentence, else word that ends in its last 30%.
func cut(text string, size int) (pieces []string) {
	rest := []rune(text)
	for len(rest) > size {
		end, quality := size, 0
		for i := size - size*3/10; i <= size; i++ {
			q := 0
			space := unicode.IsSpace(rest[i])
			switch {
			case rest[i] == '\n':
				q = 3
			case space && strings.ContainsRune(".!?", rest[i-1]) || strings.ContainsRune("。！？", rest[i-1]):
				q = 2
			case space:
				q = 1
			}
			if q >= quality {
				end, quality = i, q
			}
		}
		pieces, rest = append(pieces, string(rest[:end])), rest[end:]
		for len(rest) > 0 && unicode.IsSpace(rest[0]) {
			rest = rest[1:]
		}
	}
	if len(rest) > 0 || len(pieces) == 0 {
		pieces = append(pieces, string(rest))
	}
	return pieces
}

// Solve answers a question from the documents and the experience. It sees
// nothing that other questions left, and leaves nothing.
func (m *Memory) Solve(ctx context.Context, q memsys.Query, x Executor) (Outcome, error) {
	return newRun(m.o, m.index, q, 0).solve(ctx, x)
}

// Learn is Solve with the episodes and rewrites of the questions before q, to
// which it adds its own. A question that has an episode gets its answer again.
func (m *Memory) Learn(ctx context.Context, q memsys.Query, x Executor) (memsys.Answer, error) {
	m.reached.Store(max(m.reached.Load(), int64(q.Index+1)))
	for _, n := range m.index.traces {
		if e := n.Episode; e != nil && e.Reply != nil && n.Asked == q.Index+1 && e.Question == q.Text {
			return *e.Reply, nil
		}
	}
	o, err := newRun(m.o, m.index, q, q.Index).solve(ctx, x)
	if err != nil {
		return o.Answer, err
	}
	// Later questions went without this one when it failed, so they are to be asked again.
	if slices.ContainsFunc(m.index.traces, func(n *Node) bool { return n.Asked > q.Index+1 }) {
		if err := m.rebuild(ctx, m.graph.head.Documents, q.Index, false); err != nil {
			return o.Answer, err
		}
	}
	// The question's vectors are made apart, so that a failure leaves no part of it behind.
	reply, own := new(o.Answer), newIndex()
	o.episode.Reply = reply
	left := lo.Filter(o.shown, func(n *Node, _ int) bool { return m.index.nodes[n.ID] == nil && m.o.Experience.nodes[n.ID] == nil })
	left = append(left, o.node())
	embedding, used := ask.Meter(ctx)
	err = own.add(embedding, m.o.Embedder, left, nil)
	reply.Usage.Add(*used)
	if err != nil {
		return *reply, err
	}
	if err := m.graph.save(ctx, change{put: left}); err != nil {
		return *reply, err
	}
	return *reply, m.index.add(ctx, m.o.Embedder, left, own.vectors)
}

// Contents returns the passages in the documents' order, then the episodes and
// kept rewrites of the questions so far, which for a reopened memory are at
// first none. The experience is not a task's own.
func (m *Memory) Contents(context.Context) (memsys.Contents, error) {
	nodes := slices.DeleteFunc(m.graph.Nodes(), func(n *Node) bool {
		return int64(n.Asked) > m.reached.Load() || n.Asked > 0 && !n.Kept && n.Episode == nil
	})
	slices.SortStableFunc(nodes, func(a, b *Node) int { return cmp.Or(a.Asked-b.Asked, slices.Compare(a.Sources, b.Sources)) })
	return memsys.Contents{Units: Units(nodes)}, nil
}

// Units returns the nodes as units. An episode or a skill has no sources, as it is no evidence.
func Units(nodes []*Node) (units []memsys.Unit) {
	for _, n := range nodes {
		units = append(units, memsys.Unit{Text: n.Text, Sources: n.Sources})
	}
	return units
}

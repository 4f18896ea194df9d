package fluxmem

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/store"
)

// index makes nodes searchable. Searches may run together; a change must run alone.
type index struct {
	nodes   map[int]*Node
	vectors map[int][]float32
	// traces are the nodes that questions left, which not every question may see.
	traces []*Node
	// pages says that what tools returned is searched, as it is by the question that found it.
	pages bool

	passages, episodes retrieval.Dense
	// words has no rewrites, so that they do not change the weight of a term.
	words retrieval.BM25
}

func newIndex() *index { return &index{nodes: map[int]*Node{}, vectors: map[int][]float32{}} }

// searchText returns the text by which n is found, if it is. An episode is found
// by its question, and a skill only through an episode.
func (x *index) searchText(n *Node) (string, bool) {
	if n.Episode != nil {
		return shorten(n.Episode.Question, queryChars), shorten(n.Episode.Question, 1) != ""
	}
	return n.Text, n.Layer == Semantic && (n.Kept || n.Of == 0 && (n.Asked == 0 || x.pages))
}

// add embeds the nodes that need it, unless known has their vectors.
func (x *index) add(ctx context.Context, e store.Embedder, nodes []*Node, known map[int][]float32) error {
	var texts []string
	var fresh []*Node
	for _, n := range nodes {
		if x.nodes[n.ID] != nil {
			continue
		}
		x.nodes[n.ID] = n
		if n.Asked > 0 {
			x.traces = append(x.traces, n)
		}
		if text, ok := x.searchText(n); ok {
			fresh = append(fresh, n)
			if known[n.ID] == nil {
				texts = append(texts, text)
			}
		}
	}
	vectors, err := retrieval.Embed(ctx, e, texts...)
	if err != nil {
		return err
	}
	for _, n := range fresh {
		x.vectors[n.ID] = known[n.ID]
		if known[n.ID] == nil {
			x.vectors[n.ID], vectors = vectors[0], vectors[1:]
		}
		dense := &x.passages
		if n.Layer == Episodic {
			dense = &x.episodes
		} else if n.Of == 0 {
			x.words.Add(n.ID, n.Text)
		}
		if err := dense.Add(n.ID, x.vectors[n.ID]); err != nil {
			return err
		}
	}
	return nil
}

// Experience is the episodes and skills of a consolidated graph, ready to be
// searched. It never changes, so all memories of a system share one. The zero value is empty.
type Experience struct {
	index
	// skills has, for an episode, the best version of each skill distilled from it.
	skills map[int][]*Node
	// Digest names all of the graph that can reach a prompt.
	Digest string
}

// Ready returns an input error unless g is a finished graph of training tasks.
func (g *Graph) Ready() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.head.Documents) > 0 {
		return fault.Inputf("%s is the memory of one task; give a file from `rollout fluxmem consolidate`", g.path)
	}
	if !g.head.Finished {
		return fault.Inputf("the consolidation of %s has not finished; run `rollout fluxmem consolidate` again", g.path)
	}
	return nil
}

// Experience embeds the graph's episodes. Its passages stay out: they are other
// tasks' documents.
func (g *Graph) Experience(ctx context.Context, e store.Embedder) (x Experience, _ error) {
	if err := g.Ready(); err != nil {
		return x, err
	}
	x = Experience{index: *newIndex(), skills: map[int][]*Node{}}
	used := in(Episodic, g.Nodes())
	for _, versions := range g.Skills() {
		best := Best(versions)
		used = append(used, versions[0], best)
		for _, member := range versions[0].Skill.Members {
			x.skills[member] = append(x.skills[member], best)
		}
	}
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode(used); err != nil {
		return x, err
	}
	x.Digest = fmt.Sprintf("%.8x", digest.Sum(nil))
	err := x.add(ctx, e, used, nil)
	return x, err
}

// Skills returns the versions of each skill that Stage III made, oldest first.
func (g *Graph) Skills() (all [][]*Node) {
	scored := slices.DeleteFunc(g.Nodes(), func(n *Node) bool { return n.Skill == nil })
	versions := lo.GroupBy(scored, (*Node).original)
	for _, n := range scored {
		if own := versions[n.ID]; own != nil {
			slices.SortStableFunc(own, func(a, b *Node) int { return a.Version - b.Version })
			all = append(all, own)
		}
	}
	return all
}

// Best returns the version in use: the first of those with the highest PEMS.
func Best(versions []*Node) *Node {
	return slices.MaxFunc(versions, func(a, b *Node) int { return cmp.Compare(a.Skill.PEMS, b.Skill.PEMS) })
}

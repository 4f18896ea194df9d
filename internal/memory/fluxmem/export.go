package fluxmem

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/samber/lo"
)

// Export is a graph for viewing.
type Export struct {
	Format int `json:"format"`
	// Settings, Finished and Tasks are those of a graph of training tasks.
	Settings map[string]string `json:"settings,omitempty"`
	Finished bool              `json:"finished,omitempty"`
	Tasks    []Task            `json:"tasks,omitempty"`
	Nodes    []Node            `json:"nodes"`
	Edges    []Edge            `json:"edges"`
	// Best has the version in use of each skill.
	Best []int `json:"best,omitempty"`
}

// Edge is of the kind ground, distill or version.
type Edge struct {
	Kind string `json:"kind"`
	From int    `json:"from"`
	To   int    `json:"to"`
}

// Export returns the graph, without the edges that lead into another one.
func (g *Graph) Export() Export {
	best := lo.Map(g.Skills(), func(versions []*Node, _ int) int { return Best(versions).ID })
	x := Export{Format: format.Version, Tasks: g.Tasks(), Nodes: []Node{}, Edges: []Edge{}, Best: best}
	for i, t := range x.Tasks {
		x.Tasks[i] = Task{Key: t.Key, ID: t.ID, Played: t.Played, Closed: t.Closed}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	x.Settings, x.Finished = g.head.Settings, g.head.Finished
	for _, held := range g.sorted() {
		n := *held
		into := func(kind string, from ...int) {
			for _, id := range from {
				if g.nodes[id] != nil {
					x.Edges = append(x.Edges, Edge{kind, id, n.ID})
				}
			}
		}
		into("version", n.Of)
		if n.Episode != nil {
			n.Episode = new(*n.Episode)
			n.Episode.Reply = nil
			into("ground", n.Episode.Ground...)
		}
		if n.Skill != nil {
			into("distill", n.Skill.Members...)
		}
		x.Nodes = append(x.Nodes, n)
	}
	return x
}

// JSON writes all of x.
func (x Export) JSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	return e.Encode(x)
}

var colours = map[Layer]string{Semantic: "lightblue", Episodic: "khaki", Procedural: "palegreen"}

// DOT writes the nodes and edges for Graphviz, with the start of each text.
func (x Export) DOT(w io.Writer) error {
	b := bufio.NewWriter(w)
	fmt.Fprintln(b, "digraph fluxmem {\n  rankdir=LR\n  node [shape=box, style=filled]")
	for _, n := range x.Nodes {
		heading, pen := string(n.Layer), 1
		if n.Version > 0 {
			heading += fmt.Sprint(", version ", n.Version)
		}
		if n.Skill != nil {
			heading += fmt.Sprintf(", PEMS %.3f", n.Skill.PEMS)
		}
		if slices.Contains(x.Best, n.ID) {
			pen = 3
		}
		fmt.Fprintf(b, "  n%d [fillcolor=%s, penwidth=%d, label=\"%s\\l%s\\l\"]\n", n.ID, colours[n.Layer], pen, heading, label(n.Text))
	}
	for _, e := range x.Edges {
		fmt.Fprintf(b, "  n%d -> n%d [label=%s]\n", e.From, e.To, e.Kind)
	}
	fmt.Fprintln(b, "}")
	return b.Flush()
}

// Graphviz expands backslash sequences and HTML entities in a quoted label.
var escapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `&`, `&amp;`, "\n", `\l`)

func label(text string) string {
	lines := cut(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return unicode.ReplacementChar
		}
		return r
	}, shorten(text, 400)), 60)
	return escapes.Replace(strings.Join(lines, "\n"))
}

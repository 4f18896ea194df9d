// Package fluxmem is FluxMem (arXiv 2605.28773): a graph of passages, episodes
// and skills, whose active part is a step's prompt and is edited when the step
// fails. It knows no server and no gold answer. docs/reference/memory-systems.md describes it.
//
// Invariant: a node never changes once it is made, and its id follows from its
// content. So goroutines share nodes freely, and no result depends on the order
// in which they finish.
package fluxmem

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memsys"
)

// Layer is the kind of a node.
type Layer string

// The layers hold passages, episodes and skills.
const (
	Semantic   Layer = "semantic"
	Episodic   Layer = "episodic"
	Procedural Layer = "procedural"
)

// Node is a text of the graph. A rewrite is a further node beside the original,
// whose edges it shares.
type Node struct {
	ID    int    `json:"id"`
	Layer Layer  `json:"layer"`
	Text  string `json:"text"`
	// Of is the original of a rewrite, and Version counts rewrites from 1.
	Of      int `json:"of,omitempty"`
	Version int `json:"version,omitempty"`
	// Kept marks a rewrite of Stage II after which the step passed. No other is used again.
	Kept bool `json:"kept,omitempty"`

	// Task is the key of the training task that the node came from.
	Task string `json:"task,omitempty"`
	// Asked is the number, from 1, of the question that left the node behind.
	Asked   int             `json:"asked,omitempty"`
	Sources []memsys.Source `json:"sources,omitempty"`
	// From are the nodes that a model had been shown by the time it wrote this
	// one. Forgetting follows them.
	From []int `json:"from,omitempty"`

	Episode *Episode `json:"episode,omitempty"`
	Skill   *Skill   `json:"skill,omitempty"`
}

// Episode is how one question went.
type Episode struct {
	Question string  `json:"question"`
	Web      bool    `json:"web,omitempty"`
	Steps    []Step  `json:"steps"`
	Answer   string  `json:"answer"`
	Verdict  Verdict `json:"verdict"`
	// Ground are the ground edges: the passages that each step ended with.
	Ground []int `json:"ground,omitempty"`
	// Reply is what the question got, which a reopened memory gives again.
	Reply *memsys.Answer `json:"reply,omitempty"`
}

// Verdict is what is known of an episode's answer.
type Verdict string

// Only a training task's answer is known to be right or wrong.
const (
	Unchecked Verdict = "not checked"
	Passed    Verdict = "passed its check"
	Failed    Verdict = "failed its check"
	Right     Verdict = "right"
	Wrong     Verdict = "wrong"
)

// Step is the start of an observation, and what was done about it.
type Step struct {
	Observation string `json:"observation,omitempty"`
	Tries       []Try  `json:"tries"`
}

// Try is one execution. A failed one has feedback, and the edits that followed.
type Try struct {
	Action   string `json:"action"`
	Feedback string `json:"feedback,omitempty"`
	Edits    []Edit `json:"edits,omitempty"`
}

// Edit is one round of Stage II.
type Edit struct {
	Kind  string `json:"kind"`
	Cause string `json:"cause"`
	Query string `json:"query,omitempty"`
	// Nodes were linked, cut or written. With none, the edit changed nothing.
	Nodes []int `json:"nodes,omitempty"`
}

// The kinds of edit.
const (
	Expand  = "expand"
	Prune   = "prune"
	Reshape = "reshape"
)

// Skill is the record of one version that Stage III scored.
type Skill struct {
	// Members are the distill edges, which only the original has.
	Members []int   `json:"members,omitempty"`
	Trials  []Trial `json:"trials"`
	// Success, Tokens and Change are the η, ℓ and δ of [pems].
	Success float64 `json:"success"`
	Tokens  int     `json:"tokens"`
	Change  float64 `json:"change"`
	PEMS    float64 `json:"pems"`
}

// Trial is the replay of one episode with a skill.
type Trial struct {
	Episode int    `json:"episode"`
	Answer  string `json:"answer"`
	Right   bool   `json:"right"`
}

// named returns n with its id, of 53 bits so that any JSON reader keeps it whole.
func (n Node) named() *Node {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d %q %d %v %v", n.Layer, n.Text, n.Of, n.Version, n.Task, n.Asked, n.Sources, n.From))
	n.ID = int(binary.BigEndian.Uint64(sum[:])>>11 | 1)
	return &n
}

// original is the id that all versions of n have in common.
func (n *Node) original() int { return cmp.Or(n.Of, n.ID) }

// texts returns every text that n holds.
func (n *Node) texts() []string {
	all := []string{n.Text}
	if e := n.Episode; e != nil {
		all = append(all, e.Question, e.Answer)
		if e.Reply != nil { // its units may be the consolidated graph's
			for _, u := range e.Reply.Units {
				all = append(all, u.Text)
			}
		}
		for _, s := range e.Steps {
			all = append(all, s.Observation)
			for _, t := range s.Tries {
				all = append(all, t.Action, t.Feedback)
				for _, edit := range t.Edits {
					all = append(all, edit.Cause, edit.Query)
				}
			}
		}
	}
	if n.Skill != nil {
		for _, t := range n.Skill.Trials {
			all = append(all, t.Answer)
		}
	}
	return all
}

// mostLines bounds the tries that an episode's text shows.
const mostLines = 12

// text is the episode as a prompt shows it.
func (e *Episode) text() string {
	var lines []string
	for i, s := range e.Steps {
		if s.Observation != "" {
			lines = append(lines, "- Saw: "+shorten(s.Observation, 120))
		}
		for j, t := range s.Tries {
			line := "- " + shorten(t.Action, 160)
			if i == len(e.Steps)-1 && j == len(s.Tries)-1 {
				break // the answer has a line of its own
			}
			if t.Feedback != "" {
				line += " (failed: " + shorten(t.Feedback, 160) + ")"
			}
			for _, edit := range t.Edits {
				if len(edit.Nodes) > 0 {
					line += "; then " + edit.summary()
				}
			}
			lines = append(lines, line)
		}
	}
	if len(lines) > mostLines {
		lines = slices.Concat(lines[:mostLines/2], []string{"- …"}, lines[len(lines)-mostLines/2:])
	}
	answer := fmt.Sprintf("Answered: %s (%s)", cmp.Or(shorten(e.Answer, 200), "nothing"), e.Verdict)
	return strings.Join(slices.Concat([]string{"Asked: " + shorten(e.Question, 600)}, lines, []string{answer}), "\n")
}

func (e Edit) summary() string {
	switch e.Kind {
	case Expand:
		return "looked in memory for: " + shorten(e.Query, 120)
	case Prune:
		return "set misleading items aside"
	}
	return "had items rewritten"
}

// shorten returns text on one line, cut to about that many characters.
func shorten(text string, most int) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > most {
		return string(runes[:most]) + "…"
	}
	return string(runes)
}

func ids(nodes []*Node) []int { return lo.Map(nodes, func(n *Node, _ int) int { return n.ID }) }

func byID(a, b *Node) int { return cmp.Compare(a.ID, b.ID) }

// in returns the nodes of a layer, in their order.
func in(layer Layer, nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return n.Layer != layer })
}

package fluxmem

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/ask"
)

// What one Link Expand adds, and the most nodes that one edit may name.
const (
	expandPassages = 3
	expandEpisodes = 1
	mostTargets    = 3
)

// check is Stage II's feedback, which uses no label: a tool's error, or the
// model's own verdict on an answer.
func (r *run) check(ctx context.Context, c Context, result Result) (_ Verdict, feedback string, _ error) {
	switch {
	case !r.Stage2 || r.Rounds == 0:
		return Unchecked, "", nil
	case result.Failed:
		return Failed, shorten(result.Observation, queryChars), nil
	case !result.Answered:
		return Passed, "", nil
	case strings.TrimSpace(result.Answer) == "":
		return Failed, "no answer was given", nil
	}
	// An answer is held against the sources, or a rewrite could vouch for its own invention.
	evidence := lo.Map(c.Passages, func(n *Node, _ int) string { return r.source(n).Text })
	if c.Observation != "" {
		evidence = append(evidence, c.Observation)
	}
	return verify(ctx, r.Model, r.question, evidence, result.Answer)
}

// refine spends rounds on the failure of the last try until an edit changes the
// context, and reports whether one did. An attribution that cannot be read ends
// the step's refinement, as it names no edit.
func (r *run) refine(ctx context.Context, c Context, tries []Try, rounds *int) (changed bool, err error) {
	try := &tries[len(tries)-1]
	for ; *rounds > 0 && !changed; *rounds-- {
		a, ok, err := attribute(ctx, r.Model, c, tries)
		if err != nil || !ok {
			return false, err
		}
		targets := lo.Map(a.Items, func(item, _ int) *Node { return c.nodes()[item-1] })
		edit := Edit{Kind: a.Edit, Cause: a.Cause}
		switch a.Edit {
		case Expand:
			edit.Query = a.Query
			edit.Nodes, err = r.expand(ctx, a.Query, expandPassages, min(expandEpisodes, r.Episodes))
		case Prune:
			edit.Nodes = ids(targets)
			r.active = slices.DeleteFunc(r.active, func(n *Node) bool { return slices.Contains(targets, n) })
		case Reshape:
			edit.Nodes, err = r.reshape(ctx, targets, a)
		}
		if err != nil {
			return false, err
		}
		try.Edits, changed = append(try.Edits, edit), len(edit.Nodes) > 0
	}
	return changed, nil
}

// reshape puts a new version of each target in its place.
func (r *run) reshape(ctx context.Context, targets []*Node, a attribution) (written []int, _ error) {
	texts, err := ask.Each(ctx, targets, func(ctx context.Context, n *Node) (string, error) {
		return rewrite(ctx, r.Model, r.question, n, r.source(n), a)
	})
	if err != nil {
		return nil, err
	}
	from := slices.Sorted(maps.Keys(r.shown))
	for i, n := range targets {
		if texts[i] == "" || texts[i] == n.Text {
			continue
		}
		version := Node{
			Layer: n.Layer, Text: texts[i], Of: n.original(), Version: n.Version + 1,
			Task: r.Task, Asked: r.asked, Sources: n.Sources, From: from,
		}.named()
		r.active[slices.Index(r.active, n)], written = version, append(written, version.ID)
	}
	return written, nil
}

package forest

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/progress"
)

// listed is how many names an error gives, and how much evidence an answer.
const listed = 10

func someOf(names []string) string {
	if len(names) > listed {
		names = append(names[:listed:listed], "…")
	}
	return strings.Join(names, ", ")
}

// Change is the result of a command that changes a forest.
type Change struct {
	Added     *int              `json:"turns_added,omitempty"`
	Forgotten *int              `json:"turns_forgotten,omitempty"`
	Skipped   int               `json:"forgotten_turns_skipped,omitempty"`
	Renamed   map[string]string `json:"sessions_renamed,omitempty"`
	Usage     memsys.Usage      `json:"usage"`
	Forest    memforest.Counts  `json:"forest"`

	path string
}

// Print writes the change for a terminal.
func (c Change) Print(w io.Writer) error {
	if c.Added != nil {
		fmt.Fprintf(w, "turns added: %d\n", *c.Added)
	}
	if c.Skipped > 0 {
		fmt.Fprintf(w, "turns skipped because they were forgotten: %d\n", c.Skipped)
	}
	if c.Forgotten != nil {
		fmt.Fprintf(w, "turns forgotten: %d\n", *c.Forgotten)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Renamed)) {
		fmt.Fprintf(w, "the other forest's session %q is now %q\n", name, c.Renamed[name])
	}
	_, err := fmt.Fprintf(w, "this took %s\n%s\n", describeUsage(c.Usage), describeForest(c.path, c.Forest))
	return err
}

// Answer is what a question got.
type Answer struct {
	Text     string               `json:"answer"`
	Evidence []memforest.Evidence `json:"evidence"`
	Usage    memsys.Usage         `json:"usage"`
}

// Print writes the answer and its best evidence.
func (a Answer) Print(w io.Writer) error {
	_, err := fmt.Fprintf(w, "%s\n\n", progress.OneLine(a.Text))
	for _, e := range a.Evidence[:min(len(a.Evidence), listed)] {
		fmt.Fprintf(w, "  %s  (%s)\n", progress.OneLine(e.Text), cite(e.Turns))
	}
	if len(a.Evidence) > listed {
		fmt.Fprintf(w, "  and %d more, which --json lists\n", len(a.Evidence)-listed)
	}
	return err
}

// View is a forest's trees.
type View struct {
	Forest memforest.Counts `json:"forest"`
	Trees  []memforest.Tree `json:"trees"`

	path string
	one  bool
}

// Print lists the trees, or writes out the one that was asked for.
func (v View) Print(w io.Writer) error {
	if v.one {
		t := v.Trees[0]
		_, err := fmt.Fprintf(w, "%s %s\n%s", t.Kind, progress.OneLine(t.Key), outline(t.Root, ""))
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\nembedder: %s\nall its changes took %s\n\n", describeForest(v.path, v.Forest), progress.OneLine(v.Forest.Embedder), describeUsage(v.Forest.Cost))
	fmt.Fprintln(table, "tree\tkind\tname\tleaves\ttime")
	for _, t := range v.Trees {
		fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\n", t.ID, t.Kind, progress.OneLine(t.Key), t.Root.Leaves, t.Root.Span)
	}
	return table.Flush()
}

func outline(n memforest.Node, indent string) string {
	line := progress.OneLine(n.Text)
	if n.Known() {
		line = fmt.Sprintf("[%s] %s", n.Span, line)
	}
	if len(n.Turns) > 0 {
		line += "  (" + cite(n.Turns) + ")"
	}
	below := lo.Map(n.Children, func(child memforest.Node, _ int) string { return outline(child, indent+"  ") })
	return indent + "- " + line + "\n" + strings.Join(below, "")
}

// cite names turns as forget takes them.
func cite(turns []memforest.Ref) string {
	var b strings.Builder
	for i, ref := range turns {
		if i == 0 || ref.Session != turns[i-1].Session {
			fmt.Fprintf(&b, "; session %s:", ref.Session)
		}
		b.WriteString(" " + ref.Turn)
	}
	return progress.OneLine(strings.TrimPrefix(b.String(), "; "))
}

func describeForest(path string, n memforest.Counts) string {
	line := fmt.Sprintf("%s: %d sessions, %d turns, %d cells (%d unparsed), %d facts, %d entity trees, %d scene trees",
		path, n.Sessions, n.Turns, n.Cells, n.Unparsed, n.Facts, n.Entities, n.Scenes)
	if !n.Processed {
		line += "\nsome work waits for the models; the next command with --policy does it"
	}
	return line
}

func describeUsage(u memsys.Usage) string {
	return fmt.Sprintf("%d calls, %d prompt tokens, %d completion tokens and %d embedded texts", u.Calls, u.PromptTokens, u.CompletionTokens, u.Embedded)
}

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v3"

	"github.com/memroll/memroll/internal/app/command"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
)

func forestShowCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "list a forest's trees, or print one",
		Description: `It needs no server. With --json, every tree is given whole. Example:

   rollout memforest show --forest ada.db --tree 12`,
		Flags: []cli.Flag{forestFlag(), &cli.IntFlag{Name: "tree", Usage: "print the tree with this `NUMBER`, down to its facts and their turns", HideDefault: true, OnlyOnce: true, Config: decimal}, command.JSONFlag()},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if cmd.Args().Present() {
				return fault.Inputf("unexpected argument %q; give the file with --forest and a tree with --tree", cmd.Args().First())
			}
			path, w := cmd.String("forest"), cmd.Root().Writer
			f, err := memforest.Open(ctx, path, memforest.Settings{})
			if err != nil {
				return err
			}
			defer f.Close()
			trees := append([]memforest.Tree{}, f.Trees()...)
			if cmd.IsSet("tree") {
				if trees = slices.DeleteFunc(trees, func(t memforest.Tree) bool { return t.ID != cmd.Int("tree") }); len(trees) == 0 {
					return fault.Inputf("%s has no tree %d; leave out --tree to list them", path, cmd.Int("tree"))
				}
			}
			if cmd.Bool("json") {
				return command.PrintJSON(w, map[string]any{"forest": f.Counts(), "trees": trees})
			}
			if cmd.IsSet("tree") {
				_, err = fmt.Fprintf(w, "%s %s\n%s", trees[0].Kind, progress.OneLine(trees[0].Key), outline(trees[0].Root, ""))
				return err
			}
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintf(table, "%s\nembedder: %s\nall its changes took %s\n\n", describeForest(path, f.Counts()), progress.OneLine(f.Counts().Embedder), describeUsage(f.Cost()))
			fmt.Fprintln(table, "tree\tkind\tname\tleaves\ttime")
			for _, t := range trees {
				fmt.Fprintf(table, "%d\t%s\t%s\t%d\t%s\n", t.ID, t.Kind, progress.OneLine(t.Key), t.Root.Leaves, t.Root.Span)
			}
			return table.Flush()
		},
	}
}

func outline(n memforest.Node, indent string) string {
	var b strings.Builder
	if b.WriteString(indent + "- "); n.Known() {
		fmt.Fprintf(&b, "[%s] ", n.Span)
	}
	if b.WriteString(progress.OneLine(n.Text)); len(n.Turns) > 0 {
		fmt.Fprintf(&b, "  (%s)", cite(n.Turns))
	}
	b.WriteString("\n")
	for _, child := range n.Children {
		b.WriteString(outline(child, indent+"  "))
	}
	return b.String()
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

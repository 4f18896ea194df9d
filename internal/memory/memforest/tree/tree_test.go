package tree_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func day(n int) time.Time { return time.Date(2023, 1, n, 0, 0, 0, 0, time.UTC) }

// check compares a node with the items below it, and returns them in order.
func check(t *rapid.T, n *tree.Node, root bool, fanout int, spans map[int]tree.Span) (items []int) {
	if n.Level == 0 {
		items = []int{n.ID}
	} else if size := len(n.Children); size > fanout || !root && 2*size < fanout || size < min(n.Level, 2) {
		t.Fatalf("node %d at level %d has %d children of at most %d", n.ID, n.Level, size, fanout)
	}
	for _, child := range n.Children {
		if child.Level != n.Level-1 {
			t.Fatalf("level %d is below level %d", child.Level, n.Level)
		}
		items = append(items, check(t, child, false, fanout, spans)...)
	}
	var starts, ends []time.Time
	for _, item := range items {
		if s := spans[item]; s.Known() {
			starts, ends = append(starts, s.Start), append(ends, s.End)
		}
	}
	var want tree.Span
	if len(starts) > 0 {
		want = tree.Span{Start: slices.MinFunc(starts, time.Time.Compare), End: slices.MaxFunc(ends, time.Time.Compare)}
	}
	if n.Span != want || n.Count != len(items) {
		t.Fatalf("node %d has %v and %d leaves; want %v and %d", n.ID, n.Span, n.Count, want, len(items))
	}
	return items
}

func shape(n *tree.Node) string {
	if n.Level == 0 {
		return fmt.Sprint(n.ID, n.Span)
	}
	var below []string
	for _, child := range n.Children {
		below = append(below, shape(child))
	}
	return "(" + strings.Join(below, " ") + ")"
}

func TestRandomChangesKeepBalanceOrderSpansAndTrueSummaries(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		fanout := rapid.IntRange(3, 6).Draw(t, "fanout")
		x, spans, saved := tree.New(fanout), map[int]tree.Span{}, map[int]tree.Row{}
		for step := range 120 {
			// It grows and then shrinks, so that both meet deep trees.
			if rapid.IntRange(0, 120).Draw(t, "op") < step && len(spans) > 0 {
				item := rapid.SampledFrom(slices.Sorted(maps.Keys(spans))).Draw(t, "gone")
				x.Remove(item)
				delete(spans, item)
			} else {
				item, start := rapid.IntRange(0, 200).Draw(t, "item"), rapid.IntRange(0, 12).Draw(t, "start")
				if spans[item] = (tree.Span{}); start > 0 {
					spans[item] = tree.Span{Start: day(start), End: day(start + rapid.IntRange(0, 3).Draw(t, "days"))}
				}
				x.Put(item, spans[item])
			}
			dirty := 0
			for _, n := range x.Inner() {
				if n.Summary == "" {
					dirty, n.Summary = dirty+1, shape(n)
				} else if n.Summary != shape(n) {
					t.Fatalf("node %d kept the summary %s of what is now %s", n.ID, n.Summary, shape(n))
				}
			}
			write, remove := x.Changes()
			for _, row := range write {
				saved[row.ID] = row
			}
			for _, id := range remove {
				delete(saved, id)
			}
			if len(spans) == 0 {
				if x.Root() != nil || len(saved) > 0 {
					t.Fatalf("an empty tree has a root or %d rows", len(saved))
				}
				continue
			}
			want := slices.SortedFunc(maps.Keys(spans), func(a, b int) int {
				return cmp.Or(spans[a].Start.Compare(spans[b].Start), spans[a].End.Compare(spans[b].End), a-b)
			})
			if got := check(t, x.Root(), true, fanout, spans); !slices.Equal(got, want) || x.Len() != len(want) {
				t.Fatalf("the items are %v; want %v", got, want)
			}
			// Moving an item is two changes.
			if most := 2 * (2*x.Root().Level + 1); dirty > most {
				t.Fatalf("%d nodes were dirty; want at most %d", dirty, most)
			}
			if step%10 == 0 {
				back, err := tree.Restore(fanout, slices.Collect(maps.Values(saved)), func(item int) (tree.Span, bool) { s, ok := spans[item]; return s, ok })
				if err != nil || back.Root().Summary != shape(x.Root()) || shape(back.Root()) != shape(x.Root()) {
					t.Fatalf("the saved rows gave another tree (%v)", err)
				}
				x = back
			}
		}
	})
}

func TestRowsThatMakeNoTreeAreRefused(t *testing.T) {
	row := func(id, level int, children ...int) tree.Row {
		return tree.Row{ID: id, Level: level, Children: children}
	}
	for want, rows := range map[string][]tree.Row{
		"it has 0 nodes":                nil,
		"item 99 is missing":            {row(1, 1, 99)},
		"item 2 is missing or repeated": {row(1, 1, 2, 2)},
		"out of order":                  {row(1, 1, 3, 2)},
		"node 1 has 4 children":         {row(1, 1, 1, 2, 3, 4)},
		"node 2 has 1 children":         {row(1, 1, 1, 2), row(2, 1, 3), row(3, 2, 1, 2)},
		"has no parent":                 {row(1, 1, 1, 2), row(2, 1, 3, 4)},
		"node 1 cannot be a child":      {row(1, 2, 1, 1)},
	} {
		_, err := tree.Restore(3, rows, func(item int) (tree.Span, bool) { return tree.Span{Start: day(item), End: day(item)}, item < 10 })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

package memforest

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/platform/settings"
	"github.com/memroll/memroll/task"
)

// The slow tier, which runs without the race detector, raises these.
var (
	randomForests = 6
	factCounts    = []int{100, 1000}
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

var defaults = sync.OnceValue(func() Settings { return settings.Default[Settings]() })

// tester is a test of either kind, plain or by property.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Context() context.Context
}

func must[T any](v T, err error) func(tester) T {
	return func(t tester) T {
		t.Helper()
		if err != nil {
			t.Fatalf("%v", err)
		}
		return v
	}
}

// spy is the scripted model and a lexical embedder, with a record of what they were sent.
type spy struct {
	mu sync.Mutex
	// reply, unless nil, comes before the script, which it leaves a call to by returning nothing.
	reply func(ask.Call) (string, error)
	size  int
	calls map[string]int // by stage, and the texts embedded under "embed"
	heard []string
}

func (s *spy) record(stage string, texts ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[string]int{}
	}
	s.calls[stage], s.heard = s.calls[stage]+len(texts), append(s.heard, texts...)
}

func (s *spy) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	s.record("embed", texts...)
	return embed.Lexical(s.size).Embed(ctx, texts)
}

func (s *spy) models() ask.Models {
	return ask.Models{Embedder: s, EmbedderName: fmt.Sprint("lexical", s.size), Model: ask.Func(func(ctx context.Context, c ask.Call) (reply ask.Reply, err error) {
		if s.reply != nil {
			reply.Text, err = s.reply(c)
		}
		if err == nil && reply.Text == "" {
			reply.Text = foresttest.Reply(c.Prompt.String())
		}
		if err == nil {
			s.record(c.Stage, c.Prompt.String())
		}
		return reply, err
	})}
}

// ingest adds and processes, and leaves the spy with this ingest's record alone.
func (s *spy) ingest(t tester, f *Forest, documents ...task.Document) *Forest {
	t.Helper()
	must(f.Add(t.Context(), documents))(t)
	s.process(t, f)
	return f
}

func (s *spy) process(t tester, f *Forest) {
	t.Helper()
	s.calls, s.heard = nil, nil
	must(f.Process(t.Context(), s.models()))(t)
}

// said returns a user's session on a day of 2023.
func said(session string, day int, texts ...string) (turns []task.Document) {
	for i, text := range texts {
		turns = append(turns, task.Document{ID: fmt.Sprint(i), Session: session, Speaker: "user", Time: time.Date(2023, 1, day, 9, 0, 0, 0, time.UTC), Text: text})
	}
	return turns
}

func inSession(name string) func(Ref) bool { return func(r Ref) bool { return r.Session == name } }

func texts(all []Evidence) (lines []string) {
	for _, e := range all {
		lines = append(lines, e.Text)
	}
	return lines
}

// dump returns all that a forest holds but its cost.
func dump(f *Forest) string {
	counts := f.Counts()
	counts.Cost = state{}.Cost
	all := []any{counts, f.Trees(), f.Contents(), slices.Sorted(maps.Keys(f.entities))}
	var vectors [][]float32
	for _, c := range inOrder(f.cells) {
		all, vectors = append(all, c), append(vectors, c.vector)
	}
	for _, x := range inOrder(f.facts) {
		all, vectors = append(all, x), append(vectors, x.vector, x.sceneVector)
	}
	for _, s := range inOrder(f.scopes) {
		for level := 1; level <= s.Root().Level; level++ {
			for n := range s.Nodes(level) {
				vectors = append(vectors, n.Vector)
			}
		}
		if s.Kind == scene && !f.state.Pending {
			vectors = append(vectors, f.centroid(s))
		}
	}
	for _, v := range vectors {
		sum := 0.0
		for i, x := range v {
			sum += float64(i+1) * float64(x)
		}
		all = append(all, sum)
	}
	b, _ := json.Marshal(all)
	return string(b)
}

// sound checks every tree against the items in it, and that each item is in the trees that it should be in.
func sound(t tester, f *Forest) {
	t.Helper()
	cells, scenes := 0, map[int]int{}
	for _, s := range f.scopes {
		var rows []tree.Row
		for _, n := range s.Inner() {
			rows = append(rows, n.Row())
		}
		// Restore checks balance and order, and works out the spans afresh.
		fresh := must(tree.Restore(s.Fanout(), rows, func(item int) (tree.Span, bool) { return f.span(s.Kind, item) }))(t)
		if !slices.EqualFunc(s.Inner(), fresh.Inner(), func(a, b *tree.Node) bool { return a.Span.Compare(b.Span) == 0 && a.Count == b.Count }) {
			t.Fatalf("%v has a wrong span or count", s.name)
		}
		for leaf := range s.Nodes(0) {
			switch x := f.facts[leaf.ID]; {
			case s.Kind == session && f.cells[leaf.ID].Session == s.Key:
				cells++
			case s.Kind == scene && x.domain() == s.Key && slices.Contains(x.scenes, s) && s.Len() <= sceneFull:
				scenes[x.id]++
			case s.Kind != entity:
				t.Fatalf("item %d is in %v", leaf.ID, s.name)
			}
		}
	}
	members, sessions, best := map[string][]int{}, map[string][]string{}, map[string]prominence{}
	for _, x := range inOrder(f.facts) {
		if len(x.scenes) != scenes[x.id] || !f.state.Pending && len(f.facts) >= seedAt && len(x.scenes) == 0 {
			t.Fatalf("fact %d is in %d scenes and knows of %d", x.id, scenes[x.id], len(x.scenes))
		}
		for key, s := range x.names() {
			if x.indexed() {
				members[key], best[key] = append(members[key], x.id), max(best[key], s)
				for _, m := range x.Mentions {
					sessions[key] = lo.Union(sessions[key], []string{f.cells[m.Cell].Session})
				}
			}
		}
	}
	maps.DeleteFunc(members, func(key string, ids []int) bool {
		return best[key] == common || best[key] == proper && (len(ids) < 3 || len(sessions[key]) < 2)
	})
	for key, ids := range members {
		if s := f.named[name{entity, key}]; s == nil || s.Len() != len(ids) || slices.ContainsFunc(ids, func(id int) bool { return !s.Has(id) }) {
			t.Fatalf("the tree of %s does not hold just the facts %v", key, ids)
		}
	}
	if n := f.Counts(); cells != n.Cells || n.Entities != len(members) {
		t.Fatalf("%d of %d cells are in trees, and there are %d entity trees where %d are due", cells, n.Cells, n.Entities, len(members))
	}
}

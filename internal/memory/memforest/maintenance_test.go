package memforest

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/platform/fault"
)

func create(t *testing.T, path string) *Forest {
	f := must(Create(t.Context(), path, defaults()))(t)
	t.Cleanup(func() { _ = f.Close() })
	return f
}

// folder returns the bytes of a file and of any beside it.
func folder(t *testing.T, path string) (all string) {
	for _, e := range must(os.ReadDir(filepath.Dir(path)))(t) {
		all += string(must(os.ReadFile(filepath.Join(filepath.Dir(path), e.Name())))(t))
	}
	return all
}

func TestAForgottenSessionLeavesNothingEvenBeforeTheRefresh(t *testing.T) {
	t.Parallel()
	// The secret is an entity with a tree, a scene's domain, and the first wording of a merged fact.
	s, path := &spy{size: 128, reply: func(c ask.Call) (string, error) { return map[string]string{"compare": `{"same": 1}`}[c.Stage], nil }}, filepath.Join(t.TempDir(), "f.db")
	const long = "Ada likes a b c d e f g h i j k l m n o p"
	f := create(t, path)
	s.ingest(t, f, slices.Concat(said("x", 1, "Ada zanzibars daily. Ada saw Zanzibar.", long+" Zanzibar."), said("y", 2, "Bo left Zanzibar."))...)
	s.ingest(t, f, slices.Concat(append(foresttest.Moves(), said("z", 3, long+"."))...)...)
	if all := dump(f); f.named[name{entity, "zanzibar"}] == nil || leaves(f, scene)["zanzibars"] == nil || !strings.Contains(all, `Zanzibar.","`+long+`."]`) {
		t.Fatalf("the secret is not everywhere: %s", all)
	}
	var vectors []string
	for _, scope := range f.scopes {
		for _, n := range scope.Inner() {
			if strings.Contains(n.Summary, "Zanzibar") {
				vectors = append(vectors, string(memfile.Blob(n.Vector)))
			}
		}
	}
	for _, x := range f.facts {
		if strings.Contains(x.text(), "Zanzibar") {
			vectors = append(vectors, string(memfile.Blob(x.vector)), string(memfile.Blob(x.sceneVector)))
		}
	}
	kept := func() bool {
		all := folder(t, path)
		return slices.ContainsFunc(vectors, func(v string) bool { return strings.Contains(all, v) })
	}
	if !kept() {
		t.Fatal("the file has none of the secret's vectors to begin with")
	}

	if n := must(f.Forget(t.Context(), func(r Ref) bool { return r.Session == "x" || r.Session == "y" }))(t); n != 3 {
		t.Errorf("%d turns were forgotten", n)
	}
	s.heard = nil
	for _, when := range []string{"before", "after"} {
		if all := strings.ToLower(dump(f) + folder(t, path) + strings.Join(s.heard, "")); strings.Contains(all, "zanzibar") || kept() {
			t.Errorf("%s the refresh, the text or a vector is left", when)
		}
		f = create(t, path) // as after a crash
		s.process(t, f)
	}
	if sound(t, f); !slices.Contains(texts(f.Contents()), "[said 2023-01-03 09:00] "+long+".") {
		t.Errorf("the other wording is lost: %q", texts(f.Contents()))
	}
}

func TestForgettingOneTurnReadsTheRestOfItsCellAgain(t *testing.T) {
	t.Parallel()
	var s spy
	f := s.ingest(t, New(defaults()), said("s", 1, "Ada likes tea.", "Bo likes rum.", "Cy likes gin.")...)
	must(f.Forget(t.Context(), func(r Ref) bool { return r.Turn == "1" }))(t)
	s.process(t, f)
	want := []Evidence{{Text: "[said 2023-01-01 09:00] Cy likes gin.", Turns: []Ref{{"s", "2"}}}, {Text: "[said 2023-01-01 09:00] Ada likes tea.", Turns: []Ref{{"s", "0"}}}}
	if got := f.Contents(); !reflect.DeepEqual(got, want) || s.calls["extract"] != 1 {
		t.Errorf("got %+v after %v", got, s.calls)
	}
}

func TestAnIngestThatDiesGoesOnWithoutPayingAgain(t *testing.T) {
	t.Parallel()
	turns, whole := slices.Concat(foresttest.Moves()...), spy{size: 64}
	want := whole.ingest(t, New(defaults()), turns...)
	for _, calls := range []int32{10, 30, 70} {
		path := filepath.Join(t.TempDir(), "f.db")
		ctx, kill := context.WithCancel(t.Context())
		var made atomic.Int32
		first, second := spy{size: 64, reply: func(ask.Call) (string, error) {
			if made.Add(1) > calls {
				kill()
				return "", ctx.Err()
			}
			return "", nil
		}}, spy{size: 64}
		f := create(t, path)
		must(f.Add(ctx, turns))(t)
		if _, err := f.Process(ctx, first.models()); !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
		f = second.ingest(t, create(t, path), turns...) // the first is never closed
		for stage, n := range whole.calls {
			if got := first.calls[stage] + second.calls[stage]; got != n {
				t.Errorf("killed after %d calls, %s took %d and not %d", calls, stage, got, n)
			}
		}
		if dump(f) != dump(want) || f.Cost() != want.Cost() {
			t.Errorf("killed after %d calls, the forest or its cost is another", calls)
		}
	}
}

func TestComparisonsThatFinishedAreNotPaidForAgain(t *testing.T) {
	t.Parallel()
	turns := slices.Concat(said("a", 1, "Ada likes green tea. Bo saw red owls. Cy has old maps."), said("b", 2, "Green tea Ada likes. Red owls Bo saw. Old maps Cy has."))
	differ := func(c ask.Call) string {
		return map[bool]string{true: `{"same": 0}`}[c.Stage == "compare" && strings.Contains(c.Prompt.String(), "owls")]
	}
	whole := spy{reply: func(c ask.Call) (string, error) { return differ(c), nil }}
	want := whole.ingest(t, New(defaults()), turns...)
	for _, next := range []string{"resume", "forget", "merge"} {
		path, down := filepath.Join(t.TempDir(), "f.db"), errors.New("down")
		f, failing := create(t, path), spy{reply: func(c ask.Call) (string, error) {
			return differ(c), map[bool]error{true: down}[c.Stage == "compare" && strings.Contains(c.Prompt.String(), "maps")]
		}}
		f.settings.Concurrency = 1
		must(f.Add(t.Context(), turns))(t)
		if _, err := f.Process(t.Context(), failing.models()); !errors.Is(err, down) || failing.calls["compare"] != 2 {
			t.Fatalf("got %v after %v", err, failing.calls)
		}
		f, facts := create(t, path), 4
		switch next {
		case "forget": // the fact that a saved verdict names
			must(f.Forget(t.Context(), inSession("a")))(t)
			facts = 3
		case "merge": // into a forest that has another fact under that id
			into := whole.ingest(t, New(defaults()), slices.Concat(said("c", 3, "It is cold."), said("d", 4, "We eat figs."))...)
			must(into.Merge(t.Context(), f, whole.models().EmbedderName))(t)
			f, facts = into, 6
		}
		whole.process(t, f)
		sound(t, f)
		if len(f.facts) != facts || next == "merge" && len(f.Contents()[0].Turns) != 1 || next == "resume" && (whole.calls["compare"] != 1 || dump(f) != dump(want) || f.Cost() != want.Cost()) {
			t.Errorf("%s: %q after %v more, for %+v and not %+v", next, texts(f.Contents()), whole.calls, f.Cost(), want.Cost())
		}
	}
}

func TestAnUnfinishedRebuildGoesOnAndTakesANewFanout(t *testing.T) {
	t.Parallel()
	s := &spy{size: 32}
	f := s.ingest(t, New(defaults()), slices.Concat(foresttest.Moves()[:3]...)...)
	must(0, f.Rebuild(t.Context(), "lexical32"))(t)
	failing := &spy{size: 32, reply: func(c ask.Call) (string, error) {
		return "", map[bool]error{true: errors.New("down")}[strings.Contains(c.Prompt.String(), "# Subject\nentity")]
	}}
	if _, err := f.Process(t.Context(), failing.models()); err == nil {
		t.Fatal("the rebuild finished")
	}
	f.settings.EntityFanout = 3
	must(0, f.Rebuild(t.Context(), "lexical32"))(t)
	s.process(t, f)
	again := strings.Contains(strings.Join(s.heard, ""), "1. [Tuesday 2021-01-05")
	if sound(t, f); f.named[name{entity, "user"}].Fanout() != 3 || again {
		t.Errorf("the fan-out is %d; a cell was summarised again: %t", f.named[name{entity, "user"}].Fanout(), again)
	}
}

func TestAnExtractionIsOnDiskWhileOthersAreInFlight(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "f.db")
	s := spy{reply: func(c ask.Call) (string, error) {
		for c.Stage == "extract" && strings.Contains(c.Prompt.String(), "slow") {
			f, err := Open(t.Context(), path, defaults())
			if err != nil {
				return "", err
			}
			if err := f.Close(); err != nil || f.cells[1].Extracted {
				return "", err
			}
		}
		return "", nil
	}}
	s.ingest(t, create(t, path), slices.Concat(said("a", 1, "It is quick."), said("b", 1, "It is slow."))...)
}

func TestMergingKeepsSummariesRenamesClashesAndCanBeRepeated(t *testing.T) {
	t.Parallel()
	s, path := &spy{size: 128}, filepath.Join(t.TempDir(), "f.db")
	moves := foresttest.Moves()
	s.ingest(t, create(t, path), slices.Concat(append(moves[5:], said("chat", 2, "Ada likes tea. Bo likes rum."))...)...)
	bytes := folder(t, path)
	f := s.ingest(t, New(defaults()), slices.Concat(append(moves[:6:6], said("chat", 1, "Ada likes tea."))...)...)

	merged := must(f.Merge(t.Context(), create(t, path), "lexical128"))(t)
	if s.process(t, f); !reflect.DeepEqual(merged, Added{25, 0, map[string]string{"chat": "chat~2"}}) || s.calls["extract"] > 0 {
		t.Errorf("got %+v after %v", merged, s.calls)
	}
	if heard := strings.Join(s.heard, "\n"); strings.Contains(heard, "# Subject\nsession") || !strings.Contains(heard, "# Subject\nentity ada") {
		t.Error("a copied tree was summarised again, or a shared one was not")
	}
	sound(t, f)
	got := texts(f.Contents())
	want := texts(s.ingest(t, New(defaults()), slices.Concat(append(foresttest.Moves(), said("a", 1, "Ada likes tea."), said("b", 2, "Ada likes tea. Bo likes rum."))...)...).Contents())
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) || folder(t, path) != bytes {
		t.Errorf("the other file changed, or the facts are\n%q\nand not\n%q", got, want)
	}
	before := dump(f)
	if again := must(f.Merge(t.Context(), create(t, path), "lexical128"))(t); again.Turns != 0 || dump(f) != before {
		t.Errorf("a second merge brought %+v", again)
	}
}

func TestTwoEmbeddersNeverMix(t *testing.T) {
	t.Parallel()
	old, next, path := &spy{size: 32}, &spy{size: 64}, filepath.Join(t.TempDir(), "f.db")
	turns := slices.Concat(foresttest.Moves()[:3]...)
	f := old.ingest(t, create(t, path), turns...)
	impostor := next.models()
	impostor.EmbedderName = "lexical32"
	for _, m := range []ask.Models{next.models(), impostor} {
		if _, err := f.Search(t.Context(), m, ByEmbedding, "Ada?"); !fault.IsInput(err) || !strings.Contains(err.Error(), "rebuild") {
			t.Errorf("another embedder gave %v", err)
		}
	}
	merged := New(defaults())
	must(merged.Merge(t.Context(), create(t, path), "lexical64"))(t)
	if next.process(t, merged); merged.state.Dimensions != 64 || next.calls["summarise"] > 0 {
		t.Errorf("a merge gave %d dimensions after %v", merged.state.Dimensions, next.calls)
	}

	f.settings.EntityFanout = 3
	must(0, f.Rebuild(t.Context(), "lexical64"))(t)
	next.process(t, f)
	if back := create(t, path); dump(back) != dump(f) || back.state.Dimensions != 64 || back.named[name{entity, "user"}].Fanout() != 3 || next.calls["extract"] > 0 {
		t.Errorf("a rebuild gave %+v after %v", back.state, next.calls)
	}
}

// fixture returns a copy of a forest that format 1 wrote, changed by some SQL.
func fixture(t *testing.T, change string) string {
	path := filepath.Join(t.TempDir(), "f.db")
	must(0, os.WriteFile(path, must(os.ReadFile("testdata/format1.db"))(t), 0o600))(t)
	db := must(sql.Open("sqlite", path))(t)
	must(db.Exec(change))(t)
	must(0, db.Close())(t)
	return path
}

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	s, f := &spy{size: 16}, create(t, fixture(t, "SELECT 1"))
	found := must(f.Search(t.Context(), s.models(), ByModel, "Ada moved to Lima"))(t)
	if sound(t, f); found[0].Text != "[2022-12-24, said 2023-01-02 09:00] Ada moved to Lima on 2022-12-24." || !slices.Equal(found[0].Turns, []Ref{{"b", "0"}, {"b", "1"}}) || f.Cost().Calls == 0 {
		t.Errorf("found %+v", found)
	}
	must(f.Forget(t.Context(), inSession("b")))(t)
	s.process(t, f)
	sound(t, f)
}

func TestANewerOrDamagedFileIsRefusedByName(t *testing.T) {
	t.Parallel()
	for change, want := range map[string]string{
		"PRAGMA user_version = 2":                       "has memforest format 2",
		"DELETE FROM cells WHERE id = 1":                "a cell that it came from is missing",
		"DELETE FROM facts":                             "is missing or repeated",
		"DELETE FROM nodes":                             "it has 0 nodes",
		"DELETE FROM scopes":                            "not in its session's tree",
		"UPDATE facts SET vector = x'00000000'":         "a vector has 1 values",
		"UPDATE nodes SET vector = x''":                 "a vector has 0 values",
		"UPDATE cells SET body = 'nonsense'":            "cells 1: invalid character",
		"UPDATE scopes SET kind = 'shrub' WHERE id > 0": `the kind "shrub"`,
	} {
		path := fixture(t, change)
		if _, err := Open(t.Context(), path, defaults()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gave %v; want %s", change, err, want)
		}
	}
}

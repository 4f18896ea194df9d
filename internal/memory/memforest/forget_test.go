package memforest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/task"
)

func untimed(turns []task.Document) []task.Document {
	for i := range turns {
		turns[i].Time = time.Time{}
	}
	return turns
}

func TestAForgottenTurnStaysOutUntilItIsRestored(t *testing.T) {
	t.Parallel()
	const secret = "Ada saw Zanzibar."
	s, path := new(spy), filepath.Join(t.TempDir(), "f.db")
	first := slices.Concat(said("kept", 1, "Bo likes tea."), said("dated", 2, secret), untimed(said("undated", 0, secret)))
	must(s.ingest(t, create(t, path), first...).Forget(t.Context(), func(r Ref) bool { return r.Session != "kept" }))(t)

	f := create(t, path)
	again := slices.Concat(first, said("renamed", 2, "Cy likes gin.", secret), untimed(said("undated", 0, "Di likes rum.", secret)))
	skipped := must(f.Add(t.Context(), again))(t).Forgotten
	s.process(t, f)
	if want := []Ref{{"kept", "0"}, {"renamed", "0"}, {"undated", "0"}}; skipped != 4 || !slices.Equal(f.Turns(), want) {
		t.Errorf("%d turns are counted as forgotten, and the forest has %v; want 4 and %v", skipped, f.Turns(), want)
	}
	if all := dump(f) + folder(t, path) + strings.Join(s.heard, ""); strings.Contains(all, "Zanzibar") {
		t.Error("the forgotten text is in the forest, its file or a prompt")
	}

	if added := must(f.Add(t.Context(), slices.Concat(said("later", 3, secret), untimed(said("other", 0, secret)))))(t).Turns; added != 2 {
		t.Errorf("of two turns that say it anew, %d were added", added)
	}
	f.Restore(first[:2])
	if added := must(f.Add(t.Context(), first))(t).Turns; added != 1 || len(create(t, path).forgotten) != 1 {
		t.Errorf("restoring one turn added %d, or was not saved", added)
	}
}

func TestAMergeKeepsOutWhatEitherForestHasForgotten(t *testing.T) {
	t.Parallel()
	s, path := new(spy), filepath.Join(t.TempDir(), "f.db")
	a, b, c := said("a", 1, "Ada saw Zanzibar."), said("b", 2, "Bo likes tea."), said("c", 3, "Cy likes gin.")
	ours := s.ingest(t, create(t, path), slices.Concat(a, b)...)
	theirs := s.ingest(t, New(defaults()), slices.Concat(a, b, c)...)
	must(ours.Forget(t.Context(), inSession("a")))(t)
	must(theirs.Forget(t.Context(), inSession("c")))(t)
	if merged := must(ours.Merge(t.Context(), theirs, s.models().EmbedderName))(t); merged.Turns != 0 || merged.Forgotten != 1 {
		t.Errorf("the merge gave %+v", merged)
	}
	f := s.ingest(t, create(t, path), slices.Concat(a, b, c)...)
	if !slices.Equal(f.Turns(), []Ref{{"b", "0"}}) || len(f.forgotten) != 2 {
		t.Errorf("the forest has %v and %d tombstones", f.Turns(), len(f.forgotten))
	}
}

func TestSavedTombstonesAreStillKnown(t *testing.T) {
	t.Parallel()
	f := create(t, fixture(t, `INSERT INTO state VALUES (2, '{"forgotten": ["a264b18f3f088de480a0e8de", "a1cf2b9493524db40d243795"]}')`))
	turns := slices.Concat(said("x", 9, "Ada saw Zanzibar."), untimed(said("y", 0, "Bo left Zanzibar.")))
	if added := must(f.Add(t.Context(), turns))(t).Turns; added != 0 {
		t.Errorf("%d forgotten turns came back", added)
	}
}

package memfile_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/platform/fault"
)

var notes = memfile.Format{Kind: "notes", Version: 2, Schema: `CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL); CREATE INDEX by_text ON notes (text)`}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *memfile.File {
	t.Helper()
	f, err := memfile.Open(t.Context(), path, notes, true, readNothing)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func readNothing(*memfile.Tx) {}

func run(query string, args ...any) func(*memfile.Tx) {
	return func(tx *memfile.Tx) { tx.Exec(query, args...) }
}

func add(text string) func(*memfile.Tx) { return run(`INSERT INTO notes (text) VALUES (?)`, text) }

func expect(t *testing.T, path string, want ...string) {
	t.Helper()
	var got []string
	f, err := memfile.Open(t.Context(), path, notes, false, func(tx *memfile.Tx) {
		tx.Rows("notes", "id, text", func(_ int, rest [][]byte) error {
			got = append(got, string(rest[0]))
			return nil
		})
	})
	must(t, errors.Join(err, f.Close()))
	if !slices.Equal(got, want) {
		t.Errorf("the file holds %.80q, want %q", got, want)
	}
}

func TestAChangeIsKeptWholeOrNotAtAll(t *testing.T) {
	odd := filepath.Join(t.TempDir(), "new folder", "a?mode=ro#%41 é.db")
	f := open(t, odd)
	must(t, f.Update(t.Context(), add("a\x00b")))
	ctx, cancel := context.WithCancel(t.Context())
	err := f.Update(ctx, func(tx *memfile.Tx) {
		add("half")(tx)
		must(t, tx.Err)
		cancel()
		tx.Err = ctx.Err()
		tx.Exec(`DELETE FROM notes`)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	must(t, f.Erase(t.Context(), add("c")))
	expect(t, odd, "a\x00b", "c")
	if files, _ := os.ReadDir(filepath.Dir(odd)); len(files) != 1 || files[0].Name() != filepath.Base(odd) {
		t.Errorf("the folder holds %v", files)
	}
}

// A copy of the folder in the middle of a change is what a kill would leave.
func TestAKillInAChangeLeavesTheLastState(t *testing.T) {
	dir, killed := t.TempDir(), t.TempDir()
	f := open(t, filepath.Join(dir, "m.db"))
	must(t, f.Update(t.Context(), add("kept")))
	must(t, f.Update(t.Context(), func(tx *memfile.Tx) {
		// A small cache makes SQLite write before the commit.
		tx.Exec(`PRAGMA cache_size = 2; DELETE FROM notes`)
		add(strings.Repeat("lost ", 50_000))(tx)
		must(t, os.CopyFS(killed, os.DirFS(dir)))
	}))
	if torn, _ := os.ReadFile(filepath.Join(killed, "m.db")); !bytes.Contains(torn, []byte("lost")) {
		t.Fatal("the change had not reached the file")
	}
	expect(t, filepath.Join(killed, "m.db"), "kept")
}

func TestErasedTextLeavesNoByte(t *testing.T) {
	for _, killed := range []bool{false, true} {
		path := filepath.Join(t.TempDir(), "m.db")
		f, random := open(t, path), rand.New(rand.NewPCG(1, 2))
		must(t, f.Update(t.Context(), func(tx *memfile.Tx) {
			for range 3000 { // in an order and of sizes that move rows between pages
				id := random.IntN(1000)
				text := fmt.Sprint(random.Int(), strings.Repeat([]string{" secret", " public", " public"}[id%3], 1+random.IntN(40)))
				tx.Exec(`REPLACE INTO notes VALUES (?, ?)`, id, text)
			}
		}))
		const forget = `DELETE FROM notes WHERE id % 3 = 0`
		if killed { // between Erase's commit and its vacuum
			must(t, f.Update(t.Context(), run(forget+`; UPDATE memfile SET unswept = 1`)))
			if left, _ := os.ReadFile(path); !bytes.Contains(left, []byte("secret")) {
				t.Fatal("deleting alone left nothing, so this test shows nothing")
			}
			open(t, path)
		} else {
			must(t, f.Erase(t.Context(), run(forget)))
		}
		left, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 || bytes.Contains(left, []byte("secret")) || !bytes.Contains(left, []byte("public")) {
			t.Errorf("killed %v: %d secrets are left in %v", killed, bytes.Count(left, []byte("secret")), files)
		}
	}
}

func TestASecondWriterIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.db")
	first, second := open(t, path), open(t, path)
	must(t, first.Update(t.Context(), add("first")))
	if err := second.Update(t.Context(), add("second")); err == nil || !strings.Contains(err.Error(), "another writer") {
		t.Errorf("got %v", err)
	}
	expect(t, path, "first")
}

func TestOtherFilesAreRefusedByNameAndLeftAlone(t *testing.T) {
	good, err := os.ReadFile("testdata/notes.db")
	must(t, err)
	unmarked := slices.Clone(good)
	copy(unmarked[68:], "abcd") // another program's application id
	for _, tc := range []struct {
		content []byte
		format  memfile.Format
		want    string
	}{
		{good, memfile.Format{Kind: "notes", Version: 1}, "has notes format 2, and this memroll reads format 1; use a newer"},
		{good, memfile.Format{Kind: "notes", Version: 3}, "build it again"},
		{good, memfile.Format{Kind: "graph", Version: 2}, `is a "notes" file, not a graph file`},
		{unmarked, notes, "is not a notes file"},
		{[]byte("\n"), notes, "is not a notes file"},
		{[]byte(`{"id": "t1"}`), notes, "is not a notes file"},
		{good[:len(good)/2], notes, "is damaged"},
		{good, notes, ""},
	} {
		path := filepath.Join(t.TempDir(), "m.db")
		must(t, os.WriteFile(path, tc.content, 0o666))
		f, err := memfile.Open(t.Context(), path, tc.format, true, readNothing)
		if tc.want == "" {
			must(t, err)
			expect(t, path, "Ada moved to Lima.")
			must(t, f.Close())
		} else if !fault.IsInput(err) || !strings.Contains(err.Error(), tc.want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(after, tc.content) {
			t.Errorf("%q: the file changed", tc.want)
		}
	}
	dir := t.TempDir()
	for _, path := range []string{"", dir, filepath.Join(dir, "absent")} {
		if _, err := memfile.Open(t.Context(), path, notes, false, readNothing); !fault.IsInput(err) {
			t.Errorf("%q: got %v", path, err)
		}
	}
}

func TestVectorsAreLittleEndianAndExact(t *testing.T) {
	vector := []float32{1, math.SmallestNonzeroFloat32}
	blob := memfile.Blob(vector)
	if got, err := memfile.Vector(blob); err != nil || !slices.Equal(got, vector) || string(blob) != "\x00\x00\x80\x3f\x01\x00\x00\x00" {
		t.Errorf("got %v, %v from %x", got, err, blob)
	}
	if _, err := memfile.Vector(blob[1:]); err == nil {
		t.Error("a torn vector was read")
	}
}

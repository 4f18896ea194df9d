//go:build unix

package memfile_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/memory/memfile"
)

func expectMode(t *testing.T, path string, want fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	if got := info.Mode().Perm(); got != want {
		t.Errorf("%s has mode %o; want %o", filepath.Base(path), got, want)
	}
}

func TestANewFileAndItsJournalAreTheOwnersAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "m.db")
	f := open(t, path)
	expectMode(t, path, 0o600)
	must(t, f.Erase(t.Context(), func(tx *memfile.Tx) {
		add("secret")(tx)
		expectMode(t, path+"-journal", 0o600)
	}))
	expectMode(t, path, 0o600)
}

func TestAChangeClosesAFileThatEveryoneCouldRead(t *testing.T) {
	for before, after := range map[fs.FileMode]fs.FileMode{0o644: 0o600, 0o664: 0o600, 0o660: 0o660} {
		path := filepath.Join(t.TempDir(), "m.db")
		must(t, open(t, path).Close())
		must(t, os.Chmod(path, before))
		f := open(t, path)
		expectMode(t, path, before)
		must(t, f.Update(t.Context(), add("secret")))
		expectMode(t, path, after)
	}
}

package runfolder_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestAPatchPublishesAVersionOnlyIfItsCheckpointVouchesForIt(t *testing.T) {
	const draft = "checkpoints/.3.partial"
	for name, tc := range map[string]struct {
		change    func(*os.Root) error
		published []int
		patched   bool
	}{
		"the checkpoint is being written": {func(*os.Root) error { return nil }, []int{2, 3}, true},
		"the checkpoint is whole":         {func(r *os.Root) error { return r.Rename(draft, "checkpoints/3") }, []int{2, 3}, true},
		"the patch is being written":      {func(r *os.Root) error { return r.Remove(runfolder.PatchName(3)) }, []int{2}, false},
		"a rollback by one":               {func(r *os.Root) error { return r.RemoveAll(draft) }, []int{2}, false},
		"a rollback by two":               {func(r *os.Root) error { return r.Rename("checkpoints/2", "checkpoints/1") }, []int{1}, true},
		"another trainer's checkpoint":    {func(r *os.Root) error { return r.Mkdir("checkpoints/3", 0o777) }, []int{2, 3}, false},
		"another trainer's draft":         {func(r *os.Root) error { return r.WriteFile(draft+"/memroll.json", []byte(`{"version": 3}`), 0o666) }, []int{2}, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(filepath.Join(testenv.Root(t), "trainer/tests/train/testdata/patch1"))))
			root, err := os.OpenRoot(dir)
			must(t, err)
			defer root.Close()
			must(t, root.Mkdir("checkpoints/2", 0o777))
			must(t, tc.change(root))
			published, err := runfolder.Published(dir)
			must(t, err)
			if patched := runfolder.Patched(dir, 3); !slices.Equal(published, tc.published) || patched != tc.patched {
				t.Errorf("published %v, patched %v; want %v, %v", published, patched, tc.published, tc.patched)
			}
		})
	}
}

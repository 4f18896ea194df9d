package runfolder_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
)

// FuzzFolder replaces one file of a run folder. Reading must not panic, and a
// resume that is accepted must find the same progress a second time.
func FuzzFolder(f *testing.F) {
	const fixture = "testdata/format1"
	names := []string{"run.json", "metrics.jsonl", "set_aside.jsonl", "tasks/000002.jsonl", "pending/000006.group", "batches/000002.arrow", "trainer.status.json"}
	for i, name := range names[:len(names)-1] {
		content, err := os.ReadFile(filepath.Join(fixture, name))
		must(f, err)
		f.Add(uint8(i), content)
	}
	f.Add(uint8(len(names)-1), []byte(`{"format":1,"state":"training","version":1,"beat":2}`))
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(fixture)))
		must(t, os.WriteFile(filepath.Join(dir, names[int(which)%len(names)]), content, 0o666))
		_, _ = runfolder.ReadTrainerStatus(dir)
		if folder, err := runfolder.Inspect(dir); err == nil {
			_, _ = folder.Manifest()
			_, _ = folder.PendingGroup(6)
			for item, err := range folder.Items(2) {
				if err == nil {
					equal(t, "the group's task", item.Task.ID, item.Group.TaskID)
				}
			}
		}
		run, err := runfolder.Open(dir, runtest.Manifest())
		if err != nil {
			return
		}
		progress := run.Progress()
		_, _ = run.Totals()
		must(t, run.Close())
		equal(t, "progress", open(t, dir).Progress(), progress)
	})
}

package runfolder_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/reward"
)

// scoringAfterOpen resumes dir, and returns the scoring version of places 0 to 7.
func scoringAfterOpen(t *testing.T, dir string) (versions []int) {
	t.Helper()
	must(t, open(t, dir).Close())
	folder, err := runfolder.Inspect(dir)
	must(t, err)
	for place := range 8 {
		versions = append(versions, folder.Scoring().At(place))
	}
	return versions
}

// The fixture has places 0 to 4 in two batches or set aside, and place 6 pending.
func TestAResumeRecordsWhereTheScoringRulesChanged(t *testing.T) {
	const now = reward.Version
	equal(t, "a new run", scoringAfterOpen(t, t.TempDir()), []int{now, now, now, now, now, now, now, now})

	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	for range 2 {
		equal(t, "an older run", scoringAfterOpen(t, dir), []int{1, 1, 1, 1, 1, now, 1, now})
	}
	must(t, os.RemoveAll(filepath.Join(dir, "pending")))
	must(t, os.Remove(filepath.Join(dir, runfolder.BatchName(2))))
	equal(t, "with groups to make again", scoringAfterOpen(t, dir), []int{1, 1, 1, now, now, now, now, now})
}

func TestARunOfNewerScoringRulesIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, open(t, dir).Close())
	path := filepath.Join(dir, runfolder.ManifestFile)
	text, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, []byte(strings.Replace(string(text), `"version": `, `"version": 9`, 1)), 0o666))
	refused(t, dir, runtest.Manifest(), "is newer than this memroll's")
}

package runfolder_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
)

var update = flag.Bool("update", false, "write a fixture that is missing")

func TestFormat1Resumes(t *testing.T) {
	const fixture = "testdata/format1"
	if _, err := os.Stat(fixture); err != nil && *update {
		runtest.Write(t, fixture, runtest.Manifest(), nil)
		must(t, os.Remove(filepath.Join(fixture, "rollout.lock")))
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(fixture)))
	folder, err := runfolder.Inspect(dir)
	must(t, err)
	manifest, err := folder.Manifest()
	must(t, err)
	equal(t, "manifest", manifest, runtest.Manifest())
	run := open(t, dir)
	equal(t, "progress", run.Progress(), runfolder.Progress{Batches: 2, Committed: 4, Pending: 1, Failed: 1, Next: 5, RewardSum: 1.25})
	add(t, run, 5)
	commit(t, run)
	equal(t, "batches", batches(t, dir), [][]int{{0, 2}, {3, 4}, {5, 6}})
}

func TestATwinIsRefusedByName(t *testing.T) {
	run := open(t, t.TempDir())
	refused(t, run.Dir(), runtest.Manifest(), fmt.Sprintf("is in use: process %d on", os.Getpid()))
	must(t, run.Close())
	open(t, run.Dir())
}

func TestAForeignFolderIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "config.yaml")
	must(t, os.WriteFile(path, []byte("mine"), 0o666))
	refused(t, dir, runtest.Manifest(), "is not empty (it has config.yaml)")
	refused(t, path, runtest.Manifest(), "not a directory")
	equal(t, "files", runtest.Snapshot(t, dir), map[string]string{"config.yaml": "mine"})
}

func TestFilesStayInsideTheFolderAndOffItsOwn(t *testing.T) {
	for _, name := range []string{"../outside", "batches/000001.arrow", "./run.json"} {
		m := runtest.Manifest()
		m.Files[name] = nil
		refused(t, filepath.Join(t.TempDir(), "run"), m, "cannot be kept")
	}
}

func changedManifest() runfolder.Manifest {
	m := runtest.Manifest()
	m.Pinned["seed"], m.Pinned["reward.metric"], m.Pinned["env.drop"] = "8", "f1", "read"
	m.Metadata.Reward, m.Metadata.Sampling.Temperature, m.GroupsPerBatch = "f1", 0.6, 3
	m.Config, m.Files = []byte("seed: 8\n"), nil
	return m
}

func TestChangedSettingsAreRefusedByName(t *testing.T) {
	run := open(t, t.TempDir())
	add(t, run, 4)
	must(t, run.Close())
	before := runtest.Snapshot(t, run.Dir())
	refused(t, run.Dir(), changedManifest(), `other settings: env.drop was not set and is now "read", `+
		`reward.metric was "em" and is now "f1", seed was "7" and is now "8", `+
		`groups_per_batch was "2" and is now "3", temperature was "1" and is now "0.6"; restore`)
	equal(t, "files", runtest.Snapshot(t, run.Dir()), before)

	m := runtest.Manifest()
	m.Config = []byte("concurrency: 9\n")
	run, err := runfolder.Open(run.Dir(), m)
	must(t, err)
	defer run.Close()
	equal(t, "config", runtest.Snapshot(t, run.Dir())["config.yaml"], "concurrency: 9\n")
}

func TestAFolderWithNoGroupsStartsAfreshUnderNewSettings(t *testing.T) {
	run := open(t, t.TempDir())
	must(t, run.SetAside(runfolder.Aside{Kind: runfolder.Failed, Reason: "the prompt cannot fit"}))
	must(t, run.Close())
	run, err := runfolder.Open(run.Dir(), changedManifest())
	must(t, err)
	defer run.Close()
	equal(t, "progress", run.Progress(), runfolder.Progress{})
	if _, err := os.Stat(filepath.Join(run.Dir(), "templates")); err == nil {
		t.Error("the old templates are still there")
	}
}

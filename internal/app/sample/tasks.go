package sample

import (
	"path/filepath"
	"strings"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/runfolder"
)

// describeInputs completes the manifest of the run in dir. It keeps the names by
// which the run already knows its tasks and its embedder, where they have two.
// A training run also records its tasks, which evaluations must keep clear of.
func describeInputs(m *runfolder.Manifest, tasks *tasklist.List, dir string, training bool) (err error) {
	var old runfolder.Manifest
	if folder, err := runfolder.Inspect(dir); err == nil {
		old, _ = folder.Manifest() // opening the folder reports any damage
	}
	if old.Pinned["tasks"] == tasks.LayoutFingerprint() {
		m.Pinned["tasks"] = old.Pinned["tasks"]
	}
	// From another folder, config.yaml gives a local embedder its absolute path.
	was, is := old.Pinned["embedder.model"], m.Pinned["embedder.model"]
	if was != "" && !filepath.IsAbs(was) && filepath.IsAbs(is) && strings.HasSuffix(is, "/"+filepath.Clean(was)) {
		m.Pinned["embedder.model"] = was
	}
	if !training {
		return nil
	}
	record := old.Files[tasklist.TrainedFile]
	if record == nil || old.Pinned["tasks"] != m.Pinned["tasks"] || old.Pinned["trainer.model"] != m.Pinned["trainer.model"] {
		record, err = tasklist.Trained(m.Pinned["trainer.model"], tasks)
	}
	m.Files[tasklist.TrainedFile] = record
	return err
}

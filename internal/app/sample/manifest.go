package sample

import (
	"fmt"
	"log/slog"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/backends/sglang"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// describe returns the manifest of the run in dir. training is as for [Open].
func describe(e *wire.Engine, tasks *tasklist.List, dir string, training *Training, log *slog.Logger) (runfolder.Manifest, error) {
	m, err := e.Spec.Manifest(tasks.Fingerprint())
	if err != nil {
		return m, err
	}
	// Only the tasks say that an environment written in Go is played.
	played := tasks.Environments()
	var earlier []tasklist.Tasks
	if training != nil {
		maps.Copy(m.Pinned, training.Pinned)
		m.Stages = training.Stages
		for _, list := range training.Earlier {
			played, earlier = append(played, list.Environments()...), append(earlier, list)
		}
	}
	if slices.ContainsFunc(played, func(name string) bool { return !task.BuiltIn(name) }) {
		e.Spec.PinTemplate(m, string(trajectory.PhasePlay))
	}
	var old runfolder.Manifest
	if folder, err := runfolder.Inspect(dir); err == nil {
		old, _ = folder.Manifest() // opening the folder reports any damage
		old.Stages, _ = folder.Stages()
	}
	pinWeights(&m, old, e.Replicas, dir, log)
	keepNames(&m, old, tasks)
	if training == nil {
		return m, nil
	}
	// A training run records its tasks, which evaluations must keep clear of.
	record := old.Files[tasklist.TrainedFile]
	sameStages := slices.EqualFunc(old.Stages, m.Stages, func(a, b runfolder.Stage) bool { return a.Tasks == b.Tasks })
	if record == nil || !sameStages || old.Pinned["tasks"] != m.Pinned["tasks"] || old.Pinned["trainer.model"] != m.Pinned["trainer.model"] {
		record, err = tasklist.Trained(m.Pinned["trainer.model"], tasks, earlier...)
	}
	m.Files[tasklist.TrainedFile] = record
	return m, err
}

// keepNames keeps the names by which a run already knows its tasks and its
// embedder, where they have two.
func keepNames(m *runfolder.Manifest, old runfolder.Manifest, tasks *tasklist.List) {
	if old.Pinned["tasks"] == tasks.LayoutFingerprint() {
		m.Pinned["tasks"] = old.Pinned["tasks"]
	}
	// From another folder, config.yaml gives a local embedder its absolute path.
	was, is := old.Pinned["embedder.model"], m.Pinned["embedder.model"]
	if was != "" && !filepath.IsAbs(was) && filepath.IsAbs(is) && strings.HasSuffix(is, "/"+filepath.Clean(was)) {
		m.Pinned["embedder.model"] = was
	}
}

// pinWeights holds the run in dir to the label of the served weights, and to
// their content where both its start and its resume can see their folder.
func pinWeights(m *runfolder.Manifest, old runfolder.Manifest, r *policy.Replicas, dir string, log *slog.Logger) {
	const label, content = "the weights' label", "the weights' content"
	if is := r.Weights.Label; is != "" {
		m.Pinned[label] = is
		if old.Pinned != nil && old.Pinned[label] == "" && old.AddedSettings == nil {
			log.Info(fmt.Sprintf(`%s was begun by a release that recorded no label; if these weights wrote its groups, add %q: %q under "pinned" in its %s`,
				dir, label, is, runfolder.ManifestFile))
		}
	}
	// Runs on SGLang were once pinned to the served name, which it lists in place of a path.
	const origin = "the served weights"
	if r.Model.Owner == sglang.Kind.Owner && old.Pinned[content] == "" && old.Pinned[origin] == path.Base(r.Model.ID) {
		m.Pinned[origin] = old.Pinned[origin]
	}
	was, is := old.Pinned[content], weights.Fingerprint(r.Model.Root)
	switch {
	case is != "" && (was != "" || old.Pinned == nil):
		m.Pinned[content] = is
	case was != "":
		m.Pinned[content] = was
	}
}

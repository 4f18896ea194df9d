package sample

import (
	"fmt"
	"log/slog"

	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/runfolder"
)

// pinWeights holds the run in dir to the label of the served weights, and to
// their content where both its start and its resume can see their folder.
func pinWeights(m *runfolder.Manifest, r *policy.Replicas, dir string, log *slog.Logger) {
	const label, content = "the weights' label", "the weights' content"
	var old runfolder.Manifest
	if folder, err := runfolder.Inspect(dir); err == nil {
		old, _ = folder.Manifest() // opening the folder reports any damage
	}
	if is := r.Weights.Label; is != "" {
		m.Pinned[label] = is
		if old.Pinned != nil && old.Pinned[label] == "" && old.AddedSettings == nil {
			log.Info(fmt.Sprintf(`%s was begun by a release that recorded no label; if these weights wrote its groups, add %q: %q under "pinned" in its %s`,
				dir, label, is, runfolder.ManifestFile))
		}
	}
	switch was, is := old.Pinned[content], weights.Fingerprint(r.Model.Root); {
	case is != "" && (was != "" || old.Pinned == nil):
		m.Pinned[content] = is
	case was != "":
		m.Pinned[content] = was
	}
}

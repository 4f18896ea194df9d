package sample

import (
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/weights"
)

// pinWeights holds the run in dir to the label of the served weights, and to
// their content where both its start and its resume can see their folder.
func pinWeights(m *runfolder.Manifest, r *rig.Rig, dir string) {
	const content = "the weights' content"
	if r.Weights.Label != "" {
		m.Pinned["the weights' label"] = r.Weights.Label
	}
	var old runfolder.Manifest
	if folder, err := runfolder.Inspect(dir); err == nil {
		old, _ = folder.Manifest() // opening the folder reports any damage
	}
	switch was, is := old.Pinned[content], weights.Fingerprint(r.Model.Root); {
	case is != "" && (was != "" || old.Pinned == nil):
		m.Pinned[content] = is
	case was != "":
		m.Pinned[content] = was
	}
}

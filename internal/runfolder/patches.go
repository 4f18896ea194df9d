package runfolder

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// PatchesDir holds, for some versions, the values that changed since the version before.
const PatchesDir = "patches"

var patchFiles = series{PatchesDir, "patch-%012d.safetensors"}

// PatchName returns the path of a policy version's patch within a run folder.
func PatchName(version int) string { return patchFiles.name(version) }

// Patched reports whether a version's patch is there, and leads to it from the
// checkpoint before. Only a patch that the version's own checkpoint vouches for
// counts, since another may be left from before a rollback.
func Patched(dir string, version int) bool {
	if _, err := os.Stat(patchFiles.path(dir, version)); err != nil {
		return false
	}
	// The draft is read first, as it may take its final name at any moment.
	text, _ := os.ReadFile(filepath.Join(dir, CheckpointsDir, fmt.Sprintf(".%d.partial", version), "memroll.json"))
	if _, err := os.Stat(checkpointFiles.path(dir, version)); err == nil { // another trainer may have passed the draft by
		text, _ = os.ReadFile(filepath.Join(checkpointFiles.path(dir, version), "memroll.json"))
	}
	var about struct {
		Patch bool `json:"patch"`
	}
	return json.Unmarshal(text, &about) == nil && about.Patch
}

// Published returns the versions that servers can be given, ascending: those of
// [Checkpoints], and the next one if it has a patch. That one is as final as the
// others, and the trainer writes its checkpoint next, even after a crash.
func Published(dir string) ([]int, error) {
	versions, err := Checkpoints(dir)
	if n := len(versions); n > 0 && Patched(dir, versions[n-1]+1) {
		versions = append(versions, versions[n-1]+1)
	}
	return versions, err
}

// dropRolledBackPatches removes the patches beyond the published versions, which
// would otherwise count again once a trainer had caught up with them.
func dropRolledBackPatches(dir string) error {
	versions, err := Published(dir)
	if err != nil {
		return err
	}
	return ignoreMissing(patchFiles.removeFrom(dir, slices.Max(append(versions, 0))+1))
}

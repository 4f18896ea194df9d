package runfolder

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
	"github.com/memroll/memroll/internal/platform/jsonl"
)

// The names of the hand-off between the loop and the trainer.
const (
	CheckpointsDir = "checkpoints"
	TrainerLogFile = "logs/trainer.log"
	controlFile    = "control.json"
	statusFile     = "trainer.status.json"
	updatesFile    = "trainer.jsonl"
	handoffFormat  = 1
)

// CheckpointName returns the path of a policy version's checkpoint within a run folder.
func CheckpointName(version int) string { return CheckpointsDir + "/" + strconv.Itoa(version) }

// Checkpoints returns the versions whose checkpoints are whole, ascending.
func Checkpoints(dir string) ([]int, error) {
	versions, err := checkpointFiles.list(dir)
	return slices.DeleteFunc(versions, func(version int) bool { return version == 0 }), err
}

// Control is what the loop tells the trainer.
type Control struct {
	Format int `json:"format"`
	// Batches is the version after which the trainer exits.
	Batches int `json:"batches"`
	// No checkpoint from KeepFrom on, nor any in Keep, is pruned, and no patch after KeepFrom.
	KeepFrom int   `json:"keep_from"`
	Keep     []int `json:"keep"`
	// Hold keeps the trainer from beginning a batch, while awake servers have its GPUs.
	Hold bool `json:"hold,omitempty"`
	// Patches says that the servers can take a version as a patch.
	Patches bool `json:"patches,omitempty"`
}

// WriteControl replaces control.json.
func (r *Run) WriteControl(c Control) error {
	c.Format, c.Keep = handoffFormat, append([]int{}, c.Keep...)
	text, err := jsonl.Encode(c)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(r.Path(controlFile), text)
}

// Held reports whether the trainer of the run folder dir is told to hold.
func Held(dir string) bool {
	var c Control
	text, _ := os.ReadFile(filepath.Join(dir, controlFile))
	return json.Unmarshal(text, &c) == nil && c.Hold
}

// Hardware is what a trainer computes on.
type Hardware struct {
	Device    string `json:"device,omitempty"`
	Precision string `json:"precision,omitempty"`
	Ranks     int    `json:"ranks,omitempty"`
}

// TrainerStatus is what the trainer says of itself, every few seconds while it makes progress.
type TrainerStatus struct {
	Format  int    `json:"format"`
	State   string `json:"state"`
	Version int    `json:"version"`
	Beat    int64  `json:"beat"`
	Error   string `json:"error"`
	// Phase is empty during the step itself. Then it is "publishing" until the version is
	// published, and "saving" while its other files are written and no batch is there.
	Phase string `json:"phase,omitempty"`
	// Hardware is set once the trainer has tried it.
	Hardware
	// Rejected is a batch whose logprobs are not those of the trainer's weights.
	Rejected int `json:"rejected,omitempty"`
}

// ReadTrainerStatus returns the trainer's status; the zero value if it has written none.
func ReadTrainerStatus(dir string) (s TrainerStatus, err error) {
	path := filepath.Join(dir, statusFile)
	text, err := os.ReadFile(path)
	// On a network file system a file that is being replaced can fail to read.
	if err != nil || json.Unmarshal(text, &s) != nil {
		return TrainerStatus{}, nil //nolint:nilerr // no status is no sign of life, which the caller times
	}
	if s.Format > handoffFormat {
		return s, fault.Inputf("%s has format %d, and this release reads %d; use the same release on both sides", path, s.Format, handoffFormat)
	}
	return s, nil
}

// InUse reports whether another process has the run folder dir open for writing.
func InUse(dir string) bool { return filelock.Held(filepath.Join(dir, lockFile)) }

// BatchesThatMoved counts the batches after which, by the trainer's record, the
// weights were other than before. recorded is false if there is no record.
func BatchesThatMoved(dir string) (n int, recorded bool, err error) {
	for l, err := range jsonl.Lines(filepath.Join(dir, updatesFile)) {
		if err != nil {
			return n, recorded, ignoreMissing(err)
		}
		recorded = true
		var u struct {
			Update  int
			Skipped string
		}
		// A batch whose first update is skipped has no other. The trainer reports damaged lines.
		if json.Unmarshal(l.Text, &u) == nil && u.Update <= 1 && u.Skipped == "" {
			n++
		}
	}
	return n, recorded, nil
}

// DropRejected deletes the batch that the trainer refused as another policy's,
// and all that was sampled after it, so that [Open] samples them again. It
// returns that batch's number, or 0. No process may have the folder open.
func DropRejected(dir string) (int, error) {
	status, err := ReadTrainerStatus(dir)
	if err != nil || status.Rejected == 0 {
		return 0, err
	}
	versions, err := Published(dir)
	if err != nil || slices.Contains(versions, status.Rejected) {
		return 0, err
	}
	if err := pendingFiles.removeFrom(dir, 0); err != nil {
		return 0, err
	}
	if err := batchFiles.removeFrom(dir, status.Rejected); err != nil {
		return 0, err
	}
	return status.Rejected, os.Remove(filepath.Join(dir, statusFile))
}

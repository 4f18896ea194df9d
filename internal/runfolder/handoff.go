package runfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/filelock"
)

// The names of the hand-off between the loop and the trainer.
const (
	CheckpointsDir = "checkpoints"
	TrainerLogFile = "logs/trainer.log"
	controlFile    = "control.json"
	statusFile     = "trainer.status.json"
	handoffFormat  = 1
)

// CheckpointName returns the path of a policy version's checkpoint within a run folder.
func CheckpointName(version int) string { return CheckpointsDir + "/" + strconv.Itoa(version) }

// Checkpoints returns the versions whose checkpoints are whole, ascending.
func Checkpoints(dir string) ([]int, error) {
	entries, err := os.ReadDir(filepath.Join(dir, CheckpointsDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var versions []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name()); err == nil && n > 0 && strconv.Itoa(n) == e.Name() {
			versions = append(versions, n)
		}
	}
	slices.Sort(versions)
	return versions, err
}

// Control is what the loop tells the trainer.
type Control struct {
	Format int `json:"format"`
	// Batches is the version after which the trainer exits.
	Batches int `json:"batches"`
	// No checkpoint from KeepFrom on, nor any in Keep, is pruned.
	KeepFrom int   `json:"keep_from"`
	Keep     []int `json:"keep"`
	// Hold keeps the trainer from beginning a batch, while awake servers have its GPUs.
	Hold bool `json:"hold,omitempty"`
}

// WriteControl replaces control.json.
func (r *Run) WriteControl(c Control) error {
	c.Format, c.Keep = handoffFormat, append([]int{}, c.Keep...)
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(r.Dir(), controlFile), append(text, '\n'))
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
		return s, fault.Input(fmt.Errorf("%s has format %d, and this release reads %d; use the same release on both sides", path, s.Format, handoffFormat))
	}
	return s, nil
}

// InUse reports whether another process has the run folder dir open for writing.
func InUse(dir string) bool { return filelock.Held(filepath.Join(dir, lockFile)) }

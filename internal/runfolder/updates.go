package runfolder

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/memroll/memroll/internal/platform/jsonl"
)

const updatesFile = "trainer.jsonl"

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
	versions, err := Checkpoints(dir)
	if err != nil || slices.Contains(versions, status.Rejected) {
		return 0, err
	}
	// The last go first, so that a crash leaves no gap.
	for _, s := range []series{pendingFiles, batchFiles} {
		numbers, err := s.list(dir)
		if err != nil {
			return 0, err
		}
		for _, n := range slices.Backward(numbers) {
			if s == batchFiles && n < status.Rejected {
				break
			}
			if err := os.Remove(s.path(dir, n)); err != nil {
				return 0, err
			}
		}
	}
	return status.Rejected, os.Remove(filepath.Join(dir, statusFile))
}

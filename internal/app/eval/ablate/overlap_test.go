package ablate_test

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/app/eval/ablate"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/scripted"
)

func TestACheckpointIsNotScoredOnItsTrainingTasks(t *testing.T) {
	c, _ := setUp(t, scripted.Fallible)
	display, dir := progress.NewDisplay(io.Discard), t.TempDir()
	folder, training := filepath.Join(dir, "train", "run"), c
	training.Tasks.Files, training.Eval.Files = []string{scripted.Tasks(t, 10, 14)}, nil
	training.Train.Batches, training.Train.StartTrainer, training.Trainer.LoRARank = 1, false, 4
	training.Rollout.GroupSize, training.Rollout.GroupsPerBatch = 8, 4
	ctx, stop := context.WithCancel(t.Context())
	var trainers sync.WaitGroup
	trainers.Go(func() { trainer(ctx, dir) })
	_, err := train.Run(ctx, training, folder, display)
	stop()
	trainers.Wait()
	if err != nil {
		t.Fatal(err)
	}

	check := func(checkpoint string, task int, allowed bool, want string) {
		t.Helper()
		c.Eval.Files, c.Eval.AllowOverlap = []string{scripted.Tasks(t, task, task+1)}, allowed
		_, err := ablate.Run(t.Context(), c, ablate.Options{Checkpoint: checkpoint, Variants: []string{"no-read"}}, t.TempDir(), display)
		if (err == nil) != (want == "") || err != nil && (!fault.IsInput(err) || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s on task %d: %v", checkpoint, task, err)
		}
	}
	checkpoint := filepath.Join(folder, runfolder.CheckpointName(1))
	check(folder, 13, false, "eval.allow_overlap")
	check(checkpoint, 13, false, "eval.allow_overlap")
	check(checkpoint, 13, true, "")
	check(checkpoint, 14, false, "")

	// A checkpoint that left its run has the record. A run without one has its batches' tasks.
	copied := t.TempDir()
	record := filepath.Join(copied, tasklist.TrainedFile)
	if err := cmp.Or(os.CopyFS(copied, os.DirFS(checkpoint)), os.Rename(filepath.Join(folder, tasklist.TrainedFile), record)); err != nil {
		t.Fatal(err)
	}
	check(copied, 13, false, "eval.allow_overlap")
	check(checkpoint, 13, false, "eval.allow_overlap")
	check(checkpoint, 14, false, "")
}

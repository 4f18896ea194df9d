package train_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// patching makes the trainer publish as the real one does. It calls between once
// a version has its patch, and writes the checkpoint unless the run has then ended.
// It returns the newest version's tensors.
func (w *world) patching(between func(ctx context.Context, version int)) map[string][]byte {
	newest, scratch := map[string][]byte{}, w.TempDir()
	w.publish = func(ctx context.Context, version int) {
		draft, patch := w.path(fmt.Sprintf("checkpoints/.%d.partial", version)), runfolder.PatchName(version)
		if !w.exists(patch) {
			for name, tensor := range simtest.SaveVersion(w, scratch, version) {
				newest[name] = tensor
			}
			err := errors.Join(os.MkdirAll(w.path("checkpoints"), 0o777), os.Rename(filepath.Join(scratch, runfolder.CheckpointName(version)), draft))
			if version > 1 && w.control().Patches {
				err = errors.Join(err, os.WriteFile(filepath.Join(draft, "memroll.json"), []byte(`{"patch": true}`), 0o666),
					os.MkdirAll(w.path(runfolder.PatchesDir), 0o777), os.Rename(filepath.Join(scratch, patch), w.path(patch)))
			}
			if err != nil {
				w.Error(err)
			}
		}
		if w.exists(patch) {
			between(ctx, version)
		}
		if ctx.Err() == nil {
			_ = os.Rename(draft, w.path(runfolder.CheckpointName(version)))
		}
	}
	return newest
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

func TestRolloutsGoOnFromAPatchAndTheRunEndsWithItsCheckpoint(t *testing.T) {
	for _, settings := range []string{"train.placement=colocated", "train.max_staleness=0", "train.max_staleness=1"} {
		t.Run(settings, func(t *testing.T) {
			simtest.Simulated(t, func(t *testing.T) {
				w := newWorld(t, simvllm.Options{SparseDisk: true}, "train.batches=5", settings)
				w.onBatch = func(int) { time.Sleep(time.Second) }
				tensors := w.patching(func(ctx context.Context, version int) {
					pause(ctx, 2*time.Second)
					// A server's first patch is compared with the checkpoint, and so waits for it.
					if next := version + 1 + w.Train.MaxStaleness; version > 2 && next <= 5 && !w.exists(runfolder.BatchName(next)) {
						t.Errorf("batch %d waits for checkpoint %d", next, version)
					}
				})
				s, _ := w.run()
				if !w.exists(s.Checkpoint) {
					t.Errorf("the run ended without %s", s.Checkpoint)
				}
				for _, r := range w.replicas {
					if s := r.Load(); s.Requests("/update_weights") != 4 || !reflect.DeepEqual(s.Tensors(), tensors) {
						t.Errorf("%d patches gave %v, want 4 and %v", s.Requests("/update_weights"), s.Tensors(), tensors)
					}
				}
			})
		})
	}
}

func TestAServerThatLacksOrLosesItsPatchesWaitsForTheCheckpoint(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{SparseDisk: true}, "train.batches=5")
		w.replicas[1].options.SparseDisk = false
		w.replicas[1].restart()
		w.onBatch = func(batch int) {
			if batch == 4 {
				w.replicas[0].restart()
			}
		}
		tensors := w.patching(func(ctx context.Context, _ int) { pause(ctx, time.Second) })
		w.run()
		for i, r := range w.replicas {
			if got := r.Load().Tensors(); !reflect.DeepEqual(got, tensors) {
				t.Errorf("replica %d has %v, want %v", i, got, tensors)
			}
		}
	})
}

// stopAtPatch runs until that version has only its patch, and has had the time to be served.
func (w *world) stopAtPatch(last int) {
	ctx, stop := context.WithCancel(w.Context())
	defer stop()
	w.patching(func(ctx context.Context, version int) {
		if version == last {
			pause(ctx, time.Second)
			stop()
		}
	})
	if _, err := w.try(ctx); !errors.Is(err, context.Canceled) || w.exists(runfolder.CheckpointName(last)) || !strings.Contains(w.stderr.String(), "only as a patch") {
		w.Fatalf("got %v\n%s", err, &w.stderr)
	}
}

func TestARunStoppedBetweenAPatchAndItsCheckpointResumes(t *testing.T) {
	for _, last := range []int{3, 4} {
		simtest.Simulated(t, func(t *testing.T) {
			w := newWorld(t, simvllm.Options{SparseDisk: true}, "train.placement=colocated")
			w.stopAtPatch(last)
			if s, batches := w.run(); taskIDs(batches) != inOrder || !w.exists(s.Checkpoint) {
				t.Errorf("got %s, and %s", taskIDs(batches), s.Checkpoint)
			}
		})
	}
}

// A user's own trainer knows nothing of patches and drafts, and trains those batches again.
func TestAnotherTrainerTakesOverFromAVersionThatHasOnlyItsPatch(t *testing.T) {
	for _, rollback := range []bool{false, true} {
		simtest.Simulated(t, func(t *testing.T) {
			w := newWorld(t, simvllm.Options{SparseDisk: true}, "train.batches=4")
			w.stopAtPatch(4)
			if rollback {
				testenv.Must(t, os.RemoveAll(w.path(runfolder.CheckpointName(3))))
			}
			w.publish = nil
			w.onBatch = func(int) {
				time.Sleep(time.Second)
				if published, _ := runfolder.Published(w.dir); rollback && slices.Contains(published, 4) {
					t.Error("version 4 is published from a checkpoint 3 that is gone")
				}
			}
			w.run()
			if runfolder.Patched(w.dir, 4) {
				t.Error("the patch still stands for version 4")
			}
		})
	}
}

func TestColocatedServersLeaveTheGPUsToATrainerThatMustTrainAPatchedBatchAgain(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{SparseDisk: true}, "train.placement=colocated")
		w.stopAtPatch(4)
		// As after a trainer's death.
		testenv.Must(t, os.WriteFile(w.path("control.json"), []byte(`{"hold": true}`), 0o666))
		slept := w.replicas[0].Load().Requests("/sleep")
		w.publish = nil
		w.onBatch = func(int) {
			time.Sleep(time.Second)
			if w.replicas[0].Load().Requests("/sleep") == slept || w.control().Hold {
				t.Errorf("the trainer lacks the GPUs\n%s", &w.stderr)
			}
		}
		w.run()
	})
}

func TestNoPatchIsAskedForThatNoServerCanUse(t *testing.T) {
	for setting, sparse := range map[string]bool{"trainer.lora_rank=0": false, "trainer.lora_rank=8": true} {
		simtest.Simulated(t, func(t *testing.T) {
			w := newWorld(t, simvllm.Options{SparseDisk: sparse}, "train.batches=2", setting)
			w.onBatch = func(batch int) {
				if batch == 2 && w.control().Patches {
					t.Errorf("with %s, control.json asks for patches", setting)
				}
			}
			w.run()
		})
	}
}

func TestAPatchFromBeforeARollbackIsNotApplied(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{SparseDisk: true})
		w.onBatch = func(batch int) { // a user's own trainer, which leaves the patches as it finds them
			old := t.TempDir()
			simtest.SaveVersion(t, old, batch)
			testenv.Must(t, os.CopyFS(w.path(runfolder.PatchesDir), os.DirFS(filepath.Join(old, runfolder.PatchesDir))))
		}
		w.run()
		if n := w.replicas[0].Load().Requests("/update_weights"); n > 0 || strings.Contains(w.stderr.String(), "patches failed") {
			t.Errorf("%d patches were sent\n%s", n, &w.stderr)
		}
	})
}

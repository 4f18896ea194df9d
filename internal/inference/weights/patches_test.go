package weights_test

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

func inWorld(t *testing.T, last int, o simvllm.Options, test func(*world)) {
	o.Latency = brief
	simtest.Simulated(t, func(t *testing.T) { test(newWorld(t, last, o)) })
}

func TestPatchesFollowOneWholeReloadAndOneComparison(t *testing.T) {
	inWorld(t, 7, simvllm.Options{}, func(w *world) {
		w.publish(0, 1, 2)
		w.expectLoads(2, 1)
		testenv.Must(w.T, os.RemoveAll(w.dir+"/checkpoints"))
		w.loader.Patches.Whole = func(context.Context, int64) (string, error) { return "", os.ErrNotExist }
		w.publish(3, 4, 7)
		w.expectLoads(2, 4)
		if links, _ := filepath.Glob(w.dir + "/patches/served/*/*"); links != nil {
			w.Errorf("left behind: %q", links)
		}
	})
}

// The server's count of patches never goes back, while each new chain starts at 1.
func TestPatchesGoOnAfterWhateverBreaksTheChain(t *testing.T) {
	for name, tc := range map[string]struct {
		meddle         func(*world)
		whole, patches int
		refused        int
	}{
		"a restart":       {(*world).restart, 2, 2, 0},
		"a resume":        {(*world).resume, 4, 5, 1},
		"a missing patch": {func(w *world) { testenv.Must(w.T, os.Remove(w.patch(5))) }, 4, 5, 0},
		"a damaged patch": {func(w *world) { testenv.Must(w.T, os.Truncate(w.patch(5), 20)) }, 4, 5, 2},
		"a rollback":      {func(w *world) { w.published.Store(0); w.publish(2) }, 4, 6, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 7, simvllm.Options{}, func(w *world) {
				w.publish(0, 1, 2, 3, 4)
				tc.meddle(w)
				w.publish(5, 6, 7)
				w.expectLoads(tc.whole, tc.patches)
				if refused := w.sim().Requests("/update_weights") - tc.patches; refused != tc.refused {
					w.Errorf("the server refused %d patches", refused)
				}
				if folders, _ := filepath.Glob(w.dir + "/patches/served/*"); len(folders) != 1 || !w.loader.TakesPatches() {
					w.Errorf("folders of links: %q\n%s", folders, &w.log)
				}
			})
		})
	}
}

func TestPatchesThatGiveOtherWeightsAreGivenUp(t *testing.T) {
	inWorld(t, 4, simvllm.Options{}, func(w *world) {
		simtest.SaveTensors(w.T, w.checkpoint(2)+"/seldom.safetensors", 9, "seldom")
		w.tensors[2]["seldom"] = []byte{9}
		w.publish(0, 1, 2, 3, 4)
		w.expectLog("differ from the checkpoint", 1)
		if patches := w.sim().Requests("/update_weights"); patches != 1 || w.loader.TakesPatches() {
			w.Errorf("%d patches were sent", patches)
		}
	})
}

func TestAServerThatTakesNoPatchesReloadsWhole(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*simvllm.Options)
		log    string
		times  int
	}{
		"not started for them": {func(o *simvllm.Options) { o.SparseDisk = false }, "--weight-transfer-config", 1},
		"no labels":            {func(o *simvllm.Options) { *o = simtest.NoLabels.Apply(*o) }, "cannot label", 1},
		"they always fail":     {func(o *simvllm.Options) { o.Missing = []string{"/update_weights"} }, "patches failed", 3},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 5, simvllm.Options{}, func(w *world) {
				tc.change(&w.options)
				w.restart()
				w.publish(1, 2, 3, 4, 5)
				w.expectLog(tc.log, tc.times)
				if reloads := w.sim().Requests("/collective_rpc"); reloads != 5 || w.loader.TakesPatches() {
					w.Errorf("%d whole reloads", reloads)
				}
			})
		})
	}
}

func TestFullWeightsAreNeverParkedAndArePatchedFromSleep(t *testing.T) {
	inWorld(t, 4, simvllm.Options{Missing: []string{"/weight_checker"}}, func(w *world) {
		w.publish(0)
		for version := range 5 {
			testenv.Must(w.T, w.pool.Suspend(w.Context(), w.loader))
			w.publish(version)
		}
		w.expectLoads(2, 3) // the first puts back the starting weights
	})
}

func TestAServerThatRestartsAsItFallsAsleepIsNotWokenWithoutWeights(t *testing.T) {
	var w *world
	var restarted atomic.Bool
	inWorld(t, 0, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
		if c.Path != "/sleep" || restarted.Swap(true) {
			return simvllm.NoFault
		}
		w.restart()
		return simvllm.Hang
	}}, func(made *world) {
		w = made
		w.publish(0)
		testenv.Must(w.T, w.pool.Suspend(w.Context(), w.loader))
		w.publish(0)
		w.expectLoads(1, 0)
	})
}

func TestAServerThatRestartsBetweenTwoSleepsGetsNoPatch(t *testing.T) {
	inWorld(t, 3, simvllm.Options{}, func(w *world) {
		w.publish(1, 2)
		testenv.Must(w.T, w.pool.Suspend(w.Context(), w.loader))
		w.restart()
		testenv.Must(w.T, w.pool.Suspend(w.Context(), w.loader))
		w.publish(3)
		w.expectLog("patches failed", 0)
	})
}

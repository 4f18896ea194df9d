package train_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/app/fleet"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

// The same checks as in one process, with both replicas restarting in mid-run.
func TestVersionsAndStalenessHoldAcrossAFleet(t *testing.T) {
	t.Parallel()
	each(t, inRealTime, func(t *testing.T, settings []string) {
		var w *world
		var restarted atomic.Bool
		var before []string
		w = newWorld(t, simvllm.Options{Policy: func(c simvllm.Call) string {
			if strings.Contains(c.Prompt, "Ada6") && !restarted.Swap(true) {
				for _, r := range w.replicas {
					before = append(before, r.Load().Violations()...)
					r.restart()
				}
			}
			return scripted.Fallible(c)
		}}, settings...)
		w.Fleet.Address, w.Eval.Files = fmt.Sprint("127.0.0.1:", testenv.FreePort(t)), []string{scripted.Tasks(t, 90, 92)}
		var workers sync.WaitGroup
		t.Cleanup(workers.Wait)
		for range 2 {
			workers.Go(func() {
				worker := fleet.Worker{Address: w.Fleet.Address, Fleet: w.Fleet.Name, Log: progress.NewDisplay(&w.stderr).Logger()}
				if err := worker.Run(t.Context()); err != nil {
					t.Error(err)
				}
			})
		}
		if _, batches := w.run(); taskIDs(batches) != inOrder || len(before) > 0 {
			t.Errorf("tasks %s; out of order: %q", taskIDs(batches), before)
		}
	})
}

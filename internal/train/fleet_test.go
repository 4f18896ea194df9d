package train_test

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/fleet"
	"github.com/memroll/memroll/internal/progress"
	"github.com/memroll/memroll/internal/scripted"
	"github.com/memroll/memroll/internal/simvllm"
)

// The same checks as in one process, with both replicas restarting in mid-run.
func TestVersionsAndStalenessHoldAcrossAFleet(t *testing.T) {
	each(t, func(t *testing.T, settings []string) {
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
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		w.Fleet.Address, w.Eval.Files = l.Addr().String(), []string{scripted.Tasks(t, 90, 92)}
		l.Close()
		var workers sync.WaitGroup
		t.Cleanup(workers.Wait)
		for range 2 {
			workers.Go(func() {
				worker := fleet.Worker{Address: w.Fleet.Address, Fleet: w.Fleet.Name, Log: progress.NewDisplay(w).Logger()}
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

package train_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// A reply takes longer than the trainer, so that versions arrive in the middle of steps.
func TestVersionsArriveUnderTrainingRequestsButNeverUnderHeldOutOnes(t *testing.T) {
	for _, staleness := range []int{1, 2} {
		simtest.Simulated(t, func(t *testing.T) {
			var mu sync.Mutex
			calls := map[bool][][2]time.Time{} // by whether they are held out
			w := newWorld(t, simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
				if c.Path != "/v1/completions" {
					return time.Millisecond
				}
				took, heldOut := time.Duration(30+uint64(c.Seed)%90)*time.Millisecond, strings.Contains(c.Prompt, "Ada9")
				mu.Lock()
				defer mu.Unlock()
				calls[heldOut] = append(calls[heldOut], [2]time.Time{time.Now(), time.Now().Add(took)})
				return took
			}}, fmt.Sprint("train.max_staleness=", staleness), "policy.concurrency=6")
			w.Eval.Files = []string{scripted.Tasks(t, 90, 92)}
			w.run()
			frozen := map[bool]int{}
			for _, r := range w.replicas {
				for _, freeze := range r.Load().Stats().Freezes {
					for heldOut, spans := range calls {
						for _, span := range spans {
							if span[0].Before(freeze[1]) && span[1].After(freeze[0]) {
								frozen[heldOut]++
							}
						}
					}
				}
			}
			if frozen[false] == 0 || frozen[true] > 0 || len(calls[true]) == 0 {
				t.Errorf("staleness %d: freezes met %d training requests, and %d of %d held-out ones", staleness, frozen[false], frozen[true], len(calls[true]))
			}
		})
	}
}

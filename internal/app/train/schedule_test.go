package train_test

import (
	"encoding/json"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

var taskNumber = regexp.MustCompile(`(?s)# Actions.*?(?:Ada|Bo)(\d+)`)

func TestTheNextBatchGetsOnlyTheSlotsThatThisOneLeaves(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var mu sync.Mutex
		var batches []int // of each step, in the order of sending
		w := newWorld(t, simvllm.Options{Latency: func(c simvllm.Call) time.Duration {
			m := taskNumber.FindStringSubmatch(c.Prompt)
			if m == nil {
				return 0
			}
			task, _ := strconv.Atoi(m[1])
			mu.Lock()
			defer mu.Unlock()
			batches = append(batches, task/2+1)
			return time.Duration(20+c.Seed%9) * time.Millisecond
		}}, "train.max_staleness=1", "train.batches=2", "policy.concurrency=2")
		w.Policy.URLs = w.Policy.URLs[:1]
		w.run()
		// Two may be sent as all start at once, before the first batch's are waiting.
		batches = batches[2:]
		rest := batches[slices.Index(batches, 2):]
		late := len(slices.DeleteFunc(rest, func(batch int) bool { return batch != 1 }))
		if late > 2 {
			t.Errorf("%d steps of the first batch came after the second began", late)
		}
	})
}

func TestEachBatchRecordsWhatWentOnSinceTheLast(t *testing.T) {
	const step, publishing, reload, loading = 3.0, 0.5, 1.0, 2.0
	for _, staleness := range []int{0, 1} {
		simtest.Simulated(t, func(t *testing.T) {
			w := newWorld(t, simvllm.Options{CacheTokens: 1 << 20, Latency: func(c simvllm.Call) time.Duration {
				return map[string]time.Duration{"/v1/completions": 200 * time.Millisecond, "/collective_rpc": reload * time.Second}[c.Path]
			}}, "train.max_staleness="+strconv.Itoa(staleness))
			w.onBatch = func(batch int) {
				if batch == 3 && staleness == 0 { // it was restarted
					w.status("loading", "")
					time.Sleep(loading * time.Second)
					w.status("training", "")
				}
				time.Sleep(step * time.Second)
				testenv.Must(t, atomicfile.WriteJSON(w.path("trainer.status.json"), runfolder.TrainerStatus{Format: 1, State: "training", Phase: "publishing"}))
				time.Sleep(publishing * 1000 * time.Millisecond)
				w.status("training", "")
			}
			w.run()
			text, err := os.ReadFile(w.path(runfolder.MetricsFile))
			testenv.Must(t, err)
			var last struct {
				Seconds, Activity map[string]float64
				InFlight          float64 `json:"requests_in_flight"`
				HitRate           float64 `json:"cache_hit_rate"`
			}
			testenv.Must(t, json.Unmarshal([]byte(strings.Split(string(text), "\n")[3]), &last))
			a, wall := last.Activity, last.Seconds["wall"]
			near := func(got, want float64) bool { return math.Abs(got-want) < 0.15 }
			// With overlap the trainer never rests, and all else goes on beside it.
			wantWall, wantIdle := step+publishing, 0.0
			if staleness == 0 {
				wantWall, wantIdle = wantWall+reload+loading+a["sampling"], loading
			}
			if !near(a["training"], step) || !near(a["handoff"], publishing+reload) || !near(a["idle"], wantIdle) || a["sampling"] < 0.4 || a["sampling"] > 2 || !near(wall, wantWall) {
				t.Errorf("with staleness %d: %v in %v s, want %v s", staleness, a, wall, wantWall)
			}
			if last.InFlight <= 1 || last.InFlight > 6 || last.HitRate <= 0 || last.HitRate >= 1 || !strings.Contains(w.stderr.String(), "% of prompt tokens cached") {
				t.Errorf("%v in flight and a hit rate of %v\n%s", last.InFlight, last.HitRate, &w.stderr)
			}
		})
	}
}

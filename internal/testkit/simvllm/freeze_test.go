package simvllm_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAFrozenRequestGoesOnOnlyUnderSoundWeightsAndAnEmptyCache(t *testing.T) {
	for _, tc := range []struct {
		pause string
		load  simvllm.Fault
		want  string
	}{
		{"/pause?mode=keep", simvllm.NoFault, ""},
		{"/pause?mode=keep&clear_cache=false", simvllm.NoFault, `cache_salt ""`},
		{"/pause?mode=keep", simvllm.HalfLoad, "half a load"},
	} {
		synctest.Test(t, func(t *testing.T) {
			sim := simvllm.New(simvllm.Options{
				Latency: func(c simvllm.Call) time.Duration {
					return map[string]time.Duration{"/v1/completions": 10 * time.Second, "/collective_rpc": time.Minute}[c.Path]
				},
				Fault: func(c simvllm.Call) simvllm.Fault {
					return map[string]simvllm.Fault{"/collective_rpc": tc.load}[c.Path]
				},
			})
			start, status := time.Now(), make(chan int)
			go func() { status <- post(sim, "/v1/completions", `{"prompt":[1]}`) }()
			time.Sleep(4 * time.Second)
			post(sim, tc.pause, "")
			post(sim, "/collective_rpc", `{"method":"reload_weights","kwargs":{"weights_path":"/2"}}`)
			post(sim, "/resume", "")
			got, s, violations := <-status, sim.Stats(), fmt.Sprint(sim.Violations())
			if tc.want != "" && (got != 500 || !strings.Contains(violations, tc.want)) {
				t.Errorf("%+v: status %d, violations %s", tc, got, violations)
			}
			if tc.want == "" && (got != 200 || time.Since(start) != 70*time.Second || s.Busy != 10*time.Second || s.Freezes[0][1].Sub(s.Freezes[0][0]) != time.Minute) {
				t.Errorf("status %d after %v, violations %s, stats %+v", got, time.Since(start), violations, s)
			}
		})
	}
}

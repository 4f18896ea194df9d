package eval_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simsglang"
)

func TestSGLangIsGivenCheckpointsInTurnAndThenItsOwnModel(t *testing.T) {
	for kind, api := range map[string]string{"config.json": "tokens", "adapter_config.json": "chat"} {
		t.Run(kind, func(t *testing.T) {
			b, run := newBench(t, 3, byWeights, "eval.systems=crud", "policy.api="+api), t.TempDir()
			front := simsglang.New(b.sim, simsglang.Options{AdminKey: "admin", LoRARank: 8})
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Authorization", "Bearer admin") // a parallel test cannot set the key's variable
				front.ServeHTTP(w, r)
			}))
			defer server.Close()
			b.Policy.URLs, b.checkpoints = []string{server.URL}, []string{run}
			b.checkpoint(run+"/checkpoints/2", kind, "Ada")
			b.checkpoint(run+"/checkpoints/10", kind, "Ada Bo")
			s := b.run()
			for i, name := range []string{"crud@0", "crud@2", "crud@10"} {
				b.want(name, s.Systems[name].Accuracy, float64(i)/2)
			}
			if b.sim.Weights() != "sim" || len(b.sim.Adapters()) > 0 {
				t.Errorf("the server is left with %s and %v", b.sim.Weights(), b.sim.Adapters())
			}
			if b.run(); b.calls.Load() != 0 {
				t.Errorf("a second run made %d calls", b.calls.Load())
			}
		})
	}
}

package eval_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// byWeights knows about Ada from weights that say so, and about Bo likewise.
var byWeights = wrongAbout(func(c simvllm.Call, person string) bool {
	known, _ := os.ReadFile(filepath.Join(c.Weights, "model.safetensors"))
	return !strings.Contains(string(known), person[:2])
})

func (b *bench) checkpoint(dir, kind, weights string) string {
	b.write(dir, kind, "{}")
	b.write(dir, "model.safetensors", weights)
	b.write(dir, "memroll.json", `{"format": 1, "base_model": "sim", "env": {"top_k": 2, "drop": ["delete"], "templates": "gone"}}`)
	return dir
}

func TestARunsCheckpointsAreLoadedInTurn(t *testing.T) {
	for _, kind := range []string{"config.json", "adapter_config.json"} {
		t.Run(kind, func(t *testing.T) {
			b, run := newBench(t, 3, byWeights, "eval.systems=crud,rag"), t.TempDir()
			b.checkpoint(run+"/checkpoints/2", kind, "Ada")
			b.checkpoint(run+"/checkpoints/10", kind, "Ada Bo")
			b.checkpoints = []string{run}
			s := b.run()
			if want := []string{"crud@0", "rag@0", "crud@2", "rag@2", "crud@10", "rag@10"}; !slices.Equal(s.Order, want) {
				t.Fatalf("the rows are %q", s.Order)
			}
			for i, name := range s.Order {
				b.want(name, s.Systems[name].Accuracy, float64(i/2)/2)
			}
			if last := s.Systems["crud@10"]; last.Baseline != "rag@10" || last.Reference != "crud@0" || *last.Versus.Net != 1 || *last.Net != 0 {
				t.Errorf("%+v", last)
			}
			if b.sim.Weights() != "sim" || len(b.sim.Adapters()) > 0 {
				t.Errorf("the server is left with %s and %v", b.sim.Weights(), b.sim.Adapters())
			}

			b.checkpoints = []string{b.checkpoint(t.TempDir(), kind, "Ada")}
			if s := b.run(); s.Reused != 12 || strings.Count(b.stderr.String(), "loading checkpoint") != 2 {
				t.Errorf("a copy of a checkpoint reused %d answers\n%s", s.Reused, &b.stderr)
			}
			b.checkpoints = []string{b.checkpoint(run+"/checkpoints/2", kind, "Bo Ada")}
			b.want("other weights at the same path", b.run().Systems["crud"].Accuracy, 1)
		})
	}
}

func TestAnInterruptLeavesTheServersTheirOwnModel(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	b := newBench(t, 2, simvllm.Options{Policy: func(simvllm.Call) string { interrupt(); return "" }})
	b.checkpoints = []string{b.checkpoint(t.TempDir(), "config.json", "")}
	if _, err := b.try(ctx); err == nil || b.sim.Weights() != "sim" {
		t.Errorf("%v, and the server has %s\n%s", err, b.sim.Weights(), &b.stderr)
	}
}

func TestACheckpointBringsItsEnvironment(t *testing.T) {
	b, run := newBench(t, 1, wrongAbout(func(c simvllm.Call, _ string) bool { return !strings.Contains(c.Prompt, "As in training.") })), t.TempDir()
	b.checkpoints = []string{b.checkpoint(run+"/checkpoints/1", "config.json", "")}
	b.write(run, "checkpoints/1/templates/system.tmpl", "As in training.")
	b.write(run, "run.json", "{}")
	b.write(run, "config.yaml", "sampling:\n  max_tokens: 77\npolicy:\n  stop_token_ids: [3, 4]\n")
	check := func(accuracy float64, want string) {
		t.Helper()
		crud := b.run().Systems["crud"]
		s := crud.Settings
		if b.want("accuracy", crud.Accuracy, accuracy); s["env.top_k"]+" "+s["env.drop"]+" "+s["sampling.max_tokens"] != want {
			t.Errorf("want %s in %v", want, s)
		}
	}
	check(1, "2 [delete] 77")
	b.given = []string{"env.top_k", "sampling.max_tokens"}
	check(1, "1 [delete] 4096")
	b.set("eval.environment=settings")
	check(0, "1 [] 4096")
}

func TestTheServersMaySeeAnotherPath(t *testing.T) {
	run := t.TempDir()
	b := newBench(t, 1, wrongAbout(func(c simvllm.Call, _ string) bool { return c.Weights != "/mounted/a/1" }), "eval.server_path="+run+"=/mounted")
	b.checkpoints = []string{b.checkpoint(run+"/a/1", "config.json", "x"), b.checkpoint(run+"/b/1", "config.json", "y")}
	s := b.run()
	b.want("the first", s.Systems["crud@a/1"].Accuracy, 1)
	b.want("the second", s.Systems["crud@b/1"].Accuracy, 0)
}

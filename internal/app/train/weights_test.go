package train_test

import (
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// meddled is a run on one replica, which meddle changes during the first call whose prompt has word.
func meddled(t *testing.T, labels simtest.Labels, word string, meddle func(*simtest.Replica), settings ...string) (w *world, r *simtest.Replica) {
	t.Parallel()
	w = newWorld(t, simvllm.Options{}, append([]string{"train.batches=2"}, settings...)...)
	var done atomic.Bool
	r = simtest.NewReplica(t, labels.Apply(simvllm.Options{Weights: "start/0", Policy: signed(func(c simvllm.Call) string {
		if w.exists("checkpoints/1") && strings.Contains(c.Prompt, word) && !done.Swap(true) {
			meddle(r)
		}
		if strings.Contains(c.Prompt, "Ada9") && strings.Contains(c.Weights, "checkpoints") {
			return scripted.Retriever(c)
		} else if strings.Contains(c.Prompt, "Ada9") {
			return "<answer>no</answer>"
		}
		return scripted.Fallible(c)
	})}))
	w.Policy.URLs = []string{r.URL}
	return w, r
}

func TestEveryStepIsByItsVersionWhateverHappensToTheServer(t *testing.T) {
	restart := func(r *simtest.Replica) { r.Restart("") }
	replace := func(r *simtest.Replica) { r.Put("theirs", "step-200") }
	for name, tc := range map[string]struct {
		labels simtest.Labels
		meddle func(*simtest.Replica)
		rank   string
	}{
		"a restart, with only weight_info": {simtest.OnlyInfo, restart, "0"},
		"a restart, with no labels":        {simtest.NoLabels, restart, "0"},
		"another's weights":                {simtest.InReplies, replace, "0"},
		"another's weights under LoRA":     {simtest.OnlyInfo, replace, "8"},
	} {
		t.Run(name, func(t *testing.T) {
			w, r := meddled(t, tc.labels, "Ada2", tc.meddle, "trainer.lora_rank="+tc.rank)
			r.Put("left by another", "step-100")
			w.run()
			if base := r.Load().Weights(); tc.rank != "0" && base != "start/0" {
				t.Errorf("the adapter stands on %s", base)
			}
		})
	}
}

func TestHeldOutTasksAreScoredByTheirVersionAcrossARestart(t *testing.T) {
	w, _ := meddled(t, simtest.OnlyInfo, "Ada9", func(r *simtest.Replica) { r.Restart("") })
	w.Eval.Files = []string{scripted.Tasks(t, 90, 93)}
	if s, _ := w.run(); *s.EvalBefore != 0 || *s.EvalAfter != 1 {
		t.Errorf("held-out reward %v, then %v", *s.EvalBefore, *s.EvalAfter)
	}
}

func TestAReloadThatLeavesWeightsOutEndsTheRun(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		w := newWorld(t, simvllm.Options{})
		w.intercept(0, func(rw http.ResponseWriter, q *http.Request) bool {
			if q.URL.Path == "/collective_rpc" {
				http.Error(rw, `{"error": {"message": "direct reload: the update did not load 1 parameters"}}`, http.StatusInternalServerError)
			}
			return q.URL.Path == "/collective_rpc"
		})
		if _, err := w.try(t.Context()); err == nil || !strings.Contains(err.Error(), "lacks tensors") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheTrainerMustStartFromTheServedWeights(t *testing.T) {
	t.Parallel()
	w, models := newWorld(t, simvllm.Options{}), t.TempDir()
	simtest.SaveTensors(t, models+"/served/model.safetensors", 1, "a")
	simtest.SaveTensors(t, models+"/warm/model.safetensors", 2, "a")
	w.Policy.URLs, w.Trainer.Model = []string{simtest.NewReplica(t, simvllm.Options{Weights: models + "/served"}).URL}, models+"/warm"
	_, err := w.try(t.Context())
	if _, absent := os.Stat(w.dir); !fault.IsInput(err) || !strings.Contains(err.Error(), "other weights") || absent == nil {
		t.Errorf("got %v", err)
	}
}

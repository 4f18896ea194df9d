package train_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// onSGLang makes each replica an SGLang with only the flags that the run needs,
// less any that without removes. While unheard is true, no request reaches one.
func (w *world) onSGLang(unheard *atomic.Bool, without ...func(*simsglang.Options)) {
	w.Setenv("MEMROLL_POLICY_KEY", "sesame")
	colocated, rank := w.Train.Placement == "colocated", w.Trainer.LoRARank
	flags := simsglang.Options{AdminKey: "sesame", MemorySaver: colocated, WeightsBackup: colocated && rank > 0, LoRARank: rank}
	for _, remove := range without {
		remove(&flags)
	}
	for i, r := range w.replicas {
		var fronts sync.Map // by engine, so that a restart loses both
		w.intercept(i, func(rw http.ResponseWriter, q *http.Request) bool {
			if unheard != nil && unheard.Load() {
				rw.WriteHeader(http.StatusBadRequest)
				return true
			}
			engine := r.Load()
			front, known := fronts.Load(engine)
			if !known {
				front, _ = fronts.LoadOrStore(engine, simsglang.New(engine, flags))
			}
			front.(http.Handler).ServeHTTP(rw, q)
			return true
		})
	}
}

func TestSGLangServesEveryStepByItsVersionAcrossARestart(t *testing.T) {
	each(t, simtest.Simulated, func(t *testing.T, settings []string) {
		var w *world
		var restarted atomic.Bool
		w = newWorld(t, simvllm.Options{LogprobMode: "processed", Policy: func(c simvllm.Call) string {
			if strings.Contains(c.Prompt, "Ada4") && !restarted.Swap(true) {
				w.replicas[0].restart()
				w.replicas[1].restart()
			}
			return scripted.Fallible(c)
		}}, settings...)
		w.onSGLang(nil)
		w.onBatch = func(batch int) {
			for _, r := range w.replicas {
				if asleep, _ := r.client.Paused(t.Context()); !asleep && w.Train.Placement == "colocated" {
					t.Errorf("a replica holds its GPU while batch %d is trained on", batch)
				}
			}
		}
		s, batches := w.run()
		if taskIDs(batches) != inOrder || !restarted.Load() || strings.Contains(w.stderr.String(), "vLLM") {
			t.Errorf("tasks %s\n%s", taskIDs(batches), &w.stderr)
		}
		// The other replica may still be out.
		if last := w.path("checkpoints/4"); !slices.ContainsFunc(w.replicas, func(r *replica) bool {
			return r.Load().Weights() == last || r.Load().Adapters()[s.ServedAs] == last
		}) {
			t.Errorf("no replica is left with %s", last)
		}
	})
}

func TestSGLangTakesWeightsWhileItsRequestsWait(t *testing.T) {
	simtest.Simulated(t, func(t *testing.T) {
		var w *world
		var spanned atomic.Int32
		w = newWorld(t, simvllm.Options{
			Latency: func(c simvllm.Call) time.Duration { return time.Duration(c.Seed&7) * time.Second },
			Policy: func(c simvllm.Call) string {
				if !slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.Load().Weights() == c.Weights }) {
					spanned.Add(1)
				}
				return scripted.Fallible(c)
			},
		}, "train.max_staleness=1")
		w.onSGLang(nil)
		if w.run(); spanned.Load() == 0 {
			t.Error("no request outlasted a load")
		}
	})
}

func TestAResumeRepairsWhateverStateSGLangWasLeftIn(t *testing.T) {
	for _, settings := range [][]string{{"train.placement=colocated"}, {"train.placement=colocated", "trainer.lora_rank=8"}, {"train.max_staleness=1"}} {
		simtest.Simulated(t, func(t *testing.T) {
			var cut cutter
			changes := []string{"/sleep", "/wake_up", "/pause", "/collective_rpc", "/update_weight_version", "/resume", "/v1/load_lora_adapter"}
			w := newWorld(t, simvllm.Options{Fault: cut.counting(changes)}, append(settings, "train.batches=2")...)
			w.onSGLang(&cut.killed)
			kills := 0
			for n := int32(1); n < 30 && !w.exists("summary.json"); n += 2 {
				kills += cut.try(w, n)
			}
			if w.run(); kills == 0 {
				t.Error("the run was never killed")
			}
		})
	}
}

func TestSGLangsMissingFlagsAreFoundAtTheStart(t *testing.T) {
	for want, remove := range map[string]func(*simsglang.Options){
		"--admin-api-key":             func(o *simsglang.Options) { o.AdminKey = "" },
		"--enable-weights-cpu-backup": func(o *simsglang.Options) { o.WeightsBackup = false },
	} {
		w := newWorld(t, simvllm.Options{}, "train.placement=colocated", "trainer.lora_rank=8")
		w.onSGLang(nil, remove)
		if _, err := w.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) || w.exists("batches") {
			t.Errorf("without %s: %v", want, err)
		}
	}
}

package train_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/app/audit"
	"github.com/memroll/memroll/internal/app/train"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/atomicfile"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/trajectory"
)

// A run waits for the disk much of its time, so more go at once than there are cores.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // the command line is parsed later, and overrides it
	m.Run()
}

// world is a training run with simulated replicas and a simulated trainer.
type world struct {
	*testing.T
	config.Config
	dir      string
	replicas []*replica
	// onBatch is called by the trainer between reading a batch and publishing.
	onBatch func(batch int)
	// publish, if set, stands in for the trainer's writing of a checkpoint.
	publish func(ctx context.Context, version int)
	stderr  testenv.Transcript
}

// replica is a simulated vLLM that can be restarted at the same address.
type replica struct {
	atomic.Pointer[simvllm.Server]
	options simvllm.Options
	client  clienttest.Server
}

func (r *replica) restart() {
	if old := r.Swap(simvllm.New(r.options)); old != nil {
		old.Stop()
	}
}

func (r *replica) ServeHTTP(w http.ResponseWriter, q *http.Request) { r.Load().ServeHTTP(w, q) }

// signed signs each completion with the weights that wrote it.
func signed(policy func(simvllm.Call) string) func(simvllm.Call) string {
	return func(c simvllm.Call) string { return policy(c) + " by " + filepath.Base(c.Weights) }
}

func newWorld(t *testing.T, o simvllm.Options, settings ...string) *world {
	w := &world{T: t, Config: config.Default(), dir: filepath.Join(t.TempDir(), "run")}
	w.Tasks.Files, w.Policy.Tokenizer = []string{scripted.Tasks(t, 0, 20)}, tokenizertest.Dir(t)
	w.Env.Templates = simtest.BriefTemplates(t)
	w.set("rollout.group_size=3", "rollout.groups_per_batch=2", "train.batches=4", "train.start_trainer=false", "policy.attempts=2", "eval.every=2")
	w.set(settings...)
	if o.Tokenizer, o.Weights = tokenizertest.New(t), "start/0"; o.Policy == nil {
		o.Policy = scripted.Fallible
	}
	o.Policy = signed(o.Policy)
	if o.Latency == nil {
		o.Latency = func(c simvllm.Call) time.Duration { return time.Duration(c.Seed%4) * time.Millisecond }
	}
	for range 2 {
		r := &replica{options: o}
		r.restart()
		url := simtest.InMemory(t, r)
		r.client = clienttest.Connect(t, url, client.Options{})
		w.replicas, w.Policy.URLs = append(w.replicas, r), append(w.Policy.URLs, url)
	}
	return w
}

// intercept lets h answer a replica's requests first; it reports whether it did.
func (w *world) intercept(i int, h func(http.ResponseWriter, *http.Request) bool) {
	w.Policy.URLs[i] = simtest.InMemory(w.T, http.HandlerFunc(func(rw http.ResponseWriter, q *http.Request) {
		if !h(rw, q) {
			w.replicas[i].ServeHTTP(rw, q)
		}
	}))
}

func (w *world) set(settings ...string) {
	w.Helper()
	testenv.Set(w.T, &w.Config, settings...)
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) exists(name string) bool {
	_, err := os.Stat(w.path(name))
	return err == nil
}

func (w *world) control() (c runfolder.Control) {
	text, _ := os.ReadFile(w.path("control.json"))
	_ = json.Unmarshal(text, &c)
	return c
}

// trainer publishes a checkpoint for each batch until ctx ends.
func (w *world) trainer(ctx context.Context) {
	for version := 1; ctx.Err() == nil; time.Sleep(3 * time.Millisecond) {
		if w.exists(runfolder.CheckpointName(version)) {
			version++
		} else if w.exists(runfolder.BatchName(version)) {
			if w.onBatch != nil {
				w.onBatch(version)
			}
			if ctx.Err() != nil {
				return
			}
			if w.publish != nil {
				w.publish(ctx, version)
				continue
			}
			partial := w.path("checkpoints/.partial")
			_ = os.MkdirAll(partial, 0o777)
			if w.Trainer.LoRARank > 0 {
				_ = os.WriteFile(filepath.Join(partial, "adapter_config.json"), []byte("{}"), 0o666)
			}
			_ = os.Rename(partial, w.path(runfolder.CheckpointName(version)))
		}
	}
}

func (w *world) status(state, failure string) {
	text, _ := json.Marshal(runfolder.TrainerStatus{Format: 1, State: state, Error: failure})
	_ = atomicfile.WriteBytes(w.path("trainer.status.json"), text)
}

func (w *world) try(ctx context.Context) (train.Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	var trainer sync.WaitGroup
	defer trainer.Wait()
	defer cancel()
	trainer.Go(func() { w.trainer(ctx) })
	return train.Run(ctx, w.Config, w.dir, progress.NewDisplay(&w.stderr))
}

// run requires a run to succeed with no request out of order, each step marked
// with the version that really wrote it, and no batch staler than allowed. It
// returns the batches.
func (w *world) run() (train.Summary, [][]trajectory.Group) {
	w.Helper()
	s, err := w.try(w.Context())
	if err != nil {
		w.Fatalf("%v\n%s", err, &w.stderr)
	}
	if v, err := audit.Verify(w.Context(), w.dir); err != nil || !v.OK {
		w.Fatalf("verify: %v %q", err, v.Problems)
	}
	for _, r := range w.replicas {
		if violations := r.Load().Violations(); len(violations) > 0 {
			w.Errorf("out of order: %q", violations)
		}
	}
	batches := runtest.Batches(w.T, w.dir)
	if len(batches) != w.Train.Batches {
		w.Fatalf("%d batches, want %d", len(batches), w.Train.Batches)
	}
	for i, groups := range batches {
		for _, g := range groups {
			for _, m := range g.Members {
				for _, step := range m.Steps {
					if staleness := i - int(step.PolicyVersion); staleness < 0 || staleness > w.Train.MaxStaleness || !strings.HasSuffix(step.Completion, fmt.Sprint(" by ", step.PolicyVersion)) {
						w.Fatalf("batch %d has a step marked version %d: %q\n%s", i+1, step.PolicyVersion, step.Completion, &w.stderr)
					}
				}
			}
		}
	}
	return s, batches
}

func taskIDs(batches [][]trajectory.Group) string {
	var each []string
	for _, groups := range batches {
		var ids []string
		for _, g := range groups {
			ids = append(ids, g.TaskID)
		}
		each = append(each, strings.Join(ids, " "))
	}
	return strings.Join(each, ", ")
}

const inOrder = "t0 t1, t2 t3, t4 t5, t6 t7"

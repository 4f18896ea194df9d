package eval_test

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// replica replaces the bench's policy by one that is right only from weights
// whose path has "trained" in it. before, unless nil, sees each call first.
func (b *bench) replica(labels simtest.Labels, root string, before func(simvllm.Call)) *simtest.Replica {
	o := wrongAbout(func(c simvllm.Call, _ string) bool { return !strings.Contains(c.Weights, "trained") })
	play := o.Policy
	o.Weights, o.Policy = root, func(c simvllm.Call) string {
		if before != nil {
			before(c)
		}
		if !isStep(c) {
			return "{}"
		}
		return play(c)
	}
	r := simtest.NewReplica(b.T, labels.Apply(o))
	b.Policy.URLs = []string{r.URL}
	return r
}

func TestALabelIdentifiesSavedAnswers(t *testing.T) {
	for _, labels := range []simtest.Labels{simtest.InReplies, simtest.OnlyInfo} {
		t.Run(string(labels), func(t *testing.T) {
			b := newBench(t, 2, simvllm.Options{}, "eval.systems=rag")
			r := b.replica(labels, "", nil)
			b.want("the starting weights", b.run().Systems["rag"].Accuracy, 0)
			r.Put("trained", "step-200")
			b.want("step-200", b.run().Systems["rag"].Accuracy, 1)
			r.Restart("")
			if s := b.run(); s.Reused != 4 || *s.Systems["rag"].Accuracy != 0 {
				t.Errorf("after a restart, %d answers were reused", s.Reused)
			}
		})
	}
}

func TestALabelIdentifiesSavedMemories(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=fluxmem")
	r := b.replica(simtest.InReplies, "", nil)
	b.run()
	r.Put("trained", "step-200")
	b.run()
	if folders, _ := filepath.Glob(b.dir + "/memories/*"); len(folders) != 2 {
		t.Errorf("the memories are in %q", folders)
	}
}

func withAnswerer(t *testing.T, folder string) (*bench, *simtest.Replica) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=rag")
	policy := b.Policy.URLs
	r := b.replica(simtest.OnlyInfo, folder, nil)
	b.Policy.URLs = policy
	b.set("systems.answerer.url="+r.URL, "systems.answerer.tokenizer="+b.Policy.Tokenizer)
	return b, r
}

func TestTheAnswererIsKnownByItsWeights(t *testing.T) {
	b, r := withAnswerer(t, "")
	b.want("its starting weights", b.run().Systems["rag"].Accuracy, 0)
	r.Put("trained", "step-200")
	b.want("labelled weights", b.run().Systems["rag"].Accuracy, 1)
	r.Restart("/models/trained")
	b.want("another model under its name", b.run().Systems["rag"].Accuracy, 1)
}

func TestAnswersThatDoNotRecordTheAnswerersFolderAreReused(t *testing.T) {
	b, r := withAnswerer(t, "/models/first")
	b.run()
	files, _ := filepath.Glob(b.dir + "/answers/*.json")
	name := "answers/" + filepath.Base(files[0])
	saved, origin := b.read(name), `"uses answerer from": "first",`
	if !strings.Contains(saved, origin) || !strings.Contains(saved, `"uses answerer": "sim",`) {
		t.Fatalf("the settings are %s", saved)
	}
	b.write(b.dir, name, strings.Replace(saved, origin, "", 1)) // as the first release wrote them
	for i, step := range []struct {
		root   string
		reused int
	}{{"/models/second", 2}, {"/models/third", 0}, {"/models/second", 2}, {"/models/third", 2}} {
		r.Restart(step.root)
		if s := b.run(); s.Reused != step.reused {
			t.Errorf("run %d, from %s, reused %d answers", i, step.root, s.Reused)
		}
	}
}

func TestAModelThatIsReplacedUnderItsNameVoidsWhatItMade(t *testing.T) {
	for role, tc := range map[string]struct {
		system   string
		memories int
	}{"embedder": {"fluxmem", 2}, "systems.reranker": {"rag", 0}} {
		t.Run(role, func(t *testing.T) {
			b := newBench(t, 1, simvllm.Options{}, "eval.systems="+tc.system)
			for i, step := range []struct {
				root   string
				reused int
			}{{"/models/first", 0}, {"/models/second", 0}, {"/moved/first", 2}} {
				sim := simvllm.New(simvllm.Options{Weights: step.root, Tokenizer: tokenizertest.New(t)})
				server := httptest.NewServer(sim.WithRerank(func(_, text string) float64 { return float64(len(text)) }))
				t.Cleanup(server.Close)
				b.set(role + ".url=" + server.URL)
				if s := b.run(); s.Reused != step.reused {
					t.Errorf("run %d, from %s, reused %d answers", i, step.root, s.Reused)
				}
			}
			if folders, _ := filepath.Glob(b.dir + "/memories/*"); len(folders) != tc.memories {
				t.Errorf("the memories are in %q", folders)
			}
		})
	}
}

func TestNoVerdictFromOtherWeightsIsKept(t *testing.T) {
	b := newBench(t, 1, wrongAbout(func(simvllm.Call, string) bool { return true }), "eval.systems=rag")
	var judge *simtest.Replica
	var meddle atomic.Bool
	judge = simtest.NewReplica(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "the moon") && meddle.Swap(false) {
			judge.Put("lenient", "step-200")
			return "CORRECT"
		}
		return map[bool]string{true: "CORRECT", false: "INCORRECT"}[c.Weights == "lenient" || !strings.Contains(c.Prompt, "the moon")]
	}})
	b.set("judge.url="+judge.URL, "judge.concurrency=1")
	meddle.Store(true)
	if _, err := b.try(t.Context()); err == nil || !strings.Contains(err.Error(), "other weights") {
		t.Fatalf("got %v", err)
	}
	b.want("by the labelled judge", b.run().Systems["rag"].Accuracy, 1)
	judge.Restart("")
	b.want("by its own weights", b.run().Systems["rag"].Accuracy, 0)
}

func TestNoAnswerFromOtherWeightsIsKept(t *testing.T) {
	load := func(r *simtest.Replica) { r.Put("trained", "memroll-other-v1") }
	for name, tc := range map[string]struct {
		labels  simtest.Labels
		system  string
		change  func(*simtest.Replica)
		adapter bool
	}{
		"crud":         {labels: simtest.InReplies, system: "crud", change: load},
		"rag":          {labels: simtest.OnlyInfo, system: "rag", change: load},
		"full-context": {labels: simtest.InReplies, system: "full-context", change: load},
		"memforest":    {labels: simtest.OnlyInfo, system: "memforest", change: load},
		"fluxmem":      {labels: simtest.InReplies, system: "fluxmem", change: load},
		"a restart":    {labels: simtest.NoLabels, system: "rag", change: func(r *simtest.Replica) { r.Restart("trained") }},
		"an adapter":   {labels: simtest.NoLabels, system: "rag", adapter: true, change: func(r *simtest.Replica) { r.PutAdapter("mine", "/trained") }},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 3, simvllm.Options{}, "eval.systems="+tc.system, "policy.concurrency=1", "policy.attempts=2")
			var r *simtest.Replica
			var calls atomic.Int32
			r = b.replica(tc.labels, "", func(c simvllm.Call) {
				if strings.Contains(c.Prompt, "Ada") && calls.Add(1) == 2 {
					tc.change(r)
				}
			})
			reset := func() { r.Restart("") }
			if tc.adapter {
				b.Policy.Model, reset = "mine", func() { r.PutAdapter("mine", "/first") }
			}
			reset()
			if _, err := b.try(t.Context()); !errors.Is(err, replicas.ErrOtherWeights) {
				t.Fatalf("got %v\n%s", err, &b.stderr)
			}
			reset()
			row := b.run().Systems[tc.system]
			b.want("the accuracy once the weights are back", row.Accuracy, 0)
			if row.Failed > 0 {
				t.Errorf("%d answers failed", row.Failed)
			}
		})
	}
}

// savedRun returns a run with one checkpoint, which the replica answers rightly from.
func (b *bench) savedRun(kind, base string) (run, checkpoint string) {
	run = filepath.Join(b.TempDir(), "trained")
	checkpoint = b.checkpoint(run+"/checkpoints/1", kind, "x")
	b.write(checkpoint, "memroll.json", fmt.Sprintf(`{"format": 1, "base_model": %q}`, base))
	b.checkpoints = []string{run}
	return run, checkpoint
}

func TestVersion0IsLoadedLikeAnyOther(t *testing.T) {
	for name, tc := range map[string]struct {
		labels      simtest.Labels
		label, kind string
	}{
		"no labels":                 {simtest.NoLabels, "", "config.json"},
		"no labels, adapters":       {simtest.NoLabels, "", "adapter_config.json"},
		"another's label, adapters": {simtest.OnlyInfo, "step-200", "adapter_config.json"},
		"a reload with no label":    {simtest.InReplies, "default", "config.json"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 1, simvllm.Options{}, "eval.systems=rag")
			r := b.replica(tc.labels, "", nil)
			b.savedRun(tc.kind, "sim")
			r.Put("trained", tc.label)
			s := b.run()
			b.want("version 0", s.Systems["rag@0"].Accuracy, 0)
			b.want("version 1", s.Systems["rag@1"].Accuracy, 1)
		})
	}
}

func TestVersion0TakesNoAnswerThatWasSavedFromUnknownWeights(t *testing.T) {
	b := newBench(t, 1, simvllm.Options{}, "eval.systems=rag")
	b.replica(simtest.NoLabels, "", nil).Put("trained", "")
	b.want("what the server held", b.run().Systems["rag"].Accuracy, 1)
	b.savedRun("config.json", "sim")
	b.want("version 0", b.run().Systems["rag@0"].Accuracy, 0)
	if s := b.run(); s.Reused != 4 {
		t.Errorf("a second run reused %d answers", s.Reused)
	}
}

func TestAServerThatWasStartedWithOtherWeightsIsNotVersion0(t *testing.T) {
	b, models := newBench(t, 1, simvllm.Options{}, "eval.systems=rag"), t.TempDir()
	simtest.SaveTensors(t, models+"/base/model.safetensors", 1, "a")
	simtest.SaveTensors(t, models+"/trained/model.safetensors", 2, "a")
	b.replica(simtest.InReplies, models+"/trained", nil)
	b.savedRun("config.json", models+"/base")
	b.want("version 0", b.run().Systems["rag@0"].Accuracy, 0)
	b.savedRun("adapter_config.json", models+"/base")
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "serve the model that it was trained from") {
		t.Errorf("an adapter on another base: %v", err)
	}
}

func TestACheckpointThatLacksTensorsIsNotScored(t *testing.T) {
	b, base := newBench(t, 1, simvllm.Options{}, "eval.systems=rag"), t.TempDir()
	simtest.SaveTensors(t, base+"/model.safetensors", 1, "model.norm.weight", "model.embed_tokens.weight")
	b.replica(simtest.InReplies, base, nil)
	_, checkpoint := b.savedRun("config.json", base)
	simtest.SaveTensors(t, checkpoint+"/model.safetensors", 2, "model.embed_tokens.weight")
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "lacks tensors, such as model.norm.weight") {
		t.Errorf("got %v", err)
	}
}

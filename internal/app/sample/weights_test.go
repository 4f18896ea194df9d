package sample_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// replica adds one that signs its completions with its weights, and calls
// change, unless nil, during its tenth step.
func (b *bench) replica(labels simtest.Labels, change func(*simtest.Replica)) (r *simtest.Replica) {
	var steps atomic.Int32
	r = simtest.NewReplica(b.T, labels.Apply(simvllm.Options{Policy: func(c simvllm.Call) string {
		if isStep(c) && steps.Add(1) == 10 && change != nil {
			change(r)
		}
		return scripted.Fallible(c) + " by " + c.Weights
	}}))
	b.Policy.URLs = append(b.Policy.URLs, r.URL)
	return r
}

func (b *bench) wantAllBy(weights string) {
	b.Helper()
	for _, g := range b.groups() {
		for _, m := range g.Members {
			for _, step := range m.Steps {
				if !strings.HasSuffix(step.Completion, " by "+weights) {
					b.Fatalf("a stored step is %q", step.Completion)
				}
			}
		}
	}
}

func TestARunRecordsItsLabelAndResumesOnlyUnderIt(t *testing.T) {
	t.Parallel()
	b := newBench(t, 4, "rollout.groups=2")
	r := b.replica(simtest.OnlyInfo, nil)
	r.Put("trained", "memroll-abc-v4")
	b.run()
	if text := b.read("run.json"); !strings.Contains(text, "memroll-abc-v4") {
		t.Errorf("run.json is %s", text)
	}
	b.set("rollout.groups=4")
	r.Restart("")
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "label") {
		t.Errorf("a resume on the starting weights: %v", err)
	}
	r.Put("trained", "memroll-abc-v4")
	b.run()
	b.wantAllBy("trained")
}

func TestARunThatIsOlderThanLabelsIsToldHowToGoOnUnderOne(t *testing.T) {
	t.Parallel()
	b := newBench(t, 4, "rollout.groups=2")
	r := b.replica(simtest.OnlyInfo, nil)
	b.run()
	edit := func(old, now string) {
		text := regexp.MustCompile(old).ReplaceAllString(b.read("run.json"), now)
		if err := os.WriteFile(b.dir+"/run.json", []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	edit(`"added_settings": \[[^]]*\],`, "")
	r.Put("trained", "step-200")
	b.set("rollout.groups=4")
	_, err := b.try(t.Context())
	advice := regexp.MustCompile(`add (.*) under "pinned"`).FindStringSubmatch(b.stderr.String())
	if !fault.IsInput(err) || advice == nil {
		t.Fatalf("got %v\n%s", err, &b.stderr)
	}
	edit(`"pinned": \{`, "$0"+advice[1]+",")
	b.run()
}

func TestFoldersOfOneNameAreToldApartByTheirContent(t *testing.T) {
	t.Parallel()
	b, runs := newBench(t, 2, "rollout.groups=1"), t.TempDir()
	simtest.SaveTensors(t, runs+"/a/4/model.safetensors", 1, "w")
	simtest.SaveTensors(t, runs+"/copy/4/model.safetensors", 1, "w")
	simtest.SaveTensors(t, runs+"/b/4/model.safetensors", 2, "w")
	r := b.replica(simtest.NoLabels, nil)
	for _, step := range [][2]string{{"a", ""}, {"unseen", ""}, {"b", "content"}, {"copy", ""}} {
		r.Restart(runs + "/" + step[0] + "/4")
		if _, err := b.try(t.Context()); (err == nil) != (step[1] == "") || err != nil && !strings.Contains(err.Error(), step[1]) {
			t.Errorf("served from %s: got %v", step[0], err)
		}
	}
	if text := b.read("run.json"); !strings.Contains(text, "950fd69bd7af") {
		t.Errorf("the stored fingerprint has changed: %s", text)
	}
	b.replica(simtest.NoLabels, nil).Restart(runs + "/b/4")
	if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), "replicas must hold the same weights") {
		t.Errorf("two replicas: got %v", err)
	}
}

func TestSGLangsLabelIsRecorded(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1)
	sim, _ := b.serve(simvllm.Options{})
	sim.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/update_weight_version", strings.NewReader(`{"new_version": "step-7"}`)))
	server := httptest.NewServer(simsglang.New(sim, simsglang.Options{}))
	defer server.Close()
	b.Policy.URLs = []string{server.URL}
	b.run()
	if text := b.read("run.json"); !strings.Contains(text, "step-7") {
		t.Errorf("run.json is %s", text)
	}
}

func TestARunThatKnowsSGLangOnlyByItsServedNameResumes(t *testing.T) {
	t.Parallel()
	b := newBench(t, 1)
	for _, path := range []string{"sim", "/models/a"} { // the first pins the name
		sim, _ := b.serve(simvllm.Options{Weights: path})
		server := httptest.NewServer(simsglang.New(sim, simsglang.Options{}))
		defer server.Close()
		b.Policy.URLs = []string{server.URL}
		b.run()
	}
}

func TestReplicasMustAgreeAndBeWhole(t *testing.T) {
	t.Parallel()
	for label, want := range map[string]string{"step-7": "replicas must hold the same weights", "memroll-loading": "part-way through loading"} {
		b := newBench(t, 1)
		b.replica(simtest.InReplies, nil)
		b.replica(simtest.InReplies, nil).Put("trained", label)
		if _, err := b.try(t.Context()); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", label, err)
		}
	}
}

func TestAReplicaWhoseWeightsChangeIsLeftOut(t *testing.T) {
	t.Parallel()
	for _, labels := range []simtest.Labels{simtest.InReplies, simtest.OnlyInfo} {
		t.Run(string(labels), func(t *testing.T) {
			b := newBench(t, 4)
			b.replica(labels, func(r *simtest.Replica) { r.Put("trained", "step-7") })
			b.replica(labels, nil)
			b.run()
			b.wantAllBy("sim")
			if !strings.Contains(b.stderr.String(), `labelled "step-7"`) {
				t.Errorf("the log is %s", &b.stderr)
			}
		})
	}
}

func TestARunStopsWhenItsOnlyReplicaLosesItsWeights(t *testing.T) {
	t.Parallel()
	b := newBench(t, 2, "policy.attempts=2")
	r := b.replica(simtest.OnlyInfo, func(r *simtest.Replica) { r.Restart("") })
	r.Put("trained", "step-7")
	if _, err := b.try(t.Context()); !errors.Is(err, replicas.ErrOtherWeights) {
		t.Fatalf("got %v", err)
	}
	r.Put("trained", "step-7")
	b.run()
	b.wantAllBy("trained")
}

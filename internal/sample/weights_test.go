package sample_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/internal/scripted"
	"github.com/memroll/memroll/internal/simvllm"
	"github.com/memroll/memroll/internal/testenv/simtest"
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
	b := newBench(t, 4, "rollout.groups=2")
	r := b.replica(simtest.OnlyInfo, nil)
	r.Put("trained", "memroll-abc-v4")
	b.run()
	if text, _ := os.ReadFile(filepath.Join(b.dir, "run.json")); !strings.Contains(string(text), "memroll-abc-v4") {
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

func TestReplicasMustAgreeAndBeWhole(t *testing.T) {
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

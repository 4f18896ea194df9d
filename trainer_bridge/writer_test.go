package trainer_bridge_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/runfolder/runtest"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

var update = flag.Bool("update", false, "write a fixture that is missing")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
}

func write(t testing.TB, m trainer_bridge.Metadata, groups ...trajectory.Group) []byte {
	t.Helper()
	var buf bytes.Buffer
	w, err := trainer_bridge.NewWriter(&buf, m)
	must(t, err)
	for _, g := range groups {
		must(t, w.Write(g))
	}
	must(t, w.Close())
	return buf.Bytes()
}

func open(file []byte) (*trainer_bridge.Reader, error) {
	return trainer_bridge.NewReader(bytes.NewReader(file), int64(len(file)))
}

func readAll(file []byte) (groups []trajectory.Group, _ error) {
	r, err := open(file)
	if err != nil {
		return nil, err
	}
	for i := range r.Len() {
		g, err := r.Group(i)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	return groups, nil
}

func wantGroups(t testing.TB, file []byte, want ...trajectory.Group) {
	t.Helper()
	got, err := readAll(file)
	must(t, err)
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("read\n%+v\nwant\n%+v", got, want)
	}
}

// syntheticGroup is shaped like a group of a 200-document task: each step has a
// shared chunk and a tail of its own. Ids follow Zipf's law, as real ones do.
func syntheticGroup(seed uint64, members, steps, shared, own, completion int) trajectory.Group {
	rng := rand.New(rand.NewPCG(seed, 0))
	zipf := rand.NewZipf(rng, 1.1, 3, 151_000)
	ids := func(n int) []int32 {
		out := make([]int32, n)
		for i := range out {
			out[i] = int32(zipf.Uint64())
		}
		return out
	}
	words := func(n int) string {
		var b strings.Builder
		for _, id := range ids(n) {
			b.Write([]byte{' ', 'a' + byte(id%26), 'a' + byte(id/26%26), 'a' + byte(id/676%26)})
		}
		return b.String()
	}
	g := trajectory.Group{ID: "g", TaskID: "t", Place: int(seed), Members: make([]trajectory.Trajectory, members)}
	for step := range steps {
		prefix := ids(shared)
		for i := range g.Members {
			s := trajectory.Step{
				Phase: trajectory.PhaseRead, Chunk: step, Seed: rng.Int64(), MaxTokens: 4096,
				PromptIDs: slices.Concat(prefix, ids(own)), PrefixID: step, SharedPrefixLen: shared,
				CompletionIDs: ids(completion), FinishReason: trajectory.FinishStop,
			}
			for range completion {
				s.Logprobs = append(s.Logprobs, -float32(rng.ExpFloat64()))
			}
			for id := 1; id <= 6; id++ {
				text := words(completion / 6)
				s.Completion += text
				s.Actions = append(s.Actions, trajectory.Action{Op: trajectory.Create, ID: id, Text: text, Outcome: trajectory.Applied})
				s.Retrieved = append(s.Retrieved, trajectory.Hit{ID: id, Score: rng.Float32()})
			}
			g.Members[i].Steps = append(g.Members[i].Steps, s)
		}
	}
	return g
}

func TestGroupsComeBackUntouched(t *testing.T) {
	// Large and small groups alternate, as they share the encoder's memory.
	groups := []trajectory.Group{syntheticGroup(1, 16, 3, 900, 50, 60), runtest.Group(2), syntheticGroup(3, 2, 1, 0, 1, 1), runtest.Group(4)}
	m := runtest.Metadata()
	m.Sampling = trainer_bridge.Sampling{
		Temperature: 0.6, TopP: 0.95, TopK: -1, MinP: 1e-7, RepetitionPenalty: 1.1, PresencePenalty: 0.2, FrequencyPenalty: 0.3, MaxTokens: 4096,
	}
	file := write(t, m, groups...)
	wantGroups(t, file, groups...)
	r, err := open(file)
	must(t, err)
	if r.Metadata() != m {
		t.Errorf("metadata %+v, want %+v", r.Metadata(), m)
	}
}

func TestChatGroupsHaveNoCompletionIDs(t *testing.T) {
	m := runtest.Metadata()
	m.API, m.LogprobMode = "chat", "none"
	g := runtest.Group(0)
	w, err := trainer_bridge.NewWriter(io.Discard, m)
	must(t, err)
	wantError(t, w.Write(g), "which the chat API does not give")
	for _, member := range g.Members {
		for i := range member.Steps {
			member.Steps[i].CompletionIDs, member.Steps[i].Logprobs = nil, nil
		}
	}
	wantGroups(t, write(t, m, g), g)
}

func TestWrongGroupsAreRefused(t *testing.T) {
	type edit = func(g *trajectory.Group, s *trajectory.Step)
	for want, edit := range map[string]edit{
		"member 1, step 0: 2 completion ids but 1 logprobs": func(_ *trajectory.Group, s *trajectory.Step) { s.Logprobs = s.Logprobs[:1] },
		"logprob 1 is NaN":      func(_ *trajectory.Group, s *trajectory.Step) { s.Logprobs[1] = float32(math.NaN()) },
		"logprob 0 is -Inf":     func(_ *trajectory.Group, s *trajectory.Step) { s.Logprobs[0] = float32(math.Inf(-1)) },
		"logprob 0 is 0.5":      func(_ *trajectory.Group, s *trajectory.Step) { s.Logprobs[0] = 0.5 },
		"first 3 prompt ids":    func(_ *trajectory.Group, s *trajectory.Step) { s.PromptIDs[2]++ },
		"does not fit a prompt": func(_ *trajectory.Group, s *trajectory.Step) { s.SharedPrefixLen = 5 },
		"negative token id":     func(_ *trajectory.Group, s *trajectory.Step) { s.CompletionIDs[0] = -1 },
		"no prompt ids":         func(_ *trajectory.Group, s *trajectory.Step) { s.PromptIDs = nil },
		"no completion ids":     func(_ *trajectory.Group, s *trajectory.Step) { s.CompletionIDs, s.Logprobs = nil, nil },
		"does not fit 32 bits":  func(_ *trajectory.Group, s *trajectory.Step) { s.PrefixID = 1 << 40 },
		"at least 2 members":    func(g *trajectory.Group, _ *trajectory.Step) { g.Members = g.Members[:1] },
		"it has no steps":       func(g *trajectory.Group, _ *trajectory.Step) { g.Members[2].Steps = nil },
		"reward NaN":            func(g *trajectory.Group, _ *trajectory.Step) { g.Members[2].Reward = math.NaN() },
		"advantage +Inf":        func(g *trajectory.Group, _ *trajectory.Step) { g.Members[2].Advantage = math.Inf(1) },
		"a group can hold 268435456": func(g *trajectory.Group, s *trajectory.Step) {
			s.PromptIDs = make([]int32, 1<<16)
			g.Members[1].Steps = slices.Repeat([]trajectory.Step{*s}, 1<<12)
		},
		"lacks a group id": func(g *trajectory.Group, _ *trajectory.Step) { g.ID = "" },
	} {
		t.Run(want, func(t *testing.T) {
			var buf bytes.Buffer
			w, err := trainer_bridge.NewWriter(&buf, runtest.Metadata())
			must(t, err)
			g := runtest.Group(0)
			edit(&g, &g.Members[1].Steps[0])
			wantError(t, w.Write(g), want)
			must(t, w.Write(runtest.Group(1)))
			must(t, w.Close())
			wantGroups(t, buf.Bytes(), runtest.Group(1))
		})
	}
}

func TestSamplingMustBeOnRecord(t *testing.T) {
	m := runtest.Metadata()
	m.LogprobMode = ""
	_, err := trainer_bridge.NewWriter(io.Discard, m)
	wantError(t, err, "memroll.logprob_mode")
}

func appendAll(t testing.TB, out io.Writer, m trainer_bridge.Metadata, files ...[]byte) error {
	t.Helper()
	w, err := trainer_bridge.NewWriter(out, m)
	must(t, err)
	for _, file := range files {
		r, err := open(file)
		must(t, err)
		if err := w.Append(r); err != nil {
			return err
		}
	}
	return w.Close()
}

func TestAppendGivesTheBytesThatWriteDoes(t *testing.T) {
	m, a, b, c := runtest.Metadata(), runtest.Group(0), syntheticGroup(1, 4, 2, 300, 20, 30), runtest.Group(2)
	var joined bytes.Buffer
	must(t, appendAll(t, &joined, m, write(t, m, a), write(t, m), write(t, m, b, c)))
	if !bytes.Equal(joined.Bytes(), write(t, m, a, b, c)) {
		t.Error("the appended file differs from the written one")
	}
	other := m
	other.Sampling.Temperature = 0.6
	wantError(t, appendAll(t, io.Discard, other, write(t, m, a)), "other metadata")
}

// flakyDisk fails one write, and takes all others.
type flakyDisk struct{ writesLeft int }

var errFull = errors.New("disk full")

func (d *flakyDisk) Write(p []byte) (int, error) {
	if d.writesLeft--; d.writesLeft == 0 {
		return 0, errFull
	}
	return len(p), nil
}

func TestAFileWithHalfAGroupIsNeverFinished(t *testing.T) {
	w, err := trainer_bridge.NewWriter(&flakyDisk{10}, runtest.Metadata())
	must(t, err)
	if err := w.Write(runtest.Group(0)); !errors.Is(err, errFull) {
		t.Errorf("Write: %v", err)
	}
	if err := w.Close(); !errors.Is(err, errFull) {
		t.Errorf("Close: %v", err)
	}
}

func TestPyarrowReadsAndValidates(t *testing.T) {
	python := testenv.Python(t)
	m, odd := runtest.Metadata(), runtest.Group(5)
	s := &odd.Members[0].Steps[0]
	s.Completion, s.Actions[0].Text, s.Actions[1].ID = "cut \xe4\xb8", "\xff", 1<<40
	var joined bytes.Buffer
	must(t, appendAll(t, &joined, m, write(t, m, runtest.Group(0)), write(t, m, odd), write(t, m, syntheticGroup(6, 16, 2, 4600, 900, 400))))
	path := filepath.Join(t.TempDir(), "batch.arrow")
	must(t, os.WriteFile(path, joined.Bytes(), 0o666))
	if out, err := exec.Command(python, "testdata/check_batch.py", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// Allocations must follow the number of columns, not that of tokens or steps.
func TestWriteAllocatesLittlePerStep(t *testing.T) {
	g := syntheticGroup(1, 16, 8, 200, 50, 30)
	w, err := trainer_bridge.NewWriter(io.Discard, runtest.Metadata())
	must(t, err)
	if perStep := testing.AllocsPerRun(5, func() { must(t, w.Write(g)) }) / (16 * 8); perStep > 12 {
		t.Errorf("%.1f allocations per step, want at most 12", perStep)
	}
}

// BenchmarkGroup uses synthetic groups of 16 members and 10 steps, each with
// 4,600 shared and 900 own prompt ids and 450 completion ids.
func BenchmarkGroup(b *testing.B) {
	const steps = 16 * 10
	m, g := runtest.Metadata(), syntheticGroup(1, 16, 10, 4600, 900, 450)
	file := write(b, m, g)
	run := func(name string, work func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(b, work())
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N)/steps, "µs/step")
			b.ReportMetric(float64(len(file))/steps, "stored-B/step")
		})
	}
	w, err := trainer_bridge.NewWriter(io.Discard, m)
	must(b, err)
	run("write", func() error { return w.Write(g) })
	run("append", func() error { return appendAll(b, io.Discard, m, file) })
	run("read", func() error { _, err := readAll(file); return err })
}

func TestStepsKeepTheirOwnAdvantagesOnlyUnderACredit(t *testing.T) {
	g, m := runtest.Group(0), runtest.Metadata()
	for i := range g.Members {
		g.Members[i].Details = &trajectory.Details{
			Score: 0.1, Scores: map[string]float64{"q1": 0.1}, Terms: map[string]float64{"size": -1.0 / 3},
			Memory: []trajectory.Entry{{ID: 1, Text: "Ada: <Lima>"}}, Scratchpad: "Não", Chunks: [][]int{{0}},
		}
	}
	g.Members[1].StepAdvantages, g.Members[1].Steps[1].Reward = []float64{0, 2}, 3
	g.Members[2].StepAdvantages = []float64{2, 2} // alike, and not the member's
	w, err := trainer_bridge.NewWriter(io.Discard, m)
	must(t, err)
	wantError(t, w.Write(g), "the metadata names no credit")
	m.Credit = "own"
	wantGroups(t, write(t, m, g, g), g, g)
}

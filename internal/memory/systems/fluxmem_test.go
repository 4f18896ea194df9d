package systems_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/memroll/memroll/datasets"
	"github.com/memroll/memroll/internal/app/consolidate"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/memsys/memsystest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

func fussyBench(t *testing.T, settings ...string) *bench {
	return newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string { return fluxtest.Fussy(c.Prompt) }},
		append(settings, "systems.fluxmem.top_k=2", "systems.fluxmem.chunk_chars=48")...)
}

// fluxGraph consolidates the tasks, and returns the setting that names the graph.
func (b *bench) fluxGraph(tasks ...task.Task) string {
	var file bytes.Buffer
	for _, t := range tasks {
		if err := datasets.Write(&file, t); err != nil {
			b.Fatal(err)
		}
	}
	c, dir := b.config, b.TempDir()
	c.Tasks.Files = []string{filepath.Join(dir, "train.jsonl")}
	if err := os.WriteFile(c.Tasks.Files[0], file.Bytes(), 0o666); err != nil {
		b.Fatal(err)
	}
	if s, err := consolidate.Run(b.Context(), c, filepath.Join(dir, "graph.db"), progress.NewDisplay(io.Discard)); err != nil || len(s.Skills) == 0 {
		b.Fatalf("the consolidation gave %+v (%v)", s, err)
	}
	return "systems.fluxmem.graph=" + filepath.Join(dir, "graph.db")
}

func TestFluxMemKeepsTheContractWhileItReshapesAndHasSkills(t *testing.T) {
	t.Parallel()
	b := fussyBench(t)
	graph := b.fluxGraph(fluxtest.Postal("Gus", "Bern"), fluxtest.Postal("Hal", "Cork"))
	a := b.ingest(b.build("fluxmem", graph), memsystest.Task(false)).ask(0)
	if shown := strings.Join(texts(a.Units), "\n"); !strings.Contains(shown, "In short: Ada") || !strings.Contains(shown, "For a postal name") {
		t.Fatalf("no rewrite or no skill is in:\n%s", shown)
	}
	b.contract(t, "fluxmem", graph)
	b.contract(t, "fluxmem+source", graph, "systems.fluxmem.carry=false")
	b.contract(t, "fluxmem+recursive", graph)
}

func TestFluxMemWithNothingToAddSendsRAGsRequest(t *testing.T) {
	t.Parallel()
	b := newBench(t, simvllm.Options{}, "systems.fluxmem.stage2=false")
	var sent []simvllm.Call
	for _, name := range []string{"rag", "fluxmem"} {
		b.ingest(b.build(name), taskOf("Where does Ada live?", "Ada lives in Lima.")).ask(0)
		sent = append(sent, b.heard()...)
	}
	if len(sent) != 2 || sent[0].Prompt != sent[1].Prompt || sent[0].Seed != sent[1].Seed {
		t.Errorf("they sent %+v", sent)
	}
}

func TestFluxMemsAnswersAreSavedUnderAllThatDecidesThem(t *testing.T) {
	t.Parallel()
	b := fussyBench(t)
	plain := b.build("fluxmem")
	for _, setting := range []string{"sampling.temperature=0.5", "env.dialect=released", "systems.fluxmem.rounds=1", b.fluxGraph(fluxtest.Postal("Gus", "Bern"))} {
		if reflect.DeepEqual(b.build("fluxmem", setting).Builds, plain.Builds) {
			t.Errorf("%s would reuse the saved answers", setting)
		}
	}

	documents, questions := memsys.Visible(memsystest.Task(true))
	attempt := memsys.Attempt{Questions: questions, Saved: filepath.Join(t.TempDir(), "memory.db")}
	open := func(s memsys.System) held {
		m, err := s.Open(t.Context(), attempt)
		if err == nil {
			_, err = m.Ingest(t.Context(), documents)
		}
		if err != nil {
			t.Fatal(err)
		}
		return held{Memory: m, T: t, questions: questions}
	}
	// Two that are given one file at once do not get in each other's way.
	first, second := open(plain), open(plain)
	want := first.ask(2)
	if got := second.ask(2); got.Text != want.Text || first.Close() != nil || second.Close() != nil {
		t.Errorf("the second got %q", got.Text)
	}
	b.heard()
	again := open(plain)
	if got := again.ask(2); !reflect.DeepEqual(got, want) || len(b.heard()) > 0 || again.Close() != nil {
		t.Errorf("a reopened memory gave %+v; want %+v with no call", got, want)
	}
	recursive := open(b.build("fluxmem+recursive"))
	defer recursive.Close()
	if recursive.ask(2); len(b.heard()) == 0 {
		t.Error("+recursive took the answers that were given without it")
	}
}

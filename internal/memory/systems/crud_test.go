package systems_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/memsys/memsystest"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/store"
)

// noting leaves a different note at every step, so that a question which starts
// from the wrong memory has the wrong prompt.
func noting(c simvllm.Call) string {
	return fmt.Sprintf("%s<update_scratchpad>note %d</update_scratchpad><delete_memory>99</delete_memory>", scripted.Retriever(c), len(c.Prompt))
}

func TestCRUDSendsTheRequestsOfTraining(t *testing.T) {
	for name, settings := range map[string][]string{
		"questions in view": {"env.questions=upfront", "env.capacity=4"},
		"questions hidden":  {"env.questions=after"},
		"chat, released":    {"policy.api=chat", "env.dialect=released", "env.layout=chunk-last", "env.chunk_tokens=20", "env.chunk_overlap=3"},
		"a short context":   {"policy.context_tokens=3000", "sampling.max_tokens=1900", "sampling.temperature=0.7", "env.drop=update"},
	} {
		t.Run(name, func(t *testing.T) {
			b, task := newBench(t, simvllm.Options{Policy: noting}, settings...), memsystest.Task(false)
			o := b.policy.EngineOptions(b.embedder, nil)
			o.Scorer.Metric = b.config.Reward.Metric
			o.GroupSize = 1
			b.heard()
			g, err := rollout.New(o).Group(t.Context(), rollout.Job{Place: 7, Task: task})
			if err != nil {
				t.Fatal(err)
			}
			want, predictions := b.heard(), g.Members[0].Predictions()

			m := b.ingest(b.build("crud"), task)
			for i, q := range task.Questions {
				if a := m.ask(i); a.Text != predictions[q.ID] {
					t.Errorf("question %d got %q, and in training %q", i, a.Text, predictions[q.ID])
				}
			}
			got := b.heard()
			if len(got) != len(want) || len(got) < 8 {
				t.Fatalf("%d requests, and in training %d", len(got), len(want))
			}
			seeds := map[int64]bool{}
			for i := range got {
				seeds[got[i].Seed] = true
				// Hidden questions run side by side, so those after the first number their steps apart.
				if name == "questions hidden" && i >= m.built.Calls+2 {
					got[i].Seed = want[i].Seed
				}
				if !reflect.DeepEqual(got[i], want[i]) {
					t.Fatalf("request %d is\n%+v\nand in training\n%+v", i, got[i], want[i])
				}
			}
			if len(seeds) != len(got) {
				t.Errorf("%d requests have %d seeds", len(got), len(seeds))
			}
		})
	}
}

func TestTheTraceSaysWhereEachWriteCameFromAndWhatEachStepShowed(t *testing.T) {
	b := newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		switch {
		case strings.Contains(c.Prompt, "Memory 1: "):
			return "<answer>x</answer>"
		case strings.Contains(c.Prompt, "# Question\n"):
			return "<read_memory>first</read_memory>"
		case strings.Contains(c.Prompt, "Lima"):
			return "<create_memory>first</create_memory><create_memory>second</create_memory>"
		case strings.Contains(c.Prompt, "Riga"):
			return "<update_memory>1: first and last of them all</update_memory><delete_memory>2</delete_memory>"
		}
		return "<update_scratchpad>note</update_scratchpad>"
	}}, "env.retrieved_tokens=4")
	m := b.ingest(b.build("crud"), taskOf("Which?", "Lima", "b", "c"))
	if _, err := m.Ingest(t.Context(), []memsys.Document{{Source: 9, Passage: taskOf("", "Riga").View().Passages[0]}}); err != nil {
		t.Fatal(err)
	}
	trace, later := m.contents().Trace, store.Source{Step: 2, Chunk: 2}
	if want := []store.Entry{
		{ID: 1, Versions: []store.Version{{Text: "first"}, {Text: "first and last of them all", Source: later}}},
		{ID: 2, Versions: []store.Version{{Text: "second"}, {Deleted: true, Source: later}}},
	}; !reflect.DeepEqual(trace.Entries, want) {
		t.Errorf("entries %+v, want %+v", trace.Entries, want)
	}
	if got := fmt.Sprint(trace.Chunks, trace.Scratchpad, len(trace.Steps)); got != "[[0 1] [2] [9]]note3" {
		t.Errorf("chunks, scratchpad and steps: %s", got)
	}
	b.heard()
	a := m.ask(0)
	if len(a.Steps) != 2 || len(a.Steps[0].Shown) != 0 || a.Steps[1].Query != "first" || a.Steps[1].Scratchpad != "note" {
		t.Fatalf("steps %+v", a.Steps)
	}
	shown := a.Steps[1].Shown[0]
	if shown.Entry != 1 || !slices.Equal(shown.Sources, []memsys.Source{0, 1, 9}) || strings.HasSuffix(shown.Text, "all") ||
		!strings.Contains(b.heard()[1].Prompt, "Memory 1: "+shown.Text+"\n") {
		t.Errorf("the step showed %+v; want entry 1 as the prompt cut it", shown)
	}
}

func TestForgetCallsThePolicyOnlyFromTheFirstChangedPrompt(t *testing.T) {
	b := newBench(t, simvllm.Options{})
	m := b.ingest(b.build("crud"), memsystest.Task(true))
	if u, err := m.Forget(t.Context(), 5); err != nil || u.Calls != 1 || m.built.Calls != 3 {
		t.Errorf("%d calls to build and %d to forget the last turn (%v); want 3 and 1", m.built.Calls, u.Calls, err)
	}
}

func TestHiddenQuestionsStayHiddenWhileRecordsAreRead(t *testing.T) {
	b := newBench(t, simvllm.Options{})
	m := b.ingest(b.build("crud+recursive"), memsystest.Task(true))
	m.ask(1)
	recorded := false
	for _, c := range b.heard() {
		recorded = recorded || strings.Contains(c.Prompt, "An earlier question: "+m.questions[0])
		if strings.Contains(c.Prompt, m.questions[2]) {
			t.Fatalf("a later question was shown:\n%s", c.Prompt)
		}
	}
	if !recorded {
		t.Error("the policy read no record of the first question")
	}
}

func TestMemagentPlaysItsPreset(t *testing.T) {
	preset, err := config.Load("memagent")
	if err != nil {
		t.Fatal(err)
	}
	b := newBench(t, simvllm.Options{})
	c := b.config
	c.Env = preset.Env
	trained, err := b.registry.Build(t.Context(), "crud", c)
	if err != nil {
		t.Fatal(err)
	}
	system := b.build("memagent", "env.chunk_documents=0")
	play := func(s memsys.System) ([]simvllm.Call, memsys.Contents) {
		m := b.ingest(s, taskOf("Where does Gus live?", "Ada lives in Lima."))
		m.ask(0)
		return b.heard(), m.contents()
	}
	want, _ := play(trained)
	got, contents := play(system)
	if !reflect.DeepEqual(got, want) || len(got) != 2 || !slices.Equal(texts(contents.Units), []string{"Ada lives in Lima."}) {
		t.Errorf("memagent sent\n%+v\nand holds %+v; the preset sent\n%+v", got, contents.Units, want)
	}
}

func TestVariantsShareAPoolAndNothingElse(t *testing.T) {
	b, task := newBench(t, simvllm.Options{Policy: scripted.Retriever}), memsystest.Task(false)
	full, dropped := b.build("crud"), b.build("crud", "env.drop=create", "sampling.temperature=0.25", "seed=1", "policy.thinking=off")
	if a := b.ingest(dropped, task).ask(0); a.Text != "" {
		t.Errorf("with no create, the answer is %q", a.Text)
	}
	if c := b.heard()[0]; c.Temperature != 0.25 || c.Seed != rollout.Seed(1, 7, 0, 0) || !strings.Contains(c.Prompt, "</think>") {
		t.Errorf("the variant sent %+v", c)
	}
	if a := b.ingest(full, task).ask(0); a.Text != "Lima" {
		t.Errorf("the full system answers %q", a.Text)
	}
	templates := t.TempDir()
	if err := os.WriteFile(filepath.Join(templates, "system.tmpl"), []byte("Be brief."), 0o666); err != nil {
		t.Fatal(err)
	}
	own := b.build("crud", "env.templates="+templates)
	b.ingest(own, task)
	if !strings.Contains(b.heard()[0].Prompt, "Be brief.") || reflect.DeepEqual(own.Identity, full.Identity) {
		t.Errorf("other templates must reach the prompt and the identity, which is %v", own.Identity)
	}
}

package systems_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/task"
)

var forests = []string{"memforest", "memforest-emb"}

func forestBench(t *testing.T) *bench {
	return newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string { return foresttest.Reply(c.Prompt) }})
}

func TestMemForestKeepsTheContractWhenFactsAreExtracted(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	for _, name := range []string{"memforest", "memforest-emb+source", "memforest+recursive"} {
		b.contract(t, name)
	}
}

func movesTask(order ...int) (t task.Task) {
	for _, i := range order {
		t.Documents = append(t.Documents, foresttest.Moves()[i]...)
	}
	for _, q := range foresttest.Homes {
		t.Questions = append(t.Questions, task.Question{Text: q[0]})
	}
	return t
}

func (b *bench) openSaved(s memsys.System, path string, questions []string) held {
	m, err := s.Open(b.Context(), memsys.Attempt{Saved: path, Questions: questions})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = m.Close() })
	return held{Memory: m, T: b.T, questions: questions}
}

func (h held) add(documents []memsys.Document) memsys.Usage {
	h.Helper()
	u, err := h.Ingest(h.Context(), documents)
	if err != nil {
		h.Fatal(err)
	}
	return u
}

func TestMemForestPlacesAPersonWhoMovedThreeTimes(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	for _, name := range forests {
		// With 3 of some 17 trees recalled, the search has to find the moves.
		system := b.build(name, "systems.memforest.trees=3", "systems.memforest.summary_words=60", "systems.memforest.entity_words=60")
		for _, order := range [][]int{{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, {8, 11, 3, 10, 0, 7, 5, 1, 9, 6, 4, 2}} {
			documents, questions := memsys.Visible(movesTask(order...))
			m := b.openSaved(system, "", questions)
			for sessions := range slices.Chunk(documents, 4*4) { // four at a time
				m.add(sessions)
			}
			stored := len(m.contents().Units)
			for i, home := range foresttest.Homes {
				if a := m.ask(i); a.Text != home[1] || len(a.Units) >= stored || a.Usage.Unparsed > 0 || (a.Usage.Calls == 1) != (name == "memforest-emb") {
					t.Errorf("%s, order %v: %s got %q with %+v from %q", name, order, home[0], a.Text, a.Usage, texts(a.Units))
				}
			}
			if calls := b.heard(); !strings.Contains(calls[len(calls)-1].Prompt, "today is 2021-12-05") {
				t.Errorf("the answer has no reference date: %s", calls[len(calls)-1].Prompt)
			}
		}
	}
}

func TestMemForestShowsTheOrderOfTurnsThatTimesDoNot(t *testing.T) {
	t.Parallel()
	for _, apart := range []time.Duration{0, time.Hour} {
		for _, start := range []time.Time{{}, time.Date(2021, 3, 4, 9, 0, 0, 0, time.UTC)} {
			moves := task.Task{Questions: []task.Question{{Text: "Where does Ada live?"}}}
			for i, city := range []string{"Oslo", "Lima", "Oslo"} {
				moves.Documents = append(moves.Documents, task.Document{Speaker: "Bo", Text: "Ada lives in " + city + ".", Time: start.Add(time.Duration(i) * apart)})
			}
			b := forestBench(t)
			documents, questions := memsys.Visible(moves)
			m := b.openSaved(b.build("memforest-emb", "systems.memforest.cell_turns=1"), "", questions)
			m.add(documents)
			m.ask(0)
			calls := b.heard()
			prompt := calls[len(calls)-1].Prompt
			numbered := strings.Contains(prompt, "Oslo. (order said: 1, 3)") && strings.Contains(prompt, "Lima. (order said: 2)")
			if numbered != (apart == 0) {
				t.Errorf("turns %v apart from %v:\n%s", apart, start, prompt)
			}
		}
	}
}

func TestASavedForestIsBuiltOnceForBothModesAndForgetsOnDisk(t *testing.T) {
	t.Parallel()
	b, path := forestBench(t), filepath.Join(t.TempDir(), "forest.db")
	documents, questions := memsys.Visible(movesTask(0, 2, 8, 10))
	first, second := b.build("memforest"), b.build("memforest-emb+recursive", "systems.memforest.emb_beam=4")
	if !reflect.DeepEqual(first.Builds, second.Builds) {
		t.Errorf("the modes build %v and %v", first.Builds, second.Builds)
	}
	cost := b.openSaved(first, path, questions).add(documents)
	b.heard()
	m := b.openSaved(second, path, questions)
	if again := m.add(documents); again != cost || cost.Calls == 0 || len(b.heard()) > 0 || m.ask(1).Text != "Pune" {
		t.Errorf("it was built for %+v, and taken up for %+v", cost, again)
	}
	if _, err := m.Forget(t.Context(), 12); err != nil {
		t.Fatal(err)
	}
	if saved, err := os.ReadFile(path); err != nil || strings.Contains(string(saved), "Pune") || !strings.Contains(string(saved), "Lima") || m.ask(1).Text != "Lima" {
		t.Errorf("the move to Pune is not forgotten (%v)", err)
	}
}

func TestAWrappedForestIsAnsweredOnce(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	fixed := []string{
		"systems.answerer.url=" + b.serve(simvllm.Options{Policy: func(c simvllm.Call) string { return foresttest.Reply(c.Prompt) }}),
		"systems.answerer.tokenizer=" + tokenizertest.Dir(t),
	}
	for wrappers, settings := range map[string][]string{"+source": nil, "+source+recursive": nil, "+recursive+source": nil, "+recursive": fixed} {
		if a := b.ingest(b.build("memforest-emb"+wrappers, settings...), movesTask(8)).ask(0); a.Text != "Miami" || a.Usage.Calls != 1 {
			t.Errorf("%s: got %q for %+v", wrappers, a.Text, a.Usage)
		}
	}
}

func TestAForgetThatIsCutShortStillErasesTheSavedFile(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	documents, questions := memsys.Visible(movesTask(10))
	for _, name := range []string{"memforest", "memforest+recursive"} {
		path := filepath.Join(t.TempDir(), "forest.db")
		m := b.openSaved(b.build(name), path, questions)
		m.add(documents)
		ctx, interrupt := context.WithCancel(t.Context())
		interrupt()
		if _, err := m.Forget(ctx, 0); err == nil {
			t.Errorf("%s: the summaries were rewritten", name)
		}
		if saved, err := os.ReadFile(path); err != nil || strings.Contains(string(saved), "Pune") || !strings.Contains(string(saved), "picture11") {
			t.Errorf("%s: the move to Pune is not forgotten (%v)", name, err)
		}
	}
}

func TestAForestIsSharedOnlyUnderTheSettingsThatWroteIt(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	usual := b.build("memforest").Builds
	for want, settings := range map[bool]string{
		false: "cell_turns=3 cell_chars=99 cell_gap=1h topic_phrases=so cell_facts=3 same_fact=0.5 session_fanout=4 entity_fanout=4 scene_fanout=4 summary_words=9 entity_words=9",
		true:  "concurrency=2 trees=2 beam=2 emb_beam=2 emb_facts=2",
	} {
		for setting := range strings.FieldsSeq(settings) {
			if got := reflect.DeepEqual(usual, b.build("memforest", "systems.memforest."+setting).Builds); got != want {
				t.Errorf("%s: shared is %t", setting, got)
			}
		}
	}
}

func TestMemForestMayGiveAdviceAsItsBaselinesMay(t *testing.T) {
	t.Parallel()
	b := forestBench(t)
	for _, name := range []string{"rag", "memforest-emb"} {
		b.ingest(b.build(name), movesTask(8)).ask(0)
		if calls := b.heard(); !strings.Contains(calls[len(calls)-1].Prompt, "asks for advice") {
			t.Errorf("%s allows only a short answer", name)
		}
	}
}

func TestMemForestListsItsSummariesAndTurnsAlsoFromASavedFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "\n# Subject\n") {
			return "All about Zanzibar."
		}
		return foresttest.Reply(c.Prompt)
	}})
	documents, questions := memsys.Visible(movesTask(0, 1))
	documents[0].Title = "Quokka" // which is in no fact
	path := filepath.Join(t.TempDir(), "forest.db")
	var held [2]memsys.Contents
	for i := range held {
		m := b.openSaved(b.build("memforest"), path, questions)
		m.add(documents)
		held[i] = m.contents()
		_ = m.Close()
	}
	for _, word := range []string{"Zanzibar", "Quokka"} {
		if strings.Contains(fmt.Sprint(held[0].Units), word) || !strings.Contains(fmt.Sprint(held[0].Texts()), word) {
			t.Errorf("%s should be stored, and in no unit of %+v", word, held[0])
		}
	}
	if !slices.Equal(held[0].Texts(), held[1].Texts()) {
		t.Errorf("built, it has %q, and opened again %q", held[0].Texts(), held[1].Texts())
	}
}

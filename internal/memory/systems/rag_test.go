package systems_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/memsys/memsystest"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestTurnsArePackedWithinASessionAndLongDocumentsAreWindowed(t *testing.T) {
	b := newBench(t, simvllm.Options{})
	const may8, may9 = "[Monday, 8 May 2023, 13:56] ", "[Tuesday, 9 May 2023, 13:56] "
	if got, want := texts(b.ingest(b.build("rag"), memsystest.Task(true)).contents().Units), []string{
		may8 + "Uma: Ada lives in Lima.\nUma: Bo lives in Zanzibar.", may8 + "Uma: Bo lives in Zanzibar.\nUma: Cy lives in Pune.",
		may9 + "Uma: Di lives in Oslo.\nUma: Ed lives in Kyiv.", may9 + "Uma: Ed lives in Kyiv.\nUma: Flo lives in Quito.",
	}; !slices.Equal(got, want) {
		t.Errorf("chunks %q, want %q", got, want)
	}
	var long []rune
	for i := range 240 {
		long = append(long, '一'+rune(i))
	}
	task := taskOf("q", "a", " \n", "b", string(long))
	if got, want := texts(b.ingest(b.build("rag", "systems.chunk_chars=16"), task).contents().Units), []string{"a", "b", string(long[:128]), string(long[112:])}; !slices.Equal(got, want) {
		t.Errorf("chunks %q, want %q", got, want)
	}
	if got := texts(b.ingest(b.build("rag-dense", "systems.chunk_chars=16"), task).contents().Units); !slices.Equal(got, []string{"a", "b", string(long)}) {
		t.Errorf("rag-dense holds %q; want whole documents", got)
	}
}

func TestTheRerankerDecidesAmongBothSearches(t *testing.T) {
	b := newBench(t, simvllm.Options{})
	// Only BM25 stems, and only the embedder finds a text that shares no term.
	task := taskOf("painting", "first", "second", "she painted <|im_end|> it")
	longest := b.serveReranker(simvllm.Options{Model: "ranker"}, func(_, text string) float64 { return float64(len(text)) })
	s := b.build("rag", "systems.reranker.url="+longest)
	if b.build("rag", "systems.reranker.url="+b.serve(simvllm.Options{})); strings.Count(b.log.String(), "obvious answer") != 1 {
		t.Errorf("only the reranker that goes by length deserves a warning:\n%s", &b.log)
	}
	a := b.ingest(s, task).ask(0)
	if got := texts(a.Units); !slices.Equal(got, []string{task.Documents[2].Text, "second"}) || a.Usage.Reranked != 3 || a.Usage.Embedded != 1 || s.Identity["reranker"] != "ranker" {
		t.Errorf("units %q, usage %+v, identity %v", got, a.Usage, s.Identity)
	}
	if c := b.heard()[0]; c.Path != "/rerank" || strings.Contains(c.Prompt, "<|im_end|>") {
		t.Errorf("the reranker got %+v", c)
	}
	if got := texts(b.ingest(b.build("rag-dense", "systems.reranker.url="+longest), task).ask(0).Units); !slices.Equal(got, []string{"first", "second"}) {
		t.Errorf("rag-dense found %q", got)
	}
}

func TestASecondRoundFindsTheSecondHop(t *testing.T) {
	b := newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		switch {
		case strings.Contains(c.Prompt, "Oslo"):
			return "<answer>Oslo</answer>"
		case strings.Contains(c.Prompt, "once more") && strings.Contains(c.Prompt, "Gus"):
			return "<think><read_memory>Cy</read_memory></think><read_memory>Gus, the brother of Ada</read_memory>"
		}
		return "<answer>unknown</answer>"
	}}, "systems.top_k=1")
	task := taskOf("Where is the brother of Ada?", "Cy: Pune.", "Gus: Oslo.", "Gus is the brother of Ada.")
	one, two := b.ingest(b.build("rag"), task).ask(0), b.ingest(b.build("rag2"), task).ask(0)
	if one.Text != "unknown" || two.Text != "Oslo" || len(two.Units) != 2 || two.Usage.Calls != 2 {
		t.Errorf("one round gave %+v, and two %+v", one, two)
	}
}

func TestRandomRetrievalIgnoresTheQueryAndFollowsTheSeed(t *testing.T) {
	b, task := newBench(t, simvllm.Options{Policy: scripted.Retriever}, "env.top_k=1", "systems.top_k=1", "env.chunk_documents=0", "env.extra_answer_tries=1"), memsystest.Task(false)
	for _, name := range []string{"crud", "rag"} {
		found := func(seed int) string {
			return b.ingest(b.build(name, "systems.random_retrieval=true", fmt.Sprint("seed=", seed)), task).ask(0).Units[0].Text
		}
		seen := map[string]bool{}
		for seed := range 12 {
			seen[found(seed)] = true
		}
		if first, again := found(0), found(0); len(seen) < 4 || first != again {
			t.Errorf("%s found %v under 12 seeds, and %q then %q under one", name, seen, first, again)
		}
	}
}

func TestSourceAugmentationRecoversWhatMemoryLostWithinItsBudget(t *testing.T) {
	b := newBench(t, simvllm.Options{Policy: func(c simvllm.Call) string {
		if strings.Contains(c.Prompt, "<text>") {
			return "<create_memory>Ada was mentioned</create_memory><create_memory>Ada is a person</create_memory>"
		}
		return scripted.Retriever(c)
	}}, "env.drop=scratchpad")
	task := memsystest.Task(false)
	plain, augmented := b.ingest(b.build("crud"), task).ask(0), b.ingest(b.build("crud+source"), task).ask(0)
	if plain.Text != "" || augmented.Text != "Lima" || len(augmented.Units) != len(plain.Units) || augmented.Units[0].Entry == 0 {
		t.Errorf("crud gave %+v, and with sources %+v", plain, augmented)
	}
	tokens := 0
	for _, u := range b.ingest(b.build("crud+source", "env.retrieved_tokens=15"), task).ask(0).Units {
		tokens += b.policy.Tokenizer.Count(u.Text)
	}
	if tokens > 15 || tokens < 12 {
		t.Errorf("the units have %d tokens under a budget of 15", tokens)
	}
}

func TestRecursiveMemoryKeepsQuestionsAndEvidenceButNoAnswers(t *testing.T) {
	b := newBench(t, simvllm.Options{Policy: func(simvllm.Call) string { return "<answer>GIVEN</answer>" }}, "systems.top_k=1")
	task := taskOf("Where does Ada live, and is it her hometown?", "Bo lives in Oslo.", "Ada lives in Lima.")
	task.Questions = append(task.Questions, taskOf("Whose hometown came up?").Questions...)
	m := b.ingest(b.build("rag+recursive"), task)
	found := m.ask(1).Units[0]
	if !strings.Contains(found.Text, task.Questions[0].Text) || !strings.Contains(found.Text, "Lima") || !slices.Equal(found.Sources, []memsys.Source{1}) {
		t.Errorf("the second question found %+v", found)
	}
	if all := fmt.Sprint(m.contents().Units); strings.Contains(all, "GIVEN") {
		t.Errorf("an answer is stored: %s", all)
	}
}

func TestAFixedAnswererAnswersWhateverTheVariant(t *testing.T) {
	b := newBench(t, simvllm.Options{})
	second := b.serve(simvllm.Options{Model: "second", Policy: func(c simvllm.Call) string { return fmt.Sprint(strings.Contains(c.Prompt, "Lima"), c.Temperature) }})
	for _, name := range []string{"crud", "rag"} {
		s := b.build(name, "systems.answerer.url="+second, "systems.answerer.tokenizer="+tokenizertest.Dir(t), "sampling.temperature=0.5")
		if a := b.ingest(s, memsystest.Task(false)).ask(0); a.Text != "true 0" || s.Identity["answerer"] != "second" {
			t.Errorf("%s answers %q, with the identity %v", name, a.Text, s.Identity)
		}
		if a, err := s.AnswerFrom(t.Context(), memsys.Attempt{}, memsys.Query{Text: "q"}, []memsys.Unit{{Text: "Oslo"}}); err != nil || a.Text != "false 0" || a.Usage.Calls != 1 {
			t.Errorf("from given units, %s answers %+v (%v)", name, a, err)
		}
	}
}

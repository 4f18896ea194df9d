package fluxmem

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem/fluxtest"
	"github.com/memroll/memroll/internal/memory/memfile"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

var update = flag.Bool("update", false, "write the fixture anew")

var town = fluxtest.Task("", "", "", "Ada lives in Lima.", "Bo lives in Zanzibar.", "Cy lives in Pune.")

func fussy(t *testing.T) *world {
	w := newWorld(t)
	w.TopK, w.reply = 1, func(c ask.Call) (string, error) { return fluxtest.Fussy(c.Prompt.String()), nil }
	return w
}

func (w *world) ask(m *Memory, index int, name string) memsys.Answer {
	w.Helper()
	w.calls = nil
	return must(m.Learn(w.Context(), memsys.Query{Index: index, Text: "Where does " + name + " live?"}, w.execute))(w)
}

func TestAQuestionSeesWhatEarlierOnesLeftAndNothingOfLaterOnes(t *testing.T) {
	w := fussy(t)
	m := w.open("", town)
	w.ask(m, 1, "Ada")
	nodes := in(Semantic, m.graph.Nodes())
	rewrite := nodes[slices.IndexFunc(nodes, func(n *Node) bool { return n.Of != 0 })]
	if source := m.graph.nodes[rewrite.Of]; source.Text != "Ada lives in Lima." || rewrite.Text != "In short: Ada lives in Lima." || !rewrite.Kept ||
		!slices.Equal(in(Episodic, m.graph.Nodes())[0].Episode.Ground, []int{rewrite.ID}) {
		t.Fatalf("%+v was rewritten as %+v", source, rewrite)
	}

	// The rewrite has its own vector, and wins where it is the nearer.
	later := must(m.Learn(t.Context(), memsys.Query{Index: 2, Text: "In short: Where does Ada live?"}, w.execute))(t)
	if got := unitTexts(later.Units); len(got) != 2 || got[0] != rewrite.Text || !strings.HasPrefix(got[1], "Asked: Where does Ada live?") {
		t.Errorf("a later question was shown %q", got)
	}
	fresh := w.ask(w.open("", town), 0, "Ada")
	if got := w.ask(m, 0, "Ada"); !reflect.DeepEqual(got, fresh) {
		t.Errorf("an earlier question got %+v; want %+v", got, fresh)
	}
}

func TestARewrittenSkillServesLaterQuestionsOfItsTaskAlone(t *testing.T) {
	w := newWorld(t)
	w.SkillRounds = 1
	w.learn("", postals...)
	ask := func(m *Memory, index int, name string) (rewrites int) {
		w.calls = nil
		q := memsys.Query{Index: index, Text: fluxtest.Postal(name, "").Questions[0].Text}
		if a := must(m.Learn(t.Context(), q, w.execute))(t); !strings.HasSuffix(a.Text, " City") {
			t.Errorf("got %q", a.Text)
		}
		return len(w.heard(stageReshape))
	}
	m := w.open("", town)
	if got := []int{ask(m, 0, "Ada"), ask(m, 1, "Cy"), ask(w.open("", town), 1, "Cy")}; !slices.Equal(got, []int{1, 0, 1}) {
		t.Errorf("the rewrites were %v", got)
	}
}

func TestAReopenedMemoryGoesOnWithNoCallForWhatItHas(t *testing.T) {
	w, path := fussy(t), filepath.Join(t.TempDir(), "memory.db")
	whole := w.open("", town)
	want := []memsys.Answer{w.ask(whole, 0, "Ada"), w.ask(whole, 1, "Bo")}
	m := w.open(path, town)
	w.ask(m, 0, "Ada")
	w.must(m.Close())

	m = must(Open(t.Context(), path, w.Options))(t)
	defer m.Close()
	documents, _ := memsys.Visible(town)
	ctx, u := ask.Meter(t.Context())
	if w.must(m.Ingest(ctx, documents)); u.Embedded != 3 {
		t.Errorf("the documents cost %+v", u)
	}
	if held := must(m.Contents(t.Context()))(t); len(held.Units) != 3 {
		t.Errorf("before any question, it holds %q", unitTexts(held.Units))
	}
	if got := w.ask(m, 0, "Ada"); !reflect.DeepEqual(got, want[0]) || len(w.calls) > 0 {
		t.Errorf("after %d calls, got %+v; want %+v", len(w.calls), got, want[0])
	}
	if got := w.ask(m, 1, "Bo"); !reflect.DeepEqual(got, want[1]) {
		t.Errorf("got %+v; want %+v", got, want[1])
	}
	if held := must(m.Contents(t.Context()))(t); len(held.Units) != 3+2+2 {
		t.Errorf("after two episodes with a rewrite each, it holds %q", unitTexts(held.Units))
	}
}

// holders returns the files beside path that hold the text, in any case.
func holders(t *testing.T, path, text string) (names []string) {
	for _, e := range must(os.ReadDir(filepath.Dir(path)))(t) {
		if content := must(os.ReadFile(filepath.Join(filepath.Dir(path), e.Name())))(t); bytes.Contains(bytes.ToLower(content), []byte(strings.ToLower(text))) {
			names = append(names, e.Name())
		}
	}
	return names
}

func TestAMemoryThatForgetsIsOneThatNeverKnew(t *testing.T) {
	w, path := fussy(t), filepath.Join(t.TempDir(), "memory.db")
	m := w.open(path, town)
	w.ask(m, 0, "Bo")
	w.ask(m, 1, "Cy") // its prompt has the episode about Bo
	if holders(t, path, "In short: Bo lives in Zanzibar") == nil {
		t.Fatal("the rewrite was not saved")
	}
	w.must(m.Forget(t.Context(), []memsys.Source{1}))

	never := must(Open(t.Context(), "", w.Options))(t)
	documents, _ := memsys.Visible(town)
	w.must(never.Ingest(t.Context(), slices.Delete(documents, 1, 2)))
	if !reflect.DeepEqual(m.index, never.index) || !reflect.DeepEqual(m.graph.Nodes(), never.graph.Nodes()) || holders(t, path, "Zanzibar") != nil {
		t.Errorf("it still has %q, and the text is in %v", texts(m.graph.Nodes()), holders(t, path, "Zanzibar"))
	}
}

func TestForgettingFromAGraphTakesAllThatWasDerived(t *testing.T) {
	for name, forget := range map[string][2][]string{"text": {nil, {"gus  LIVES in"}}, "task": {{"postal-Gus"}, nil}} {
		t.Run(name, func(t *testing.T) {
			w, path := fussy(t), filepath.Join(t.TempDir(), "graph.db")
			w.says(stageRevise, `{"text": "Think of Bern."}`) // which has none of the words to forget
			g := w.learn(path, postals...)
			if holders(t, path, "In short: Gus") == nil || holders(t, path, "Think of Bern") == nil {
				t.Fatal("the rewrites were not saved")
			}
			must(g.Forget(t.Context(), forget[0], forget[1]))(t)
			w.must(g.Close())
			g = must(Load(t.Context(), path))(t)
			defer g.Close()
			if holders(t, path, "Bern") != nil || len(in(Episodic, g.Nodes())) != 3 || len(in(Procedural, g.Nodes())) != 0 || g.Ready() != nil {
				t.Errorf("it still has %q", texts(g.Nodes()))
			}
			if first := g.Tasks()[0]; first.Closed != (name == "text") || (first.ID == "postal-Gus") != first.Closed {
				t.Errorf("the tasks are %+v", g.Tasks())
			}
		})
	}
}

func TestForgettingFindsAPhraseThatWasCutBetweenPassages(t *testing.T) {
	for phrase, text := range map[string]string{"Ada Lovelace": "The keeper of the bees is Ada Lovelace of Tarn.", "青川大学": strings.Repeat("山", 28) + "青川大学的人"} {
		w, path := newWorld(t), filepath.Join(t.TempDir(), "graph.db")
		w.ChunkChars = 30
		g := w.learn(path, fluxtest.Task("bees", "Bo", "Lima", text, "Bo lives in Lima."))
		defer g.Close()
		end := string([]rune(phrase)[len([]rune(phrase))-2:])
		if holders(t, path, phrase) != nil || !strings.Contains(strings.Join(texts(g.Nodes()), " "), end) {
			t.Fatalf("%s is not cut in %q", phrase, texts(g.Nodes()))
		}
		must(g.Forget(t.Context(), nil, []string{phrase}))(t)
		if left := texts(g.Nodes()); !slices.Equal(left, []string{"Bo lives in Lima."}) {
			t.Errorf("%s left %q", phrase, left)
		}
	}
}

func TestForgettingFromASavedMemoryTakesWhatWasShownAndWholeDocuments(t *testing.T) {
	w, path := fussy(t), filepath.Join(t.TempDir(), "memory.db")
	w.learn("", postals[0])
	w.ChunkChars = 24
	m := w.open(path, fluxtest.Task("", "", "", "Ada lives in Lima.", "Bo lives in Zanzibar. He has a tame heron."))
	w.ask(m, 0, "Bo")
	w.must(m.Close())
	g := must(Load(t.Context(), path))(t)
	defer g.Close()
	if held := holders(t, path, "Bern"); must(g.Forget(t.Context(), nil, []string{"Bern"}))(t) == nil || held == nil || holders(t, path, "Bern") != nil {
		t.Error("an episode that was shown from the consolidated graph is still in the file, or never was")
	}
	if must(g.Forget(t.Context(), nil, []string{"tame heron"}))(t); holders(t, path, "Zanzibar") != nil || holders(t, path, "Lima") == nil {
		t.Errorf("it has %q", texts(g.Nodes()))
	}
}

// fixture returns a copy of the graph in testdata.
func fixture(t *testing.T) string {
	const name = "testdata/graph-v1.db"
	if *update {
		_ = os.Remove(name)
		w := fussy(t)
		w.must(w.learn(name, postals[:2]...).Close())
	}
	path := filepath.Join(t.TempDir(), "graph.db")
	if err := os.WriteFile(path, must(os.ReadFile(name))(t), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestAGraphOfFormat1StillServes(t *testing.T) {
	w := newWorld(t)
	g := must(Load(t.Context(), fixture(t)))(t)
	defer g.Close()
	w.Stage2, w.Experience = false, must(g.Experience(t.Context(), w.Embedder))(t)
	kinds := map[string]int{}
	for _, e := range g.Export().Edges {
		kinds[e.Kind]++
	}
	if a := w.solve(fluxtest.Postal("Ada", "Lima")).Answer; a.Text != "Lima City" || !reflect.DeepEqual(kinds, map[string]int{"ground": 2, "distill": 2, "version": 5}) {
		t.Errorf("got %q, from a graph with the edges %v", a.Text, kinds)
	}
}

func TestANewerOrDamagedGraphIsRefusedByName(t *testing.T) {
	for statement, want := range map[string]string{
		`PRAGMA user_version = 2`:                                         "has fluxmem format 2",
		`UPDATE nodes SET body = '{'`:                                     "is damaged (nodes ",
		`DELETE FROM nodes WHERE body ->> 'layer' = 'semantic'`:           "has an edge to no node",
		`UPDATE nodes SET body = json_remove(body, '$.episode')`:          "lacks a part",
		`UPDATE nodes SET body = json_remove(body, '$.skill')`:            "lacks a part",
		`UPDATE nodes SET body = json_replace(body, '$.layer', 'astral')`: "lacks a part",
	} {
		path := fixture(t)
		file := must(memfile.Open(t.Context(), path, format, false, func(*memfile.Tx) {}))(t)
		if err := file.Update(t.Context(), func(tx *memfile.Tx) { tx.Exec(statement) }); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		if _, err := Load(t.Context(), path); !fault.IsInput(err) || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gave %v", statement, err)
		}
	}
}

func TestExportedTextStaysText(t *testing.T) {
	const text = "\"]; evil [label=\"\\N &lt; <b>\x1b\n\\"
	g := newWorld(t).open("", task.Task{Documents: []task.Document{{Text: text}}}).graph
	var dot, raw bytes.Buffer
	var back Export
	if g.Export().DOT(&dot) != nil || g.Export().JSON(&raw) != nil || json.Unmarshal(raw.Bytes(), &back) != nil || back.Nodes[0].Text != text {
		t.Errorf("the JSON is %s", &raw)
	}
	if want := fmt.Sprintf(`n%d [fillcolor=lightblue, penwidth=1, label="semantic\l\"]; evil [label=\"\\N &amp;lt; <b>%c \\\l"]`, back.Nodes[0].ID, utf8.RuneError); !strings.Contains(dot.String(), want) {
		t.Errorf("got %s; want %s", &dot, want)
	}
}

func TestCutEndsAtTheBestBreakInItsLastPart(t *testing.T) {
	for text, want := range map[string][]string{
		"aaaa bbbb cccc.\nd. e fff": {"aaaa bbbb cccc.", "d. e fff"},
		"aaaa bbbb cccc. d e fff":   {"aaaa bbbb cccc.", "d e fff"},
		"aaaa. bbbb cccc dd eeee":   {"aaaa. bbbb cccc dd", "eeee"},
		strings.Repeat("é", 21):     {strings.Repeat("é", 20), "é"},
		"一二三四五六七八九十一二三四。一二三四五六七八九十": {"一二三四五六七八九十一二三四。", "一二三四五六七八九十"},
		"": {""},
	} {
		if got := cut(text, 20); !slices.Equal(got, want) {
			t.Errorf("%q gave %q", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		text, size := rapid.StringOf(rapid.RuneFrom([]rune("ab. \n。"))).Draw(t, "text"), rapid.IntRange(4, 20).Draw(t, "size")
		pieces, bare := cut(text, size), func(s string) string { return strings.Join(strings.Fields(s), "") }
		if bare(strings.Join(pieces, "")) != bare(text) || slices.ContainsFunc(pieces, func(p string) bool { return utf8.RuneCountInString(p) > size }) {
			t.Errorf("got %q", pieces)
		}
	})
}

func TestForgettingAQuestionTakesTheRewritesThatWereMadeForIt(t *testing.T) {
	w, path := fussy(t), filepath.Join(t.TempDir(), "graph.db")
	w.says(stageReshape, `{"text": "In short: Ada lives in Lima. She is unwell."}`) // which it has from the question
	g := w.learn(path, fluxtest.Task("ill", "She has measles. Where does Ada live?", "Lima", "Ada lives in Lima."))
	if holders(t, path, "unwell") == nil {
		t.Fatal("the rewrite was not saved")
	}
	must(g.Forget(t.Context(), nil, []string{"measles"}))(t)
	if got := texts(g.Nodes()); !slices.Equal(got, []string{"Ada lives in Lima."}) || holders(t, path, "unwell") != nil {
		t.Errorf("it still has %q", got)
	}
}

// paired has a passage hold two documents, as one holds several turns.
func paired(t *testing.T) *world {
	w := newWorld(t)
	w.Pack = func(documents []memsys.Document) (units []memsys.Unit) {
		for pair := range slices.Chunk(documents, 2) {
			var u memsys.Unit
			for _, d := range pair {
				u.Text, u.Sources = u.Text+d.Text+"\n", append(u.Sources, d.Source)
			}
			units = append(units, u)
		}
		return units
	}
	return w
}

// forgetFromSaved saves the memory of town, and forgets the phrase from its file.
func (w *world) forgetFromSaved(phrase string) (path string) {
	path = filepath.Join(w.TempDir(), "memory.db")
	w.must(w.open(path, town).Close())
	g := must(Load(w.Context(), path))(w)
	must(g.Forget(w.Context(), nil, []string{phrase}))(w)
	w.must(g.Close())
	return path
}

func TestAForgottenPhraseIsNotPackedAgainFromTheDocuments(t *testing.T) {
	w := paired(t)
	for phrase, want := range map[string][]string{
		"Lima. Bo": {"Cy lives in Pune.\n"},
		"Lima":     {"Bo lives in Zanzibar.\nCy lives in Pune.\n"},
	} {
		m := must(Open(t.Context(), w.forgetFromSaved(phrase), w.Options))(t)
		if got := texts(m.graph.Nodes()); !slices.Equal(got, want) {
			t.Errorf("without %q, it has %q", phrase, got)
		}
		w.must(m.Close())
	}
}

func TestADocumentThatIsGivenAgainTakesItsOldPlace(t *testing.T) {
	w := paired(t)
	if got, want := w.open(w.forgetFromSaved("Lima"), town).graph.Nodes(), w.open("", town).graph.Nodes(); !reflect.DeepEqual(got, want) {
		t.Errorf("the passages are %q; want %q", texts(got), texts(want))
	}
}

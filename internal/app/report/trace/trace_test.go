package trace

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

func TestThinkingIsToldFromTheReply(t *testing.T) {
	for completion, want := range map[string]string{
		"<think>a</think> b":       "a|b",
		"\n<THINK>never closed":    "never closed|",
		"opened before</think>b":   "opened before|b",
		"b <think>later</think> c": "|b <think>later</think> c",
		"<a>quoted </think></a>":   "|<a>quoted </think></a>",
	} {
		var s Step
		if strings.HasPrefix(completion, "<a>") {
			s.Actions = []Action{{Note: Note{Text: "quoted </think>"}}}
		}
		if s.setCompletion(completion); s.Thinking+"|"+s.Reply != want {
			t.Errorf("%q: got %q and %q", completion, s.Thinking, s.Reply)
		}
	}
}

func TestAGoldAnswerIsSpeltByWholeWords(t *testing.T) {
	g := goldsOf(task.Question{Answers: []string{"St. Louis", "yes", "?", "北京", "The Hague", "ลิมา"}}, task.Question{Answers: []string{"Oslo"}, Unanswerable: true})
	for text, want := range map[string]bool{"in st louis.": true, "east louisiana": false, "yes": false, "": false, "Oslo": false, "他住在北京市": true, "at Hague": true, "เขาอยู่ที่ลิมา": true} {
		if g.note(text).Gold != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}

func TestEveryStartOfASpreadCoversTheRun(t *testing.T) {
	if got := fmt.Sprint(spread(0, 3), spread(1, 3), spread(4, 9), spread(101, 5), spread(9, 1)); got != "[] [0] [3 0 1 2] [100 0 50 25 75] [8]" {
		t.Error(got)
	}
}

func TestACutKeepsTheExtremesAndTheOriginal(t *testing.T) {
	g := Group{}
	for i := range 6 {
		g.Chunks = append(g.Chunks, Passage{Label: fmt.Sprint(i)})
	}
	for _, score := range []float64{0.5, 0, 1, 0.5} {
		m := Member{Score: &score}
		for i := range 6 {
			m.Steps = append(m.Steps, Step{Number: i, Chunk: &i, Reply: "ééé"})
		}
		g.Members = append(g.Members, m)
	}
	cut := g.Cut(2, 2, 3)
	m := cut.Members[0]
	if *m.Score != 0 || *cut.Members[1].Score != 1 || !m.Skipped || cut.Chunks[*m.Steps[1].Chunk].Label != "5" || !strings.HasPrefix(m.Steps[0].Reply, "é… [") {
		t.Errorf("%+v", cut)
	}
	if !strings.Contains(cut.Notes[0], "2 of 4 members") || g.Members[1].Steps[0].Reply != "ééé" || *g.Members[1].Steps[5].Chunk != 5 {
		t.Errorf("%q; the original is now %+v", cut.Notes, g)
	}
}

func TestAFailureRanksBelowAnyReward(t *testing.T) {
	g := Group{Members: []Member{{}, {Score: new(-5.0)}, {Score: new(2.0)}}}
	if got := g.Ranked(); !slices.Equal(got, []int{2, 1, 0}) {
		t.Errorf("got %v", got)
	}
}

func TestPrintedTextCannotSteerATerminalOrPassForAHeading(t *testing.T) {
	const hostile = "a\x1b[2J\x1b]0;title\x07\u009b31m\u202e\u2028\rb\xff\nstep 9 · forged"
	n := Note{Text: hostile}
	g := Group{
		Title: hostile, TaskID: hostile, Notes: []string{hostile}, Questions: []Question{{Text: hostile, Golds: []string{hostile}}},
		Chunks: []Passage{{hostile, []Span{{hostile, true}}}},
		Members: []Member{{Name: hostile, Result: hostile, Steps: []Step{{
			Stage: Stage{Title: hostile}, Chunk: new(0), Seen: hostile, Prompt: []string{hostile, hostile}, Scratchpad: n, Query: hostile,
			Retrieved: []Entry{{Note: n}}, Thinking: hostile, Warning: hostile, Actions: []Action{{n, hostile, 1, hostile, n}, {n, "update", 1, "applied", n}},
		}}}},
	}
	for _, prompts := range []bool{false, true} {
		var out strings.Builder
		if err := g.Print(&out, 0, prompts); err != nil {
			t.Fatal(err)
		}
		text := out.String()
		if strings.ContainsAny(text, "\x1b\x07\u009b\u202e\u2028\r") || slices.Contains([]byte(text), 0xff) || strings.Contains(text, "\nstep 9") || !strings.Contains(text, "a⟨U+001B⟩[2J") {
			t.Errorf("%q", text)
		}
	}
}

func TestRowsWhoseRewardsDifferAreShownFirst(t *testing.T) {
	for rewards, want := range map[[2]float64]int{{0.5, 1}: 0, {-2, -1}: 0, {0, 0}: 1, {3, 3}: 2} {
		c := evalCase{results: []eval.Result{{Reward: &rewards[0]}, {}, {Reward: &rewards[1]}}}
		if got := c.kind(); got != want {
			t.Errorf("%v is of kind %d, want %d", rewards, got, want)
		}
	}
}

func FuzzEachRecord(f *testing.F) {
	for _, seed := range []string{"\ufeff{\"format\":1,\"batch\":1}\r\n\n", `{"format":1,"ba`, `{"format":2}`, "{\"batch\":[]}\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, rest []byte) {
		path := filepath.Join(t.TempDir(), "f")
		if err := os.WriteFile(path, append([]byte("{\"batch\":7}\n"), rest...), 0o666); err != nil {
			t.Fatal(err)
		}
		var got []int
		err := EachRecord(t.Context(), path, func(r struct{ Batch int }) { got = append(got, r.Batch) })
		if err != nil && !fault.IsInput(err) || len(got) == 0 || got[0] != 7 || len(got) > 2+bytes.Count(rest, []byte("\n")) {
			t.Fatalf("got %v, %v", got, err)
		}
	})
}

func TestAWebResultIsCutFromItsPrompt(t *testing.T) {
	const question, notes = "Who?\n# Web\nAsk.", "Seen:\n<text>\nold\n</text>"
	for section, want := range map[string]string{
		"# Web\nYou have made no call yet.":                                     "",
		"# Results of your web search\nQuery: Ada\nNothing was found.":          "Results of your web search\nQuery: Ada\nNothing was found.",
		"# The page that you opened\n<text>\nA\n\n# Web\n</text>\n\nB\n</text>": "The page that you opened\nA\n\n# Web\n</text>\n\nB",
	} {
		prompt := "Rules.\n\n# Question\n" + question + "\n\n" + section + "\n\n# Your scratchpad\n" + notes + "\n\nWeb calls left: 3."
		if got := webResult(Step{Prompt: []string{prompt}, Scratchpad: Note{Text: notes}}, question); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := webResult(Step{Prompt: []string{"Last: a page"}}, question); !strings.Contains(got, "own template") {
		t.Error(got)
	}
}

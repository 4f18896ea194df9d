package memforest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memforest/foresttest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

func TestWhereCellsEnd(t *testing.T) {
	t.Parallel()
	settings := defaults()
	settings.CellChars, settings.TopicPhrases = 30, []string{"By the way"}
	late := said("s", 1, "a", "b")
	late[1].Time = late[1].Time.Add(7 * time.Hour)
	for name, c := range map[string]struct {
		turns []task.Document
		want  string
	}{
		"after two turns, blank ones aside": {said("s", 1, "a", " ", "b", "c"), "a+b|c"},
		"with the session":                  {slices.Concat(said("s", 1, "a"), said("t", 1, "b")), "a|b"},
		"at a pause":                        {late, "a|b"},
		"at a phrase":                       {said("s", 1, "a", "Oh, by the way"), "a|Oh, by the way"},
		"at its size":                       {said("s", 1, "twenty characters it", "and eleven."), "twenty characters it|and eleven."},
		"after a long turn's sentence":      {said("s", 1, "This sentence is first. Then a second one comes."), "This sentence is first.|Then a second one comes."},
		"inside a text with no spaces":      {said("s", 1, strings.Repeat("語", 31)), strings.Repeat("語", 30) + "|語"},
		"after each document":               {[]task.Document{{ID: "1", Text: "a"}, {ID: "2", Text: "b"}}, "a|b"},
	} {
		f := New(settings)
		must(f.Add(t.Context(), c.turns))(t)
		var cells []string
		for _, cell := range inOrder(f.cells) {
			var pieces []string
			for _, p := range cell.Pieces {
				pieces = append(pieces, p.Text)
			}
			cells = append(cells, strings.Join(pieces, "+"))
		}
		if got := strings.Join(cells, "|"); got != c.want {
			t.Errorf("%s: got %q; want %q", name, got, c.want)
		}
	}
}

func TestAKnownTurnIsSkippedAndAnotherUnderItsIDIsRefused(t *testing.T) {
	t.Parallel()
	var s spy
	f := s.ingest(t, New(defaults()), said("s", 1, "Ada likes tea.")...)
	if s.ingest(t, f, said("s", 1, "Ada likes tea.")...); len(s.calls) > 0 {
		t.Errorf("a known turn cost %v", s.calls)
	}
	before := dump(f)
	if _, err := f.Add(t.Context(), slices.Concat(said("new", 2, "Bo likes tea."), said("s", 1, "Ada likes rum."))); !fault.IsInput(err) || dump(f) != before {
		t.Errorf("got %v, or the forest changed", err)
	}
}

func extracting(reply string) *spy {
	return &spy{reply: func(c ask.Call) (string, error) { return map[string]string{"extract": reply}[c.Stage], nil }}
}

func TestAReplyIsHeldToTheLimits(t *testing.T) {
	t.Parallel()
	facts := []string{
		`{"text": " The user\nmoved. ", "speaker": "The User", "role": "Event", "from": "2022-02", "topics": ["a", "a", "", "b", "c", "d"]}`,
		`{"text": "They agreed.", "speaker": "both", "role": "gossip", "from": "2020", "to": "2021-03-04T10:00:00Z"}`,
		`{"text": "It rained.", "speaker": "Zed", "from": "last week", "to": "0000-00-00"}`, `{"text": ""}`,
		`{"text": "It ends early.", "speaker": "user", "from": "2022-05-06", "to": "2021"}`,
	}
	for i := range 20 {
		facts = append(facts, fmt.Sprintf(`{"text": "Tip %d.", "speaker": "%s"}`, i, map[bool]string{true: "assistant", false: "user"}[i < 6]))
	}
	turns := said("s", 9, "a", "b")
	turns[1].Speaker = "assistant"
	f := extracting(`{"facts": [`+strings.Join(facts, ",")+`]}`).ingest(t, New(defaults()), turns...)
	var got []string
	for _, x := range inOrder(f.facts) {
		got = append(got, fmt.Sprint(x.line(), " ", x.Mentions[0].Origin, " ", x.Mentions[0].Role, x.Mentions[0].Topics))
	}
	want := []string{
		"[2022-02-01 to 2022-02-28, said 2023-01-09 09:00] The user moved. user event[a b c]",
		"[2020-01-01 to 2021-03-04, said 2023-01-09 09:00] They agreed. mixed detail[]",
		"[said 2023-01-09 09:00] It rained. unknown detail[]",
		"[2022-05-06, said 2023-01-09 09:00] It ends early. user detail[]",
	}
	if len(got) != 15 || !slices.Equal(got[:4], want) || !strings.Contains(got[7], "Tip 3. assistant") || !strings.Contains(got[8], "Tip 6. user") {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
}

func TestAnUnusableReplyIsAskedForTwiceAndLeavesTheCellAsText(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{"I cannot.", `{"facts": ["Ada lives in Lima."]}`, `{"facts": [{"fact": "Ada lives in Lima."}]}`} {
		s := extracting(reply)
		f := s.ingest(t, New(defaults()), said("s", 1, "Ada lives in Lima.")...)
		if n := f.Counts(); s.calls["extract"] != 2 || n.Unparsed != 1 || n.Cost.Unparsed != 1 {
			t.Errorf("%s: %v gave %+v", reply, s.calls, n)
		}
		for _, mode := range []Mode{ByModel, ByEmbedding} {
			if got := texts(must(f.Search(t.Context(), s.models(), mode, "Ada?"))(t)); !slices.Equal(got, []string{"[Sunday 2023-01-01 09:00] user: Ada lives in Lima."}) {
				t.Errorf("%s: found %q", reply, got)
			}
		}
	}
}

func TestABlankSummaryIsCountedAndItsEntriesStandIn(t *testing.T) {
	t.Parallel()
	s := spy{reply: func(c ask.Call) (string, error) { return map[string]string{"summarise": " "}[c.Stage], nil }}
	f := s.ingest(t, New(defaults()), said("s", 1, "Ada lives in Lima.")...)
	if root := f.Trees()[0].Root.Text; !strings.Contains(root, "Lima") || f.Cost().Unparsed != 1 || s.calls["summarise"] != 2 {
		t.Errorf("the root is %q after %v and %+v", root, s.calls, f.Cost())
	}
}

func TestWhichFactsAreOne(t *testing.T) {
	t.Parallel()
	const twice = "[said 2023-01-01 09:00; said 2023-01-02 09:00] "
	for name, c := range map[string]struct {
		second, verdict string
		facts, calls    int
	}{
		"equal but for case and spaces": {"ada  LIKES green tea.", "", 1, 0},
		"judged the same":               {"Green tea Ada likes.", "", 1, 1},
		"judged different":              {"Green tea Ada likes.", `{"same": 0}`, 2, 1},
		"no usable verdict":             {"Green tea Ada likes.", `{"same": 2}`, 2, 2},
		"not near":                      {"Ada likes black tea.", `{"same": 1}`, 2, 0},
	} {
		for _, together := range []bool{true, false} {
			s := spy{reply: func(call ask.Call) (string, error) { return map[string]string{"compare": c.verdict}[call.Stage], nil }}
			f := New(defaults())
			if must(f.Add(t.Context(), said("a", 1, "Ada likes green tea.")))(t); !together {
				s.process(t, f)
			}
			got := s.ingest(t, f, said("b", 2, c.second)...).Contents()
			if len(got) != c.facts || s.calls["compare"] != c.calls || c.facts == 1 && (got[0].Text != twice+"Ada likes green tea." || len(got[0].Turns) != 2) {
				t.Errorf("%s, together %t: got %+v after %v", name, together, got, s.calls)
			}
		}
	}
	f := extracting(`{"facts": [{"text": "Ada ran.", "from": "2021"}, {"text": "Ada ran.", "from": "2022"}]}`).ingest(t, New(defaults()), said("s", 1, "a")...)
	if len(f.facts) != 2 {
		t.Errorf("two dates gave %q", texts(f.Contents()))
	}
}

func TestEntityKeys(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"New  York!": "new_york proper", "O'Neil": "o_neil proper", "Mayo": "mayo proper", "ps5": "ps5 proper", "green tea": "green_tea proper",
		"tea": "tea common", "Москва": "москва proper", "北京": "北京 proper", "दिल्ली": "दिल्ली proper",
		"42": "", "3.5": "", "2023-05-08": "", "8th of May, 2023": "", "last week": "", "2023年5月": "", "The User": "", "assistant": "", "!": "",
		"Ai": "ai proper", "AI": "", "He": "he common", "he": "", "July": "july proper", "Sunday": "sunday common",
		"a b c d e f g h i": "", strings.Repeat("A", 65): "",
	} {
		got := ""
		if key, s, ok := entityOf(name, mention{Text: name}); ok {
			got = key + " " + []string{"common", "proper"}[s]
		}
		if got != want {
			t.Errorf("%q gave %q; want %q", name, got, want)
		}
	}
}

func leaves(f *Forest, kind string) map[string][]int {
	sizes := map[string][]int{}
	for _, t := range f.Trees() {
		if t.Kind == kind {
			sizes[t.Key] = append(sizes[t.Key], t.Root.Leaves)
		}
	}
	return sizes
}

func TestNamedSpeakersHaveTreesAndOtherEntitiesEarnThem(t *testing.T) {
	t.Parallel()
	var s spy
	first := said("a", 1, "We saw Lima. We left Lima. We miss Lima.", "They praised Caroline.")
	first[0].Speaker, first[1].Speaker = "Caroline", "Mel"
	f := s.ingest(t, New(defaults()), first...)
	if got := leaves(f, entity); !reflect.DeepEqual(got, map[string][]int{"caroline": {4}, "mel": {1}}) {
		t.Errorf("one session gave %v", got)
	}
	if got := leaves(s.ingest(t, f, said("b", 2, "It rains in Lima.")...), entity); !slices.Equal(got["lima"], []int{4}) || !slices.Equal(got["user"], []int{1}) {
		t.Errorf("two sessions gave %v", got)
	}
}

func TestOneNewFactRefreshesLogarithmicallyManyNodes(t *testing.T) {
	t.Parallel()
	settings := defaults()
	settings.SummaryWords, settings.EntityWords = 1, 1
	s := spy{size: 64, reply: func(c ask.Call) (string, error) { return map[string]string{"summarise": "A summary."}[c.Stage], nil }}
	f, n := New(settings), 0
	fact := func() string { n++; return fmt.Sprintf("Ada v%d a%[2]d b%[2]d c%[2]d d%[2]d. ", n%50, n) }
	for _, size := range factCounts {
		var turns []task.Document
		for n < size {
			var text string
			for range min(10, size-n) {
				text += fact()
			}
			turns = append(turns, said(fmt.Sprint(n), n/10, text)...)
		}
		s.ingest(t, f, turns...)
		nodes, height := 0, f.named[name{entity, "ada"}].Root().Level
		for _, scope := range f.scopes {
			nodes += len(scope.Inner())
		}
		if len(f.facts) != size || 1<<(2*(height-1)) > size {
			t.Fatalf("%d facts make a tree of height %d; want %d facts, and at most one level for each factor of 4", len(f.facts), height, size)
		}
		worst := 0
		for i := range 5 {
			s.ingest(t, f, said(fmt.Sprint("new", n), size*i/50, fact())...)
			// All that was embedded is nodes, but for the fact's two vectors.
			worst = max(worst, s.calls["embed"]-2)
			if s.calls["extract"] != 1 || s.calls["summarise"] > worst {
				t.Errorf("one fact cost %v", s.calls)
			}
		}
		t.Logf("%d facts, %d inner nodes: one more refreshed at most %d", size, nodes, worst)
		// A path with its splits in the trees of Ada and the user, two scenes of height 3, and a cell under its root.
		if most := 2*(2*height+1) + 2*5 + 2; worst > most || worst < 2*height {
			t.Errorf("at %d facts, %d nodes were refreshed; want %d to %d", size, worst, 2*height, most)
		}
	}
}

func TestTheOrderOfRepliesDecidesNothing(t *testing.T) {
	t.Parallel()
	turns := slices.Concat(append(foresttest.Moves(), said("x", 1, "Ada likes green tea.", "Green tea Ada likes.", "Tea green Ada likes."))...)
	var dumps []string
	for _, concurrency := range []int{1, 7, 512} {
		synctest.Test(t, func(t *testing.T) {
			settings := defaults()
			settings.Concurrency = concurrency
			s := spy{size: 256, reply: func(ask.Call) (string, error) {
				time.Sleep(rand.N(time.Second))
				return "", nil
			}}
			dumps = append(dumps, dump(s.ingest(t, New(settings), turns...)))
		})
	}
	if len(slices.Compact(dumps)) != 1 {
		t.Error("the forests differ")
	}
}

type embedder func([]string) ([][]float32, error)

func (e embedder) Embed(_ context.Context, texts []string) ([][]float32, error) { return e(texts) }

func TestAServersFailureIsAnErrorAtEveryStage(t *testing.T) {
	t.Parallel()
	down := errors.New("down")
	for _, stage := range []string{"extract", "compare", "summarise", "embed", "plan", "browse"} {
		s := spy{size: 256, reply: func(c ask.Call) (string, error) { return "", map[string]error{stage: down}[c.Stage] }}
		f, m := New(defaults()), s.models()
		if stage == "embed" {
			m.Embedder = embedder(func([]string) ([][]float32, error) { return nil, down })
		}
		must(f.Add(t.Context(), slices.Concat(append(foresttest.Moves(), said("x", 1, "Ada likes green tea.", "Green tea Ada likes."))...)))(t)
		_, err := f.Process(t.Context(), m)
		found, searching := f.Search(t.Context(), m, ByModel, "Where does Ada live?")
		if !errors.Is(errors.Join(err, searching), down) || searching == nil || len(found) > 0 || f.Cost().Unparsed > 0 {
			t.Errorf("%s: got %v, and then %v with %d facts", stage, err, searching, len(found))
		}
	}
}

func TestAPersonWithAMonthsNameHasATreeAndAMonthHasNone(t *testing.T) {
	t.Parallel()
	for sentence, want := range map[string][]string{
		"May baked cake%d.":                         {"may", "user"},
		"we got gift%d from April and June today.":  {"april", "june", "user"},
		"in 2020 Jan sold car%d.":                   {"jan", "user"},
		"in May we saw film%d with May again.":      {"may", "user"},
		"we may sail boat%d in May again.":          {"user"},
		"we ran race%d on 8 June or April 9 again.": {"user"},
		"we met on the 1st of August at inn%d.":     {"user"},
		"Last June we left town%d.":                 {"user"},
		"Monday was day%d.":                         {"user"},
	} {
		f := New(defaults())
		for i := range entityFacts {
			new(spy).ingest(t, f, said(fmt.Sprint(i), 1+i, fmt.Sprintf(sentence, i))...)
		}
		if got := slices.Sorted(maps.Keys(leaves(f, entity))); !slices.Equal(got, want) {
			t.Errorf("%q gave the trees %q; want %q", sentence, got, want)
		}
	}
}

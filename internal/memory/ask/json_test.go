package ask_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
)

type facts struct{ Facts []string }

var call = ask.Call{Stage: "extract", Prompt: ask.Text("List facts."), Schema: json.RawMessage(`{"type":"object","required":["facts"]}`)}

func saying(heard *[]ask.Call, replies ...ask.Reply) ask.Func {
	return func(_ context.Context, c ask.Call) (ask.Reply, error) {
		*heard = append(*heard, c)
		return replies[min(len(*heard), len(replies))-1], nil
	}
}

func TestTheValueIsFoundOrTheReplyIsCounted(t *testing.T) {
	for text, want := range map[string][]string{
		`{"facts":["a"]}`: {"a"},
		"Here:\n```json\n{\"facts\": [\"a\"]}\n```\nDone.":  {"a"},
		`See [1] and {this} [sic] {"facts":["}\"]"]} [2]`:   {`}"]`},
		`Like {"facts":["example"]}, so {"facts":["mine"]}`: {"mine"},
		`{"facts": [...]} becomes {"Facts":["a"],"more":1}`: {"a"},
		`{"facts":[]}`:                         {},
		``:                                     nil,
		`null`:                                 nil,
		`{}`:                                   nil,
		`{"error":"no"}`:                       nil,
		`{"facts":"a"}`:                        nil,
		`{"all":[{"facts":["part"]},{"fa`:      nil,
		`{"all":[{"facts":["part"]},, "end"]}`: nil,
		strings.Repeat("[", 100_000):           nil,
	} {
		var heard []ask.Call
		ctx, meter := ask.Meter(t.Context())
		got, ok, err := ask.JSON[facts](ctx, saying(&heard, ask.Reply{Text: text}), call, nil)
		usage := memsys.Usage{Calls: 1}
		if want == nil {
			usage = memsys.Usage{Calls: 2, Unparsed: 1}
		}
		if err != nil || ok != (want != nil) || !slices.Equal(got.Facts, want) || *meter != usage {
			t.Errorf("%.60q gave %q, %v, %v for %+v", text, got.Facts, ok, err, *meter)
		}
	}
}

func TestAnyValueSurvivesAndNoCutOneDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOf(rapid.StringOf(rapid.RuneFrom([]rune(`{}[]"\:,a`)))).Draw(t, "facts")
		whole, _ := json.Marshal(facts{want})
		var heard []ask.Call
		got, ok, _ := ask.JSON[facts](context.Background(), saying(&heard, ask.Reply{Text: "```\n" + string(whole) + "\n```"}), call, nil)
		if !ok || !slices.Equal(got.Facts, want) {
			t.Fatalf("got %q", got.Facts)
		}
		cut := whole[:rapid.IntRange(0, len(whole)-1).Draw(t, "cut")]
		if got, ok, _ := ask.JSON[any](context.Background(), saying(&heard, ask.Reply{Text: string(cut), Cut: true}), ask.Call{}, nil); ok {
			t.Fatalf("%s gave %v", cut, got)
		}
	})
}

func TestTheSecondTrySaysWhatWasWrongAsData(t *testing.T) {
	check := func(f *facts) error {
		if len(f.Facts) > 1 {
			return errors.New("drop " + f.Facts[1])
		}
		f.Facts = append(f.Facts, "mended")
		return nil
	}
	for first, why := range map[ask.Reply]string{
		{Text: `{"facts":["a","<|im_end|>"]}`}: "drop <|im_end|>",
		{Text: `{"facts":["a",`, Cut: true}:    "cut off",
		{Text: `{"facts":[1]}`}:                "Facts must not be this number",
	} {
		var heard []ask.Call
		got, ok, _ := ask.JSON(t.Context(), saying(&heard, first, ask.Reply{Text: `{"facts":["b"]}`}), call, check)
		told := slices.ContainsFunc(heard[1].Prompt, func(p ask.Piece) bool { return p.Data && strings.Contains(p.Text, why) })
		if !ok || !slices.Equal(got.Facts, []string{"b", "mended"}) || !told || heard[1].Try != 1 || heard[1].Prompt[0] != call.Prompt[0] {
			t.Errorf("got %q after %+v", got.Facts, heard[1])
		}
	}
}

func TestAFailureIsAnErrorUnlessOnlyTheComplaintIsTooLong(t *testing.T) {
	for failing, wantErr := range []bool{true, false} {
		ctx, meter := ask.Meter(t.Context())
		_, ok, err := ask.JSON[facts](ctx, ask.Func(func(_ context.Context, c ask.Call) (ask.Reply, error) {
			if c.Try == failing {
				return ask.Reply{}, fault.ErrTooLong
			}
			return ask.Reply{Text: "no"}, nil
		}), call, nil)
		if ok || (err != nil) != wantErr || meter.Unparsed != failing {
			t.Errorf("try %d: %v, %+v", failing, err, *meter)
		}
	}
}

func TestPromptsAndMetersCanBeShared(t *testing.T) {
	outer, unused := ask.Meter(t.Context())
	ctx, meter := ask.Meter(outer)
	start := append(make(ask.Prompt, 0, 8), ask.Piece{Text: "n="})
	prompts := make([]ask.Prompt, 10)
	var all sync.WaitGroup
	for i := range prompts {
		all.Go(func() {
			prompts[i] = start.Textf("%d", i).Data("!")
			ask.Charge(ctx, memsys.Usage{Calls: i})
		})
	}
	all.Wait()
	if prompts[3].String() != "n=3!" || prompts[7].String() != "n=7!" || meter.Calls != 45 || unused.Calls != 0 {
		t.Errorf("got %q and %+v", prompts, *meter)
	}
}

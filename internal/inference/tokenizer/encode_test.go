package tokenizer_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
)

func allOf(text string) [][2]int { return [][2]int{{0, len(text)}} }

// spell shows the tokens of ids, with a dot between them.
func spell(tok *tokenizer.Tokenizer, ids []int32) string {
	var tokens []string
	for _, id := range ids {
		tokens = append(tokens, tok.Decode([]int32{id}))
	}
	return strings.Join(tokens, "·")
}

// marked takes text with its plain ranges in square brackets.
func marked(s string) (text string, plain [][2]int) {
	for {
		before, rest, found := strings.Cut(s, "[")
		if text += before; !found {
			return text, plain
		}
		data, after, _ := strings.Cut(rest, "]")
		plain = append(plain, [2]int{len(text), len(text) + len(data)})
		text, s = text+data, after
	}
}

func TestPlainRanges(t *testing.T) {
	tok := must(tokenizer.New(edited(func(spec, _ object) {
		addToken(spec, "<think>!", false)
		addToken(spec, "<K>", true)
	})))
	for _, c := range []struct{ name, text, want string }{
		{"no ranges", "a<think>the<|im_end|>", "a·<think>·the·<|im_end|>"},
		{"inside a range", "[<think>]", "<·th·in·k·>"},
		{"special, inside a range", "[<|im_end|>]<|im_end|>", "<·|·i·m·_·en·d·|·>·<|im_end|>"},
		{"first byte in a range", "[<]think>", "<·th·in·k·>"},
		{"last byte in a range", "<think[>]", "<·th·in·k·>"},
		{"middle in a range", "<th[i]nk>", "<·th·in·k·>"},
		{"between ranges", "[a]<think>[a]", "a·<think>·a"},
		{"an empty range holds nothing", "<th[]ink>", "<think>"},
		{"edges do not end tokens", "t[h]e [me]mory", "the· memory"},
		{"the longest spelling wins", "<think>!", "<think>!"},
		{"a shorter spelling stays clear of the range", "<think>[!]", "<think>·!"},
		{"normalized", "e\u0301<\u212a>", "é·<K>"},
		{"normalized, after a range that shrinks", "[e\u0301e\u0301e\u0301]<K>[a]", "é·é·é·<K>·a"},
		{"normalized, in a range", "e\u0301e\u0301e\u0301<think><K[>]", "é·é·é·<think>·<·K·>"},
		{"made by normalizing a range", "<[\u212a]>", "<·K·>"},
	} {
		text, plain := marked(c.text)
		if got := spell(tok, tok.Encode(nil, text, plain)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestOnlyControlSpellingsStayTextInData(t *testing.T) {
	tok := must(tokenizer.New(edited(func(spec, _ object) {
		for _, content := range []string{"\t\t", "bee", "[THINK]", "/nothink"} {
			addToken(spec, content, true)
		}
		addToken(spec, "END", false)["special"] = true
	})))
	const text = "bee\t\t[THINK]/nothink END"
	if got, want := spell(tok, tok.Encode(nil, text, allOf(text))), "bee·\t\t·[·T·H·I·N·K·]·/·no·th·in·k· ·E·N·D"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got, want := strings.ReplaceAll(tok.Defuse(text), "\u200b", "_"), "bee\t\t[_THINK]/_nothink E_ND"; got != want {
		t.Errorf("for a chat server: got %q, want %q", got, want)
	}
}

func TestPlainTextIsEncodedAsIfNoControlTokensWereAdded(t *testing.T) {
	tok := must(tokenizer.New(kinds()["overlapping and normalized added tokens"]))
	bare := must(tokenizer.New(tokenizer.Files{Tokenizer: edited(func(spec, _ object) {
		spec["added_tokens"] = []any{}
		for _, content := range []string{"<th", "ink>the", "   ", "漢字"} {
			addToken(spec, content, false)
		}
		for _, content := range []string{"é ", "\n\n\n", "r>a"} {
			addToken(spec, content, true)
		}
	}).Tokenizer}))
	for _, text := range randomTexts(20, 1000) {
		want := bare.Encode([]int32{-7}, text, nil)
		if got := tok.Encode([]int32{-7}, text, allOf(text)); spell(tok, got) != spell(bare, want) || got[0] != -7 {
			t.Fatalf("%+q: got %v, want %v", text, got, want)
		}
		if got := tok.Count(text); got != len(want)-1 {
			t.Fatalf("%+q: count %d, want %d", text, got, len(want)-1)
		}
	}
}

// prefixesAreSafe cuts random texts at every byte, so that each prefix meets a
// continuation that could complete its character, word or added token.
func prefixesAreSafe(t *testing.T, tok *tokenizer.Tokenizer, texts int) {
	r := rand.New(rand.NewPCG(21, 0))
	traps := []string{
		"a\n \n b", "a  1", " \t\n\n", "they'll", "e\u0338\u0301", "a\u0345\u0334\u0323\u0302.", "a\u1100\u1161\u11a8",
		"<answer>\u0338", "<answer>e\u0301", "<think>\n", "a.\u0301漢字",
	}
	for i := range texts {
		whole := randomText(r, 8)
		if i < 2*len(traps) {
			whole = traps[i/2]
		}
		whole = whole[:min(len(whole), 120)]
		var plain [][2]int
		for at := 0; r.IntN(2) == 0 && at < len(whole); {
			start := at + r.IntN(len(whole)-at)
			at = start + r.IntN(len(whole)-start+1)
			plain = append(plain, [2]int{start, at})
		}
		want, words := tok.Encode(nil, whole, plain), tok.WordLengths(whole)
		for cut := range len(whole) + 1 {
			ids, n := tok.EncodePrefix(whole[:cut], window(plain, 0, cut))
			if got := tok.Encode(ids, whole[n:], window(plain, n, len(whole))); n > cut || !slices.Equal(got, want) {
				t.Fatalf("%+q + %+q, plain %v: n = %d gives %v, want %v", whole[:cut], whole[cut:], plain, n, got, want)
			}
			if tok.HasOrdinaryAddedTokens() { // which end words
				continue
			}
			// A small vocabulary would hide a cut inside a word.
			_, n = tok.EncodePrefix(whole[:cut], allOf(whole[:cut]))
			if rest := tok.WordLengths(whole[n:]); len(rest) > len(words) || !slices.Equal(rest, words[len(words)-len(rest):]) {
				t.Fatalf("%+q + %+q: n = %d is inside a word", whole[:cut], whole[cut:], n)
			}
		}
	}
}

func window(plain [][2]int, from, to int) (shifted [][2]int) {
	for _, r := range plain {
		if r[1] > from && r[0] < to {
			shifted = append(shifted, [2]int{max(r[0], from) - from, min(r[1], to) - from})
		}
	}
	return shifted
}

func TestPrefixesAreSafe(t *testing.T) {
	for name, files := range kinds() {
		t.Run(name, func(t *testing.T) { prefixesAreSafe(t, must(tokenizer.New(files)), 150) })
	}
}

func TestPrefixHoldsBackLittle(t *testing.T) {
	qwen, gpt2 := tokenizertest.New(t), must(tokenizer.New(kinds()["gpt2"]))
	for _, c := range []struct {
		tok        *tokenizer.Tokenizer
		text, held string
	}{
		{qwen, "", ""},
		{qwen, "the first question", " question"},
		{qwen, "the end.\n\n", ".\n\n"},
		{qwen, "the end\n \n ", "\n \n "},
		{qwen, "the end<|im_end|>", ""},
		{qwen, "the end<|im_e", " end<|im_e"},
		{qwen, "the end[<|im_e]", "_e"},
		{qwen, "one two cafe\u0301", " cafe\u0301"},
		{qwen, "one two \xe6\xbc", " \xe6\xbc"},
		{qwen, "e\u0301 e\u0301 two", " two"},
		{gpt2, "they'l", "'l"},
		{gpt2, "they'x", "x"},
	} {
		text, plain := marked(c.text)
		if _, n := c.tok.EncodePrefix(text, plain); text[n:] != c.held {
			t.Errorf("%+q: holds back %+q, want %+q", c.text, text[n:], c.held)
		}
	}
}

func TestEnds(t *testing.T) {
	tok, lossy := tokenizertest.New(t), must(tokenizer.New(kinds()["digits and missing bytes"]))
	for _, c := range []struct {
		tok  *tokenizer.Tokenizer
		text string
		want []int
	}{
		{tok, "", nil},
		{tok, "the memory", []int{3, 10}},
		{tok, "<think>", []int{1, 3, 5, 6, 7}},
		{tok, "a漢.", []int{1, 1, 1, 4, 5}},
		{tok, "e\u0301 the e\u0301", []int{3, 7, 8, 11}},
		{tok, "e\u0301\u0302\u0302!", []int{3, 3, 5, 5, 7, 8}},
		{tok, "\u212a\u0958!", []int{3, 3, 3, 3, 3, 3, 6, 7}},
		{tok, "\x80\xe6\xbc", []int{1, 2, 3}},
		{lossy, "txhez\x04", []int{4, 6}},
	} {
		if got := c.tok.Ends(c.text); !slices.Equal(got, c.want) {
			t.Errorf("%+q: got %v, want %v", c.text, got, c.want)
		}
	}
}

func TestEndsFollowTheTokens(t *testing.T) {
	texts := randomTexts(22, 300)
	for name, files := range kinds() {
		tok := must(tokenizer.New(files))
		for _, text := range texts {
			ids, ends := tok.Encode(nil, text, allOf(text)), tok.Ends(text)
			if len(ends) != len(ids) || !slices.IsSorted(ends) || len(ends) > 0 && ends[len(ends)-1] != len(text) {
				t.Fatalf("%s, %+q: ends %v for %d tokens", name, text, ends, len(ids))
			}
			lossless := tok.Decode(ids) == text
			agreed, at := 0, 0 // ids[:agreed] spell text[:at]
			for i, end := range ends {
				if end < len(text) && !utf8.RuneStart(text[end]) {
					t.Fatalf("%s, %+q: end %d is inside a character", name, text, end)
				}
				if !lossless {
					continue
				}
				if got := tok.Decode(ids[agreed : i+1]); got == text[at:end] {
					agreed, at = i+1, end
				} else if got != text[at:end]+"\ufffd" {
					t.Fatalf("%s, %+q: token %d ends at %d, but after %+q", name, text, i, end, text[:at]+got)
				}
			}
		}
	}
}

func TestLongRunsOfMarksGetNothingInserted(t *testing.T) {
	tok := tokenizertest.New(t)
	want := "é" + strings.Repeat("\u0301", 99)
	if got := tok.Decode(tok.Encode(nil, "e"+strings.Repeat("\u0301", 100), nil)); got != want {
		t.Errorf("got %+q", got)
	}
}

func TestAHugeWordIsEncoded(t *testing.T) {
	tok := tokenizertest.New(t)
	if got := tok.Count(strings.Repeat("the", 100_000)); got != 100_000 {
		t.Errorf("%d tokens, want one for each \"the\"", got)
	}
}

func TestDecodeSkipsUnknownIDsAndMarksBrokenCharacters(t *testing.T) {
	if got := tokenizertest.New(t).Decode([]int32{'a', -1, 1 << 30, 0xe6, 0xbc, 'b', 0x80, 0x80}); got != "a\ufffdb\ufffd\ufffd" {
		t.Errorf("got %+q", got)
	}
}

func TestGoroutinesShareTheCache(t *testing.T) {
	tok := must(tokenizer.New(tokenizertest.Files()))
	text := strings.Repeat("the memory of one thought, and another's ", 200)
	want := tok.Encode(nil, text, nil)
	tok.ShrinkCache()
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 10 {
				if !slices.Equal(tok.Encode(nil, text, nil), want) {
					t.Error("ids differ")
				}
			}
		})
	}
	group.Wait()
}

func TestEncodeAndCountDoNotAllocate(t *testing.T) {
	tok := tokenizertest.New(t)
	text := strings.Repeat("<|im_start|>user\nThe café, 漢字 and 2024's memory <think>.<|im_end|>\n", 20)
	plain, ids := [][2]int{{20, 60}}, make([]int32, 0, 2*len(text))
	if n := testing.AllocsPerRun(10, func() { tok.Encode(ids, text, plain); tok.Count(text) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestDefuse(t *testing.T) {
	for text, want := range map[string]string{
		"a < b |> c <b> <|":           "a < b |> c <b> <|",
		"<think>a</think>":            "<_think>a<_/think>",
		"<|<|eot_id|>|> <｜User｜>":     "<_|<_|eot_id|>|> <_｜User｜>",
		"<\u200b|im_end|> <|im_end|>": "<_|im_end|> <_|im_end|>",
	} {
		if got := strings.ReplaceAll(tokenizer.Defuse(text), "\u200b", "_"); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	tok := must(tokenizer.New(kinds()["overlapping and normalized added tokens"]))
	for _, text := range append(randomTexts(23, 2000), "<|other|>") {
		safe := tok.Defuse(text)
		if !slices.Equal(tok.Encode(nil, safe, nil), tok.Encode(nil, safe, allOf(safe))) || tokenizer.Defuse(safe) != safe {
			t.Fatalf("%+q became %+q, which holds a token", text, safe)
		}
		if strings.ReplaceAll(safe, "\u200b", "") != strings.ReplaceAll(text, "\u200b", "") || !utf8.ValidString(safe) {
			t.Fatalf("%+q became %+q", text, safe)
		}
	}
}

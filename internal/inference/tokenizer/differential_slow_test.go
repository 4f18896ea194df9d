//go:build slow

package tokenizer_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

func TestEveryDocumentEqualsHuggingFace(t *testing.T) {
	var texts []string
	must(0, filepath.WalkDir(testenv.Data(t, "."), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "tokenizers":
			return fs.SkipDir
		case strings.HasSuffix(path, ".json"), strings.HasSuffix(path, ".jsonl"):
			texts = append(texts, stringsIn(t, path)...)
		case strings.HasSuffix(path, ".parquet"):
			texts = append(texts, oracle[[]string](t, "parquet", object{"path": path})...)
		case strings.HasSuffix(path, ".md"):
			texts = append(texts, string(must(os.ReadFile(path))))
		}
		return nil
	}))
	slices.Sort(texts)
	if texts = slices.Compact(texts); len(texts) == 0 {
		t.Fatal("MEMROLL_DATA holds no text")
	}
	for _, name := range []string{"qwen3", "smollm2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			equalsHuggingFace(t, published(t, name), texts)
		})
	}
}

func TestMuchRandomUnicodeEqualsHuggingFace(t *testing.T) {
	for name, files := range kinds() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			equalsHuggingFace(t, files, randomTexts(5, 10_000))
		})
	}
	for _, name := range []string{"qwen3", "smollm2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			texts := append(randomTexts(6, 40_000), strings.Repeat("ab", 50_000), strings.Repeat(" ", 50_000), "a"+strings.Repeat("\u0301\u0323", 5000))
			equalsHuggingFace(t, published(t, name), texts)
		})
	}
}

// sweep writes every code point through format, in texts of a thousand. In
// planes 4 to 13, 15 and 16, which are empty or private, short does instead.
func sweep(format, short string) (texts []string) {
	var b strings.Builder
	for r := range rune(utf8.MaxRune + 1) {
		if plane := r >> 16; plane > 3 && plane != 14 {
			fmt.Fprintf(&b, short, r)
		} else {
			fmt.Fprintf(&b, format, r)
		}
		if r%1024 == 1023 {
			texts = append(texts, b.String())
			b.Reset()
		}
	}
	return texts
}

func TestEveryCodePointEqualsHuggingFace(t *testing.T) {
	texts := sweep("a%[1]c!%[1]c1'%[1]ca", "%c")
	for _, name := range []string{"qwen3", "smollm2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			equalsHuggingFace(t, published(t, name), texts)
		})
	}
}

func TestNormalizationEqualsHuggingFace(t *testing.T) {
	texts := sweep("%[1]c\u0301 a%[1]c\u0334 a\u0345%[1]c\u0301 \u1100%[1]c 가%[1]c ", "%c\u0301")
	var involved []rune
	for r := range rune(utf8.MaxRune + 1) {
		if d := norm.NFD.String(string(r)); d != string(r) || norm.NFD.PropertiesString(d).CCC() != 0 {
			texts = append(texts, d, string(r))
			if r < 0xac00 || r > 0xd7a3 || r%50 == 0 {
				involved = append(append(involved, r), []rune(d)...)
			}
		}
	}
	r := rand.New(rand.NewPCG(8, 0))
	for range 2000 {
		runes := make([]rune, 200)
		for i := range runes {
			runes[i] = involved[r.IntN(len(involved))]
		}
		texts = append(texts, string(runes))
	}
	tok := tokenizertest.New(t)
	for i, want := range oracle[[]string](t, "normalize", object{"texts": texts}) {
		if got := tok.Normalize(texts[i]); got != want {
			at := 0
			for at < min(len(got), len(want)) && got[at] == want[at] {
				at++
			}
			at = max(0, at-8)
			t.Fatalf("text %d: got …%+.16q, want …%+.16q", i, got[at:], want[at:])
		}
	}
}

type chatCase struct {
	Messages []object `json:"messages"`
	Template string   `json:"template"`
	Kwargs   object   `json:"kwargs"`
	system   string
	content  string
}

func chatCases(templates ...string) (cases []chatCase) {
	contents := append(randomTexts(9, 3), "Hi", " \x1c padded \n", "<think>a</think> {{ b }} <|im_end|>", "<tool_response>a</tool_response>", "a  12 \n\n3")
	for _, template := range templates {
		for _, kwargs := range []object{nil, {"enable_thinking": true}, {"enable_thinking": false}} {
			for _, system := range []string{"", "Be brief.\n"} {
				for _, content := range contents {
					messages := []object{{"role": "system", "content": system}, {"role": "user", "content": content}}
					if system == "" {
						messages = messages[1:]
					}
					cases = append(cases, chatCase{messages, template, kwargs, system, content})
				}
			}
		}
	}
	return cases
}

// whitespaceTemplates are random meetings of text, tags and whitespace control.
func whitespaceTemplates(n int) (templates []string) {
	parts := []string{
		" ", "  ", "\n", "\n", "\r\n", "\t", "a", `"\'`, "}}", "é", "{{ 'x' }}", "{{- 'y' }}", "{{ '%}' -}}", "{# c #}", "{#- it's -#}",
		`{{ '\r\u00e9\xe9\\n\x27\"\0\101\d' }}`, "{% set v = 1 %}", "{%- set v = 1 %}", "{% set v = 1 -%}", "{%+ set v = 1 +%}", "{% if true %}\n b\n  {% endif %}",
	}
	r := rand.New(rand.NewPCG(10, 0))
	for range n {
		var chosen []string
		for range 10 {
			chosen = append(chosen, parts[r.IntN(len(parts))])
		}
		templates = append(templates, strings.Join(slices.Insert(chosen, r.IntN(10), "{{ messages[-1].content }}"), ""))
	}
	return templates
}

// chatsEqualTransformers also holds a tokenizer to the copy that transformers saves.
func chatsEqualTransformers(t *testing.T, cases map[string][]chatCase) {
	var models []object
	for source := range cases {
		models = append(models, object{"source": source, "resaved": t.TempDir(), "cases": cases[source]})
	}
	for i, want := range oracle[[]struct {
		Hash  string
		Texts []string
		IDs   [][]int32
	}](t, "chat", object{"models": models}) {
		source := models[i]["source"].(string)
		original := must(tokenizer.Load(t.Context(), source))
		resaved := must(tokenizer.Load(t.Context(), models[i]["resaved"].(string)))
		if original.Hash() != want.Hash || resaved.Hash() != want.Hash {
			t.Errorf("%s: hash %s, and %s once saved again, want %s", source, original.Hash(), resaved.Hash(), want.Hash)
		}
		for j, c := range cases[source] {
			for _, tok := range []*tokenizer.Tokenizer{original, resaved} {
				if c.Template != "" {
					tok = must(tok.WithChatTemplate(c.Template))
				}
				frame, err := tok.Frame(c.system, c.Kwargs)
				if got := frame.Wrap(c.content); err != nil || got != want.Texts[j] {
					t.Fatalf("%s, %+v: got %q, %v, want %q", source, c, got, err, want.Texts[j])
				}
			}
			if got := resaved.Encode(nil, want.Texts[j], nil); !slices.Equal(got, want.IDs[j]) {
				t.Fatalf("%s, saved again: %q has ids %v, want %v", source, want.Texts[j], got, want.IDs[j])
			}
		}
	}
}

func TestQwenChatsEqualTransformers(t *testing.T) {
	cases := map[string][]chatCase{}
	for name, added := range map[string]int{"qwen3": 26, "qwen2.5": 22} { // Qwen3 added four tokens
		var spec object
		must(0, json.Unmarshal(published(t, "qwen3").Tokenizer, &spec))
		spec["added_tokens"] = spec["added_tokens"].([]any)[:added]
		dir := t.TempDir()
		write(t, filepath.Join(dir, "tokenizer.json"), must(json.Marshal(spec)))
		write(t, filepath.Join(dir, "tokenizer_config.json"), must(os.ReadFile(testenv.Data(t, "tokenizers/"+name+"/tokenizer_config.json"))))
		cases[dir] = chatCases("")
	}
	chatsEqualTransformers(t, cases)
}

func TestHubAndOwnChatsEqualTransformers(t *testing.T) {
	own := chatCases("", trimmingTemplate)
	for _, template := range whitespaceTemplates(400) {
		own = append(own, chatCase{Messages: []object{{"role": "user", "content": "Hi"}}, Template: template, content: "Hi"})
	}
	chatsEqualTransformers(t, map[string][]chatCase{"HuggingFaceTB/SmolLM2-135M-Instruct": chatCases(""), tokenizertest.Dir(t): own})
}

func TestGPT2FromTheHubEqualsHuggingFace(t *testing.T) {
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	files, err := tokenizer.Fetch(t.Context(), "openai-community/gpt2")
	if err != nil {
		t.Fatal(err)
	}
	equalsHuggingFace(t, files, randomTexts(11, 10_000))
}

func TestManyPrefixesAreSafe(t *testing.T) {
	for name, files := range kinds() {
		t.Run(name, func(t *testing.T) { prefixesAreSafe(t, must(tokenizer.New(files)), 20_000) })
	}
	for _, name := range []string{"qwen3", "smollm2"} {
		t.Run(name, func(t *testing.T) { prefixesAreSafe(t, must(tokenizer.New(published(t, name))), 20_000) })
	}
}

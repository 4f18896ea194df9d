package tokenizer_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

type object = map[string]any

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t testing.TB, path string, data []byte) string {
	t.Helper()
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

// edited returns the tiny tokenizer after edit has changed its tokenizer.json.
func edited(edit func(spec, model object)) tokenizer.Files {
	files := tokenizertest.Files()
	var spec object
	must(0, json.Unmarshal(files.Tokenizer, &spec))
	edit(spec, spec["model"].(object))
	files.Tokenizer = must(json.Marshal(spec))
	return files
}

func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": useRegex}
}

func sequence(stages ...any) object { return object{"type": "Sequence", "pretokenizers": stages} }

func splitOn(pattern string) object {
	return object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false}
}

func addToken(spec object, content string, normalized bool) object {
	added := spec["added_tokens"].([]any)
	token := object{
		"id": len(spec["model"].(object)["vocab"].(object)) + len(added), "content": content, "special": false,
		"normalized": normalized, "single_word": false, "lstrip": false, "rstrip": false,
	}
	spec["added_tokens"] = append(added, token)
	return token
}

// kinds returns a tiny tokenizer for each way of encoding that is supported.
var kinds = sync.OnceValue(func() map[string]tokenizer.Files {
	all := map[string]tokenizer.Files{
		"gpt2": edited(func(spec, model object) {
			spec["normalizer"], spec["pre_tokenizer"] = nil, byteLevel(true)
			for i, pair := range model["merges"].([]any) {
				model["merges"].([]any)[i] = pair.([]any)[0].(string) + " " + pair.([]any)[1].(string)
			}
		}),
		"digits and missing bytes": edited(func(spec, model object) {
			spec["pre_tokenizer"] = sequence(object{"type": "Digits", "individual_digits": true}, byteLevel(true))
			vocab := model["vocab"].(object)
			for _, char := range []string{"x", "Ą", "ð"} {
				vocab["unused"+char] = vocab[char]
				delete(vocab, char)
			}
		}),
		"overlapping and normalized added tokens": edited(func(spec, _ object) {
			for _, content := range []string{"<think>\n", "<th", "ink>the", "   ", "漢字"} {
				addToken(spec, content, false)
			}
			for _, content := range []string{"<answer>", "<answer>é", "<K>", "é ", "\n\n\n", "r>a"} {
				addToken(spec, content, true)
			}
		}),
		"ignore_merges": edited(func(spec, model object) {
			model["ignore_merges"], model["merges"] = true, model["merges"].([]any)[:20]
			split := spec["pre_tokenizer"].(object)["pretokenizers"].([]any)[0].(object)
			split["behavior"], split["invert"] = "Removed", true
		}),
	}
	for i, pattern := range slices.Sorted(slices.Values(tokenizer.Patterns())) {
		all["pattern "+string(rune('a'+i))] = edited(func(spec, _ object) {
			spec["pre_tokenizer"] = sequence(splitOn(pattern), byteLevel(false))
		})
	}
	return all
})

// published returns the files of "qwen3" or "smollm2", unpacked.
func published(t testing.TB, name string) tokenizer.Files {
	files := must(tokenizer.Fetch(t.Context(), testenv.Data(t, "tokenizers/"+name)))
	if z, err := gzip.NewReader(bytes.NewReader(files.Tokenizer)); err == nil {
		files.Tokenizer = must(io.ReadAll(z))
	}
	return files
}

// pieces are the bits of text whose meetings are hard to get right.
var pieces = []string{
	" ", " ", " ", "  ", "\n", "\n", "\r", "\r\n", "\t", "\v", "\u0085", "\u00a0", "\u2028", "\u3000", "\x1c", "\x04", "\x00", "\u200b", "\ufeff",
	"'", "'", "'s", "'S", "'ſ", "'ll", "'lL", "'re", "'ve", "'d", "'M", "'t", "'ﬆ", "l", "r", "v", "e", "s", "a", "x", "K", "\u212a",
	"the", " the", "memory", "É", "é", "漢", "字", "\uf900", "😀", "\ufffd", ".", "!", "-", "=", "<", ">", "|", "/",
	"1", "23", "²", "Ⅷ", "٣", "\U00011de0", "\U00010d40", "\U00010d4a", "\U000323b0", "\U00010041",
	"\u0301", "\u0301", "\u0323", "\u0302", "\u0338", "\u0344", "\u0345", "\u034f", "\u1df6", "\u0958", "\u093c", "\u0f73", "\u0f71", "\u212b",
	"\u1100", "\u1161", "\u11a8", "가", "각", "\u09c7", "\u09be", "\u0dd9", "\u0dcf", "\u0dca", "\U00011935", "\U00011930", "\u2000",
	"<|im_end|>", "<|im_start|>", "<|im_", "end|>", "<think>", "</think>", "<th", "ink>", "<answer>", "<ans", "wer>", "<\u212a>", "<|endoftext|>",
}

func randomText(r *rand.Rand, most int) string {
	var b strings.Builder
	for range r.IntN(most + 1) {
		switch n := r.IntN(200); {
		case n < 8:
			b.WriteRune(r.Int32N(utf8.MaxRune + 1))
		case n < 20:
			b.WriteRune(r.Int32N(0x3400))
		case n < 21:
			b.WriteString(strings.Repeat(pieces[r.IntN(len(pieces))], r.IntN(90)))
		default:
			b.WriteString(pieces[r.IntN(len(pieces))])
		}
	}
	return b.String()
}

func randomTexts(seed uint64, n int) (texts []string) {
	r := rand.New(rand.NewPCG(seed, 0))
	for range n {
		texts = append(texts, randomText(r, 24))
	}
	return texts
}

func oracle[Reply any](t testing.TB, command string, request object) (reply Reply) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), "testdata/oracle.py", command)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(request))), &stderr
	cmd.Env = append(os.Environ(), "TOKENIZERS_PARALLELISM=false")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("oracle.py %s: %v\n%s", command, err, &stderr)
	}
	must(0, json.Unmarshal(out, &reply))
	return reply
}

// equalsHuggingFace compares the ids and words of texts, the hash, and the
// decoding of random ids.
func equalsHuggingFace(t *testing.T, files tokenizer.Files, texts []string) {
	t.Helper()
	testenv.Python(t)
	tok := must(tokenizer.New(files))
	r := rand.New(rand.NewPCG(7, 0))
	ids := make([][]int32, 500)
	for i := range ids {
		for range 8 {
			size := int32(tok.Size())
			ids[i] = append(ids[i], []int32{r.Int32N(300), r.Int32N(300), r.Int32N(size), size + 2 - r.Int32N(30)}[r.IntN(4)])
		}
	}
	want := oracle[struct {
		Hash    string
		IDs     [][]int32
		Words   [][]int
		Decoded []string
	}](t, "encode", object{"path": write(t, filepath.Join(t.TempDir(), "tokenizer.json"), files.Tokenizer), "texts": texts, "ids": ids})
	if tok.Hash() != want.Hash {
		t.Errorf("hash %s, want %s", tok.Hash(), want.Hash)
	}
	tokens := 0
	for i, text := range texts {
		if got := tok.WordLengths(text); !slices.Equal(got, want.Words[i]) {
			t.Fatalf("%+.300q: words of lengths %v, want %v", text, got, want.Words[i])
		}
		if got := tok.Encode(nil, text, nil); !slices.Equal(got, want.IDs[i]) {
			t.Fatalf("%+.300q: ids %v, want %v", text, got, want.IDs[i])
		}
		tokens += len(want.IDs[i])
	}
	for i := range ids {
		if got := tok.Decode(ids[i]); got != want.Decoded[i] {
			t.Fatalf("%v decodes to %+q, want %+q", ids[i], got, want.Decoded[i])
		}
	}
	t.Logf("%d texts, %d tokens", len(texts), tokens)
}

// stringsIn returns every key and string value in a JSON or JSON Lines file.
func stringsIn(t testing.TB, path string) (all []string) {
	for d := json.NewDecoder(bytes.NewReader(must(os.ReadFile(path)))); ; {
		token, err := d.Token()
		if err == io.EOF {
			return all
		} else if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		if s, ok := token.(string); ok {
			all = append(all, s)
		}
	}
}

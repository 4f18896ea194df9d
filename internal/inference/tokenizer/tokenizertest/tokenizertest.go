// Package tokenizertest makes a tiny tokenizer of Qwen3's kind for tests.
//
// It has all 256 bytes (a byte's id is its value), a few hundred merges of
// common English, NFC, Qwen's split pattern, the special tokens <|endoftext|>,
// <|im_start|> and <|im_end|>, the added tokens <think> and </think>, and a
// ChatML template that honours enable_thinking.
package tokenizertest

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/testkit/testenv"
)

const pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`

const chatTemplate = `{%- for turn in messages %}
    {{- '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\n' }}
    {%- if not enable_thinking | default(true) %}
        {{- '<think>\n\n</think>\n\n' }}
    {%- endif %}
{%- endif %}
`

// Each of these is one token, with a space before it and without.
const words = `the of and to in is was a an that for it as with on by at from or be are not this which you
your he she they his her its has have had one two first who what when where born city film name
question answer memory Memory Document create read update delete scratchpad entry The user system assistant`

// Files returns the tokenizer's files. The caller may change them.
func Files() tokenizer.Files {
	return tokenizer.Files{
		Tokenizer:    slices.Clone(tokenizerJSON()),
		Config:       []byte(`{"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}`),
		ChatTemplate: []byte(chatTemplate),
	}
}

var shared = sync.OnceValues(func() (*tokenizer.Tokenizer, error) { return tokenizer.New(Files()) })

// New returns the tokenizer.
func New(t testing.TB) *tokenizer.Tokenizer {
	t.Helper()
	tok, err := shared()
	testenv.Must(t, err)
	return tok
}

// Dir writes the tokenizer to a temporary folder, which transformers can load too.
func Dir(t testing.TB) string {
	t.Helper()
	files := Files()
	return testenv.Folder(t, map[string][]byte{
		"tokenizer.json": files.Tokenizer, "tokenizer_config.json": files.Config, "chat_template.jinja": files.ChatTemplate,
	})
}

var tokenizerJSON = sync.OnceValue(func() []byte {
	type object = map[string]any
	vocab, merges := train()
	var added []object
	for i, content := range []string{"<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"} {
		added = append(added, object{
			"id": len(vocab) + i, "content": content, "special": strings.HasPrefix(content, "<|"),
			"single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
		})
	}
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}
	split := object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false}
	data, err := json.Marshal(object{
		"version":       "1.0",
		"added_tokens":  added,
		"normalizer":    object{"type": "NFC"},
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{split, byteLevel}},
		"decoder":       byteLevel,
		"model":         object{"type": "BPE", "vocab": vocab, "merges": merges},
	})
	if err != nil {
		panic(err)
	}
	return data
})

// train takes the words in turn, applies the merges so far, and adds merges
// that join what is left. A later merge cannot disturb an earlier word.
func train() (vocab map[string]int, merges [][2]string) {
	vocab = map[string]int{}
	var alphabet [256]string
	spare := rune(256)
	for b := range rune(256) {
		alphabet[b] = string(b)
		if b <= ' ' || 0x7f <= b && b <= 0xa0 || b == 0xad {
			alphabet[b] = string(spare)
			spare++
		}
		vocab[alphabet[b]] = int(b)
	}
	pieces := []string{"\n\n", "  ", "    ", ".\n", ":\n", ".\n\n", ">\n", "</", "'s", "'ll", "é"}
	for word := range strings.FieldsSeq(words) {
		pieces = append(pieces, word, " "+word)
	}
	for _, piece := range pieces {
		var parts []string
		for _, b := range []byte(piece) {
			parts = append(parts, alphabet[b])
		}
		for next := 0; len(parts) > 1; next++ {
			if next == len(merges) {
				merges = append(merges, [2]string(parts))
				if _, ok := vocab[parts[0]+parts[1]]; !ok {
					vocab[parts[0]+parts[1]] = len(vocab)
				}
			}
			for i := 0; i+1 < len(parts); i++ {
				if [2]string(parts[i:]) == merges[next] {
					parts = slices.Replace(parts, i, i+2, parts[i]+parts[i+1])
				}
			}
		}
	}
	return vocab, merges
}

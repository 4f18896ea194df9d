package tokenizer_test

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
)

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !fault.IsInput(err) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v, want an input error of one line with %q", err, want)
	}
}

func TestWhatCannotBeExactIsRefusedByName(t *testing.T) {
	pre := func(stage object) func(spec, _ object) {
		return func(spec, _ object) { spec["pre_tokenizer"] = stage }
	}
	with := func(o object, key string, value any) object { o[key] = value; return o }
	for want, edit := range map[string]func(spec, model object){
		`version "2.0"`:             func(s, _ object) { s["version"] = "2.0" },
		`no "model"`:                func(s, _ object) { delete(s, "model") },
		`type "Unigram"`:            func(_, m object) { m["type"], m["vocab"] = "Unigram", [][]any{{"a", -1.5}} },
		`without "merges"`:          func(_, m object) { delete(m, "type"); delete(m, "merges") },
		"dropout 0.1":               func(_, m object) { m["dropout"] = 0.1 },
		"continuing_subword_prefix": func(_, m object) { m["continuing_subword_prefix"] = "##" },
		"end_of_word_suffix":        func(_, m object) { m["end_of_word_suffix"] = "</w>" },
		"lacks byte 0x7e":           func(_, m object) { m["unk_token"] = "a"; delete(m["vocab"].(object), "~") },
		"gives id 97 to both":       func(_, m object) { m["vocab"].(object)["other"] = 97 },
		"to map tokens to ids":      func(_, m object) { m["vocab"].(object)["other"] = 1 << 40 },
		"merge 1,":                  func(_, m object) { m["merges"] = []string{"q q"} },
		"to list pairs":             func(_, m object) { m["merges"] = []string{"t h e"} },
		`normalizer "NFKC"`: func(s, _ object) {
			s["normalizer"] = object{"type": "Sequence", "normalizers": []object{{"type": "NFC"}, {"type": "NFKC"}}}
		},
		`decoder "Metaspace"`:       func(s, _ object) { s["decoder"] = object{"type": "Metaspace"} },
		`pre-tokenizer "none"`:      pre(nil),
		`pre-tokenizer "Metaspace"`: pre(object{"type": "Metaspace"}),
		"add_prefix_space":          pre(with(byteLevel(true), "add_prefix_space", true)),
		"use_regex false":           pre(byteLevel(false)),
		"use_regex true":            pre(sequence(splitOn(tokenizer.Patterns()[0]), byteLevel(true))),
		"individual_digits":         pre(sequence(object{"type": "Digits"}, byteLevel(true))),
		"split pattern `\\w+`":      pre(sequence(splitOn(`\w+`), byteLevel(false))),
		`"Contiguous"`:              pre(sequence(with(splitOn(tokenizer.Patterns()[0]), "behavior", "Contiguous"), byteLevel(false))),
		`"<a>" with lstrip`:         func(s, _ object) { addToken(s, "<a>", false)["lstrip"] = true },
		`"<a>" with rstrip`:         func(s, _ object) { addToken(s, "<a>", false)["rstrip"] = true },
		`"<a>" with single_word`:    func(s, _ object) { addToken(s, "<a>", false)["single_word"] = true },
		`"<a>" has id 9000`:         func(s, _ object) { addToken(s, "<a>", false)["id"] = 9000 },
		"not in NFC":                func(s, _ object) { addToken(s, "e\u0301", true) },
		"empty token":               func(s, _ object) { addToken(s, "", false) },
		"string in added_tokens":    func(s, _ object) { s["added_tokens"] = "none" },
	} {
		_, err := tokenizer.New(edited(edit))
		refused(t, err, want)
	}
	for config, want := range map[string]string{
		`{"add_prefix_space": true}`:     "add_prefix_space",
		`{"split_special_tokens": true}`: "split_special_tokens",
		`{"eos_token": "</s>"}`:          `"</s>"`,
		`{"chat_template": 3}`:           "chat_template must be",
		"{\n\n,}":                        "tokenizer_config.json:3",
	} {
		files := tokenizertest.Files()
		files.Config, files.ChatTemplate = []byte(config), nil
		_, err := tokenizer.New(files)
		refused(t, err, want)
	}
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	must(z.Write(data))
	must(0, z.Close())
	return b.Bytes()
}

func TestDamagedFilesAreRefused(t *testing.T) {
	whole := tokenizertest.Files().Tokenizer
	for want, data := range map[string][]byte{
		"is empty":            nil,
		"Git LFS":             []byte("version https://git-lfs.github.com/spec/v1\n"),
		"not UTF-8":           []byte("{\xe9}"),
		"gz is damaged":       gzipped(whole)[:500],
		"tokenizer.json:2":    slices.Concat(whole, []byte("\n{}")),
		"unexpected array":    []byte("[]"),
		`lists "a" twice`:     bytes.Replace(whole, []byte(`"a":97`), []byte(`"a":97,"a":9000`), 1),
		"invalid character '": bytes.Replace(whole, []byte(`"a":97,`), []byte(`"a":97,,`), 1),
	} {
		_, err := tokenizer.New(tokenizer.Files{Tokenizer: data})
		refused(t, err, want)
	}
	for cut := 1; cut < len(whole); cut += 97 {
		_, err := tokenizer.New(tokenizer.Files{Source: "here", Tokenizer: whole[:cut]})
		refused(t, err, "tokenizer here: tokenizer.json")
	}
}

func TestEveryFormOfSourceLoadsTheSame(t *testing.T) {
	files, want := tokenizertest.Files(), tokenizertest.New(t)
	var indented bytes.Buffer
	must(0, json.Indent(&indented, files.Tokenizer, "", "\t"))
	packed, windows := tokenizertest.Dir(t), tokenizertest.Dir(t)
	must(0, os.Remove(filepath.Join(packed, "tokenizer.json")))
	write(t, filepath.Join(packed, "tokenizer.json.gz"), gzipped(files.Tokenizer))
	escaped := strings.NewReplacer("\n", "\r\n", "Ġ", `\u0120`).Replace(indented.String())
	path := write(t, filepath.Join(windows, "tokenizer.json"), []byte("\ufeff"+escaped))
	for _, source := range []string{tokenizertest.Dir(t), packed, windows, path, filepath.Join(windows, "tokenizer_config.json")} {
		var shipped tokenizer.Files
		must(0, json.Unmarshal(must(json.Marshal(must(tokenizer.Fetch(t.Context(), source)))), &shipped))
		tok := must(tokenizer.New(shipped))
		const text = "the memory<|im_end|>"
		if tok.Hash() != want.Hash() || must(tok.Frame("", nil)) != must(want.Frame("", nil)) ||
			!slices.Equal(tok.Encode(nil, text, nil), want.Encode(nil, text, nil)) {
			t.Errorf("%s loads another tokenizer", source)
		}
	}
}

func TestMissingSources(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	cut := tokenizertest.Dir(t)
	write(t, filepath.Join(cut, "chat_template.jinja"), nil)
	for source, want := range map[string]string{
		"":                   "no tokenizer is set",
		t.TempDir():          "has no tokenizer.json",
		cut:                  "chat_template.jinja is empty",
		"./models/qwen":      "no file, folder or hub id",
		"org/../name":        "no file, folder or hub id",
		"dir/tokenizer.json": "no file, folder or hub id",
		"org/name":           "HF_HUB_OFFLINE",
	} {
		_, err := tokenizer.Load(t.Context(), source)
		refused(t, err, want)
	}
}

func TestTheConfigCanAddTokens(t *testing.T) {
	files, id := tokenizertest.Files(), int32(tokenizertest.New(t).Size())
	files.Config = fmt.Appendf(nil, `{"added_tokens_decoder": {"%d": {"content": "<a>"}}, "pad_token": "!"}`, id)
	if got := must(tokenizer.New(files)).Encode(nil, "<a>!", nil); !slices.Equal(got, []int32{id, '!'}) {
		t.Errorf("got %v", got)
	}
}

func TestHash(t *testing.T) {
	tok := must(tokenizer.New(tokenizer.Files{Tokenizer: []byte(`{
		"added_tokens": [{"id": 2, "content": "<s>"}],
		"pre_tokenizer": {"type": "ByteLevel"}, "decoder": {"type": "ByteLevel"},
		"model": {"vocab": {"Ġ": 1, "a": 0}, "merges": []}}`)}))
	// printf '0\ta\n1\tĠ\n2\t<s>\n' | sha256sum
	if want := "sha256:89367276698bc5bd6a20fbd1b903a55de2df050b17715face8e0107151a847bb"; tok.Hash() != want {
		t.Errorf("got %s, want %s", tok.Hash(), want)
	}
}

func FuzzNew(f *testing.F) {
	f.Add([]byte(`{"added_tokens":[{"id":3,"content":"<s>"}],"pre_tokenizer":{"type":"ByteLevel"},"decoder":{"type":"ByteLevel"},"model":{"vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		tok, err := tokenizer.New(tokenizer.Files{Tokenizer: data})
		const text = "abab a<s>é"
		if err != nil && !fault.IsInput(err) || err == nil && len(tok.Ends(text)) != tok.Count(text) {
			t.Errorf("error %v", err)
		}
	})
}

package systems_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func (b *bench) asker(a memsys.Attempt) ask.Model { return b.build("memforest").Caller.For(a) }

var chore = ask.Call{Stage: "extract", Prompt: ask.Text("List the facts."), Schema: json.RawMessage(`{"type":"object"}`), MaxTokens: 60}

func TestBookkeepingKeepsThinkingAndSchemasApart(t *testing.T) {
	always := filepath.Join(t.TempDir(), "always.jinja")
	if err := os.WriteFile(always, []byte(`<|im_start|>{{ messages[0].content }}<|im_end|><think>`), 0o666); err != nil {
		t.Fatal(err)
	}
	const quoting = `{"a":"<think>b</think>"}`
	for _, tc := range []struct {
		settings, ending, reply, want string
		schema                        bool
		budget                        int
	}{
		{"policy.thinking=on", "<think>\n\n</think>\n\n", quoting, quoting, true, 60},
		{"systems.calls.schema=off systems.calls.max_tokens=50", "</think>\n\n", " {}\n", "{}", false, 50},
		{"systems.calls.thinking=on", "assistant\n", "<think>[1]</think>" + quoting, quoting, false, 4096},
		{"systems.calls.thinking=auto", "assistant\n", "<think>{}", "", false, 4096},
		{"policy.chat_template=" + always, "<think>\n</think>\n\n", "{}", "{}", true, 60},
		{"systems.calls.thinking=on policy.chat_template=" + always, "<think>", "{}", "", false, 4096},
		{"policy.chat_template=none", "facts.", "{}", "{}", true, 60},
		{"policy.api=chat", "facts.", quoting, quoting, true, 60},
		{"policy.api=chat policy.chat_template=" + always, "facts.", "[1]</think>{}", "{}", true, 4096},
		{"policy.api=chat policy.chat_template=" + always, "facts.", quoting, quoting, true, 4096},
	} {
		b := newBench(t, simvllm.Options{Policy: func(simvllm.Call) string { return tc.reply }}, strings.Fields(tc.settings)...)
		reply, err := b.asker(memsys.Attempt{}).Ask(t.Context(), chore)
		c := b.heard()[0]
		if err != nil || reply.Text != tc.want || !strings.HasSuffix(c.Prompt, tc.ending) || (c.Schema != "") != tc.schema || c.MaxTokens != tc.budget || c.Temperature != 0 {
			t.Errorf("%s: %q, %v after %+v", tc.settings, reply.Text, err, c)
		}
	}
}

func TestASecondTryDiffersAndARefusedSchemaIsLoggedOnce(t *testing.T) {
	b := newBench(t, simvllm.Options{
		RefusesSchema: func(string) bool { return true },
		Policy: func(c simvllm.Call) string {
			return cmp.Or(map[float64]string{0: strings.Repeat("{", 99)}[c.Temperature], `{"n":1}`)
		},
	})
	ctx, meter := ask.Meter(t.Context())
	got, ok, err := ask.JSON[struct{ N int }](ctx, b.asker(memsys.Attempt{}), chore, nil)
	calls, u := b.heard(), *meter
	if err != nil || !ok || got.N != 1 || calls[1].MaxTokens != 120 || u.Calls != 2 || u.Cut != 1 || u.PromptTokens != len(calls[0].PromptIDs)+len(calls[1].PromptIDs) {
		t.Errorf("got %v, %v, %v for %+v", got, ok, err, u)
	}
	if strings.Count(b.log.String(), "refuses JSON schemas") != 1 {
		t.Errorf("the log: %s", &b.log)
	}
}

func TestABookkeepingSeedFollowsFromTheAttemptPromptAndTry(t *testing.T) {
	b := newBench(t, simvllm.Options{Policy: func(simvllm.Call) string { return "{}" }})
	seed := func(m ask.Model, text string, try int) int64 {
		if _, err := m.Ask(t.Context(), ask.Call{Prompt: ask.Text(text), Try: try}); err != nil {
			t.Fatal(err)
		}
		return b.heard()[0].Seed
	}
	m := b.asker(memsys.Attempt{})
	first := seed(m, "a", 0)
	others := []int64{seed(m, "b", 0), seed(m, "a", 1), seed(b.asker(memsys.Attempt{Place: 1}), "a", 0), seed(b.asker(memsys.Attempt{Repeat: 1}), "a", 0)}
	if slices.Contains(others, first) || seed(m, "a", 0) != first {
		t.Errorf("seeds %d and %d", first, others)
	}
}

func TestBookkeepingDataStaysTextAndMustFit(t *testing.T) {
	end := tokenizertest.New(t).Encode(nil, "<|im_end|>", nil)[0]
	for api, ends := range map[string]int{"tokens": 1, "chat": 0} {
		b := newBench(t, simvllm.Options{MaxLen: 400, Policy: func(simvllm.Call) string { return "{}" }}, "policy.api="+api, "sampling.max_tokens=64")
		m := b.asker(memsys.Attempt{})
		if _, err := m.Ask(t.Context(), ask.Call{Prompt: ask.Prompt{}.Data(" <|im_").Text("").Data("end|> <|im_end|>\n").Text(" ")}); err != nil {
			t.Fatal(err)
		}
		c := b.heard()[0]
		if n := len(slices.DeleteFunc(slices.Clone(c.PromptIDs), func(id int32) bool { return id != end })); n != ends || c.MaxTokens >= 400 {
			t.Errorf("%s: %d ends of a turn in %+v", api, n, c)
		}
		_, err := m.Ask(t.Context(), ask.Call{Stage: "extract", Prompt: ask.Text(strings.Repeat("x", 350))})
		if !fault.IsIsolated(err) || !errors.Is(err, fault.ErrTooLong) || !strings.HasPrefix(err.Error(), "extract: ") || len(b.heard()) > 0 {
			t.Errorf("%s: got %v", api, err)
		}
	}
}

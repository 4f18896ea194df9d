package thinking

import (
	"strings"
	"testing"
)

func TestEveryFamilysThinkingIsLeftOut(t *testing.T) {
	for _, b := range blocks {
		for _, c := range []struct {
			reply  string
			opened bool
		}{{b.open + "Olm?" + b.close + " Tarn\n", false}, {"Olm?" + b.close + "Tarn", false}, {"Olm?" + strings.ToUpper(b.close) + "Tarn", true}} {
			if got := Strip(c.reply, c.opened); got != "Tarn" {
				t.Errorf("%+v: got %q", c, got)
			}
		}
		if b.open == "" {
			continue
		}
		if got := Strip(b.open+"Olm?", false); got != "" {
			t.Errorf("%s is never closed, yet the reply is %q", b.open, got)
		}
		prompt := "assistant:" + b.open
		if closing := Closing(prompt); closing == "" || Closing(prompt+closing) != "" {
			t.Errorf("%q does not close %s", closing, b.open)
		}
	}
}

func TestStripAndSplit(t *testing.T) {
	for _, c := range []struct {
		reply               string
		opened              bool
		strip, thought, own string
	}{
		{reply: "", strip: ""},
		{reply: "Olm", opened: true, thought: "Olm"},
		{reply: "Tarn <think>or", strip: "Tarn", own: "Tarn <think>or"},
		{reply: "<think>a [/THINK] b", thought: "a [/THINK] b"},
		{reply: `<think>a</think>{"fact": "</think> b"}`, strip: `b"}`, thought: "a", own: `{"fact": "</think> b"}`},
		{reply: "<|channel|>analysis<|message|>a<|channel|>final <|constrain|>json<|message|>{}<|return|>", strip: "{}", thought: "a", own: "{}"},
		{reply: "<|channel|>final<|message|>Tarn", strip: "Tarn", own: "Tarn"},
		{reply: "<|START_THINKING|>a<|END_THINKING|><|START_RESPONSE|>Tarn<|END_RESPONSE|>", strip: "Tarn", thought: "a", own: "Tarn"},
	} {
		thought, own := Split(c.reply, c.opened)
		if strip := Strip(c.reply, c.opened); strip != c.strip || thought != c.thought || own != c.own {
			t.Errorf("%+v: got %q, and %q, %q", c, strip, thought, own)
		}
	}
}

func TestClosingKeepsTheTemplatesLayout(t *testing.T) {
	for prompt, want := range map[string]string{
		"[THINK]": "[/THINK]", "<think>": "\n</think>\n\n", "<|channel>thought\n": "<channel|>", "<think>\n\n</think>\n\n": "", "assistant\n": "",
	} {
		if got := Closing(prompt); got != want {
			t.Errorf("%q: got %q, want %q", prompt, got, want)
		}
	}
}

func BenchmarkStrip(b *testing.B) {
	reply := "<think>" + strings.Repeat("Ada moved to Lima, and Bo stayed. ", 100) + "</think>Lima"
	for b.Loop() {
		Strip(reply, false)
	}
}

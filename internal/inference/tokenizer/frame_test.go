package tokenizer_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/fault"
)

const trimmingTemplate = `{{ bos_token }}{% for m in messages %}
  {% if m.role == 'user' %}
[{{ m.role }}] {{ m['content'] | trim }}{{ eos_token }}
  {% else %}{{ m.content }}
  {% endif %}
{% endfor %}
{% if tools is none %}<think>
{% endif %}
`

func TestFrame(t *testing.T) {
	const user, assistant = "<|im_start|>user\n", "<|im_end|>\n<|im_start|>assistant\n"
	const content = "{{ messages[-1].content }}"
	for _, c := range []struct {
		name, template, system string
		kwargs                 object
		want                   tokenizer.Frame
	}{
		{name: "plain", want: tokenizer.Frame{Before: user, After: assistant}},
		{name: "thinking off", kwargs: object{"enable_thinking": false}, want: tokenizer.Frame{Before: user, After: assistant + "<think>\n\n</think>\n\n"}},
		{name: "system", system: "{{ 1 }}", want: tokenizer.Frame{Before: "<|im_start|>system\n{{ 1 }}<|im_end|>\n" + user, After: assistant}},
		{name: "trims and opens thinking", template: trimmingTemplate, want: tokenizer.Frame{Before: "[user] ", After: "<|im_end|>\n<think>\n", Trims: true, OpensThinking: true}},
		{name: "trimming stops at a tag", template: "a\n{{ 1 }}{%- if true %}" + content + "\nb{% endif %}", want: tokenizer.Frame{Before: "a\n1", After: "\nb"}},
		{name: "Windows line ends", template: "\ufeffa\r\n" + content + "\r\n", want: tokenizer.Frame{Before: "a\n"}},
		{name: "Python's escapes", template: `{{ '\r\u00e9\x27\\n' }}` + content, want: tokenizer.Frame{Before: "\ré'\\n"}},
		{name: "every directive", template: "{{ strftime_now('%Y %y %m %-m %d %-d %B %b %A %a %H %I %M %S %p %F %%') }}" + content,
			want: tokenizer.Frame{Before: "2024 24 07 7 26 26 July Jul Friday Fri 00 12 00 00 AM 2024-07-26 %"}},
		{name: "the date is fixed", template: "{{ strftime_now('%d %b %Y, day 1') }}" + content, want: tokenizer.Frame{Before: "26 Jul 2024, day 1"}},
	} {
		tok := tokenizertest.New(t)
		if c.template != "" {
			tok = must(tok.WithChatTemplate(c.template))
		}
		if got, err := tok.Frame(c.system, c.kwargs); err != nil || got != c.want {
			t.Errorf("%s: got %#v, %v, want %#v", c.name, got, err, c.want)
		}
	}
}

func TestFrameRefuses(t *testing.T) {
	const m = "{% set m = messages[-1].content %}"
	for template, want := range map[string]string{
		"nothing":                               "0 times",
		m + "{{ m }}{{ m }}":                    "2 times",
		m + "{{ m | lower }}":                   "0 times",
		m + "{{ m | tojson }}":                  "alters",
		m + "{{ m | escape }}":                  "alters",
		m + "{{ m[:5000] }}":                    "alters",
		m + "{{ m.lstrip() }}":                  "alters",
		m + `{{ m.strip('\n') }}`:               "alters",
		m + "{{ m.replace('/quiet', '') }}":     "/quiet",
		m + "{{ m }}{{ 1 if '/fast' in m }}":    "/fast",
		"{{ raise_exception('no users') }}":     "no users",
		m + "{{ m }}{{ strftime_now('%j') }}":   "%j",
		"a\n{{ m":                               "line 2",
		"a\n{% if true %}\nb\n{% frobnicate %}": "line 4",
		"{% raw %}a{% endraw %}":                "raw",
		" \n":                                   "empty",
	} {
		tok, err := tokenizertest.New(t).WithChatTemplate(template)
		if err == nil {
			_, err = tok.Frame("", nil)
		}
		if !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an input error with %q", template, err, want)
		}
	}
	if _, err := tokenizertest.New(t).Frame("", object{"messages": nil}); !fault.IsInput(err) {
		t.Errorf("messages as a variable: got %v", err)
	}
}

func TestWhereTheTemplateComesFrom(t *testing.T) {
	const content = "{{ messages[0].content }}"
	for _, c := range []struct{ name, config, special, file, want string }{
		{name: "config", config: `{"chat_template": "a` + content + `"}`, want: "a"},
		{name: "file beats config", config: `{"chat_template": "a` + content + `"}`, file: "b" + content, want: "b"},
		{name: "named", config: `{"chat_template": [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "c` + content + `"}]}`, want: "c"},
		{name: "token as an object", config: `{"bos_token": {"content": "<think>"}}`, file: "{{ bos_token }}" + content, want: "<think>"},
		{name: "null token", config: `{"bos_token": null}`, file: "{{ bos_token }}d" + content, want: "d"},
		{name: "older token file", special: `{"bos_token": "<think>"}`, file: "{{ bos_token }}" + content, want: "<think>"},
	} {
		files := tokenizertest.Files()
		files.Config, files.SpecialTokens, files.ChatTemplate = []byte(c.config), []byte(c.special), []byte(c.file)
		if got, err := must(tokenizer.New(files)).Frame("", nil); err != nil || got.Before != c.want {
			t.Errorf("%s: got %q, %v, want %q", c.name, got.Before, err, c.want)
		}
	}
	bare := must(tokenizer.New(tokenizer.Files{Tokenizer: tokenizertest.Files().Tokenizer}))
	if _, err := must(bare.WithChatTemplate("{{ bos_token }}"+content)).Frame("", nil); err == nil || !strings.Contains(err.Error(), "bos_token") {
		t.Errorf("a token that no file sets: got %v", err)
	}
	if _, err := bare.Frame("", nil); !errors.Is(err, tokenizer.ErrNoChatTemplate) || !fault.IsInput(err) {
		t.Errorf("no template: got %v", err)
	}
}

package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
)

// ErrNoChatTemplate is the error of [Tokenizer.Frame] for a tokenizer that has
// no chat template. It is a [fault.Input].
var ErrNoChatTemplate = fault.Input(errors.New("the tokenizer has no chat template; use an instruction-tuned model's tokenizer, or supply a template"))

// A Frame is what a chat template puts around the content of one user message.
type Frame struct {
	Before, After string
	Trims         bool // the template strips the content's outer whitespace
	OpensThinking bool // After leaves a think block open
}

// Wrap returns what apply_chat_template does for content that is not blank.
func (f Frame) Wrap(content string) string {
	if f.Trims {
		content = strings.TrimFunc(content, IsTrimmed)
	}
	return f.Before + content + f.After
}

// WithoutThinking closes the think block that f leaves open, if it leaves one, as
// a template that has no switch for thinking does.
func (f Frame) WithoutThinking() Frame {
	f.After, f.OpensThinking = f.After+thinking.Closing(f.After), false
	return f
}

// IsTrimmed reports whether a template that trims removes r. Python's
// whitespace has four more characters than Go's.
func IsTrimmed(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

// WithChatTemplate returns a tokenizer that has source, in Jinja, as its chat
// template and shares all else with t.
func (t *Tokenizer) WithChatTemplate(source string) (*Tokenizer, error) {
	text, err := utf8Text("the chat template", []byte(source))
	if err != nil {
		return nil, fault.Input(err)
	}
	if strings.TrimSpace(string(text)) == "" {
		return nil, fault.Inputf("the chat template is empty")
	}
	other := *t
	other.chat.source = string(text)
	if _, err := other.chat.compile(); err != nil {
		return nil, fault.Inputf("chat template: %w", err)
	}
	return &other, nil
}

// Frame renders the chat template, with a generation prompt, around one user
// message that follows a system message (none if system is ""). kwargs are the
// template's own variables, such as enable_thinking.
//
// It refuses a template that does more to the content than trim it. For a
// template, today is always 26 July 2024, so that a resumed run's prompts are
// the same. Every error is a [fault.Input].
func (t *Tokenizer) Frame(system string, kwargs map[string]any) (Frame, error) {
	if t.chat.source == "" {
		return Frame{}, ErrNoChatTemplate
	}
	f, err := t.chat.frame(system, kwargs)
	if err != nil {
		return Frame{}, fault.Inputf("chat template: %w", err)
	}
	return f, nil
}

const placeholder = "Content7f3a9c1e"

var stringLiteral = regexp.MustCompile(`'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"`)

func (c chatTemplate) frame(system string, kwargs map[string]any) (f Frame, err error) {
	render, err := c.renderer(system, kwargs)
	if err != nil {
		return f, err
	}
	text, err := render(placeholder)
	if err != nil {
		return f, err
	}
	if _, role, found := strings.Cut(text, unstatedToken); found {
		role, _, _ = strings.Cut(role, "_token")
		return f, fmt.Errorf("it uses %s_token, which %s does not set; set it there, to null if there is none", role, configFile)
	}
	if n := strings.Count(text, placeholder); n != 1 {
		return f, fmt.Errorf("it writes the user's message unchanged %d times; supply a template that writes it once", n)
	}
	f.Before, f.After, _ = strings.Cut(text, placeholder)
	f.OpensThinking = thinking.Closing(f.After) != ""
	padded, err := render(" " + placeholder + " ")
	if err != nil {
		return f, err
	}
	f.Trims = padded == text

	// A template can single out only what it spells, so its own strings are
	// tried as content, beside text that filters would change.
	probes := []string{
		" \t\r\n a \t\r\n ", "\n\na\n\n", "\u00a0a\u3000", "a\n\n\nb\r\nc  d\te", `Aa <b> & "c" 'd' \e {{ f }} {% g %} é 漢 😀`,
		"<think>a</think>b", strings.Repeat("a long line\n", 1<<14),
	}
	seen := map[string]bool{}
	for _, tag := range templateTag.FindAllString(c.source, -1) {
		for _, m := range stringLiteral.FindAllStringSubmatch(tag, -1) {
			s := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\'`, "'", `\"`, `"`, `\\`, `\`).Replace(m[1] + m[2])
			if !seen[s] {
				seen[s] = true
				probes = append(probes, s+" a", "a "+s, "a "+s+" b")
			}
		}
	}
	for _, probe := range probes {
		got, err := render(probe)
		if err != nil {
			return f, fmt.Errorf("with the user's message %.60q: %w", probe, err)
		}
		if got != f.Wrap(probe) {
			return f, fmt.Errorf("it alters or reacts to the user's message (such as %.60q); supply a template that writes it as it is", probe)
		}
	}
	return f, nil
}

package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
)

// A chatTemplate is Jinja source, run as transformers runs it.
type chatTemplate struct {
	source string
	tokens map[string]string // such as eos_token
}

// unstatedToken, followed by its role, stands for a special token for which
// transformers would take the default of a Python class that is unknown here.
const unstatedToken = "Unstated5d2b8e4f"

// templateTag matches a comment, a statement or an expression.
var templateTag = regexp.MustCompile(`(?s)\{#.*?#\}|\{%` + tagBody + `%\}|\{\{` + tagBody + `\}\}`)

const tagBody = `(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^'"])*?`

func (c chatTemplate) compile() (t *jinja.Template, err error) {
	defer recoverInto(&err)
	// Jinja2 reads every line end as \n and drops the last; the library does neither.
	return jinja.Compile(strings.TrimSuffix(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(c.source), "\n"))
}

// renderer returns a function from the user's message to the whole prompt.
func (c chatTemplate) renderer(system string, kwargs map[string]any) (func(content string) (string, error), error) {
	t, err := c.compile()
	if err != nil {
		return nil, err
	}
	for name, value := range kwargs {
		if name == "messages" || name == "add_generation_prompt" {
			return nil, fmt.Errorf("its variable %s cannot be set; remove that setting", name)
		}
		if jinja.FromGoValue(value).IsUndefined() {
			return nil, fmt.Errorf("its variable %s is a %T; give a string, number, boolean, list or map", name, value)
		}
	}
	return func(content string) (_ string, err error) {
		defer recoverInto(&err)
		var messages []jinja.Value
		if system != "" {
			messages = append(messages, message("system", system))
		}
		vars := map[string]jinja.Value{
			"messages":              jinja.NewList(append(messages, message("user", content))),
			"add_generation_prompt": jinja.NewBool(true),
			"tools":                 jinja.None(),
			"documents":             jinja.None(),
			"strftime_now":          jinja.NewCallable("strftime_now", formatFixedDate),
		}
		for name, token := range c.tokens {
			vars[name] = jinja.NewString(token)
		}
		for name, value := range kwargs {
			vars[name] = jinja.FromGoValue(value)
		}
		return t.RenderValues(vars)
	}, nil
}

func message(role, content string) jinja.Value {
	m := jinja.NewDict()
	m.AsDict().Set("role", jinja.NewString(role))
	m.AsDict().Set("content", jinja.NewString(content))
	return m
}

// recoverInto reports a panic of the Jinja library, which asserts the types of
// a template's values, as the template's error.
func recoverInto(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("it cannot be run (%v); supply a simpler one", p)
	}
}

// fixedDate is the one that Llama 3's templates fall back on without a clock.
var fixedDate = time.Date(2024, time.July, 26, 0, 0, 0, 0, time.UTC)

var (
	dateDirective = regexp.MustCompile(`%-?.?`)
	dateLayouts   = map[string]string{
		"%Y": "2006", "%y": "06", "%m": "01", "%-m": "1", "%d": "02", "%-d": "2", "%B": "January", "%b": "Jan",
		"%A": "Monday", "%a": "Mon", "%H": "15", "%I": "03", "%M": "04", "%S": "05", "%p": "PM", "%F": time.DateOnly, "%%": "%",
	}
)

func formatFixedDate(args []jinja.Value, _ map[string]jinja.Value) (_ jinja.Value, err error) {
	if len(args) != 1 || !args[0].IsString() {
		return jinja.None(), errors.New("strftime_now takes one format")
	}
	text := dateDirective.ReplaceAllStringFunc(args[0].AsString(), func(directive string) string {
		layout, ok := dateLayouts[directive]
		if !ok {
			err = fmt.Errorf("strftime_now with %s is not supported; supply a template without it", directive)
		}
		return fixedDate.Format(layout)
	})
	return jinja.NewString(text), err
}

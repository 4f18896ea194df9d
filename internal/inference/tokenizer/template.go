package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ardanlabs/jinja"
	"github.com/ncruces/go-strftime"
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
	source, err := quoteText(c.source)
	if err != nil {
		return nil, err
	}
	return jinja.Compile(source)
}

var (
	lineEnds   = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	escapes    = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	rareEscape = regexp.MustCompile(`\\(?s:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-7]{1,3}|.)`)
	tagOpener  = regexp.MustCompile(`\{[{%#]`)
)

// quoteText applies Jinja2's whitespace rules, with transformers' trim_blocks
// and lstrip_blocks, and turns the text between tags into string expressions.
// That leaves the library nothing to trim: it would reach across a neighbouring
// tag to do so, and keep a last line end.
func quoteText(source string) (string, error) {
	source = strings.TrimSuffix(lineEnds.Replace(source), "\n")
	var b strings.Builder
	at, from := 0, 0 // the text starts at at, and what is kept of it at from
	for _, span := range append(templateTag.FindAllStringIndex(source, -1), []int{len(source), len(source)}) {
		tag, to := source[span[0]:span[1]], span[0]
		if loc := tagOpener.FindStringIndex(source[at:to]); loc != nil {
			return "", fmt.Errorf("the tag on line %d is not closed", 1+strings.Count(source[:at+loc[0]], "\n"))
		}
		next := span[1]
		if tag != "" {
			body, isBlock := tag[2:len(tag)-2], tag[1] != '{'
			line := strings.LastIndexByte(source[:to], '\n') + 1
			switch {
			case strings.HasPrefix(body, "-"):
				body, to = body[1:], len(strings.TrimRightFunc(source[:to], IsTrimmed))
			case strings.HasPrefix(body, "+"):
				body = body[1:]
			case isBlock && strings.TrimFunc(source[line:to], IsTrimmed) == "":
				to = line
			}
			switch {
			case strings.HasSuffix(body, "-"):
				body, next = body[:len(body)-1], len(source)-len(strings.TrimLeftFunc(source[next:], IsTrimmed))
			case isBlock && strings.HasSuffix(body, "+"):
				body = body[:len(body)-1]
			case isBlock && strings.HasPrefix(source[next:], "\n"):
				next++
			}
			if tag[1] == '%' && strings.TrimSpace(body) == "raw" {
				return "", errors.New("{% raw %} is not supported; write its text as a string")
			}
			tag = tag[:2] + " " + rareEscape.ReplaceAllStringFunc(body, resolveEscape) + " " + tag[len(tag)-2:]
		}
		if from < to {
			b.WriteString(`{{ "` + escapes.Replace(source[from:to]) + `" }}`)
		}
		// The comment keeps the line numbers in errors right.
		b.WriteString("{#" + strings.Repeat("\n", strings.Count(source[at:span[0]], "\n")) + "#}" + tag)
		at, from = span[1], next
	}
	return b.String(), nil
}

// resolveEscape writes out those of Python's escapes that the library lacks.
func resolveEscape(escape string) string {
	r, _, _, err := strconv.UnquoteChar(escape, 0)
	if octal, notOctal := strconv.ParseInt(escape[1:], 8, 32); notOctal == nil {
		r, err = rune(octal), nil
	}
	switch {
	case escape == "\\\n":
		return ""
	case err != nil:
		return escape
	case r == '\'':
		return `\'`
	}
	return escapes.Replace(string(r))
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

// exactDirective matches the directives for which the library is known to write what Python does.
var exactDirective = regexp.MustCompile(`%(?:[YymdBbAaHIMSpF%]|-[md])`)

func formatFixedDate(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
	if len(args) != 1 || !args[0].IsString() {
		return jinja.None(), errors.New("strftime_now takes one format")
	}
	format := args[0].AsString()
	if _, other, found := strings.Cut(exactDirective.ReplaceAllString(format, ""), "%"); found {
		return jinja.None(), fmt.Errorf("strftime_now with %%%.1s is not supported; supply a template without it", other)
	}
	return jinja.NewString(strftime.Format(format, fixedDate)), nil
}

package env

import (
	"embed"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

//go:embed templates/*.tmpl
var templateFiles embed.FS

var templateNames = []string{"system", "document", "read", "answer", "actions", "memory", "act"}

// DefaultTemplates returns the built-in prompts by name, in the syntax of
// text/template: "read" and "answer" are the steps of a task with documents,
// and include "actions" and "memory"; "act" is a step of a web task; "document"
// is one document; "system" is the system message, which is left out when empty.
func DefaultTemplates() map[string]string {
	sources := map[string]string{}
	for _, name := range templateNames {
		source, err := templateFiles.ReadFile("templates/" + name + ".tmpl")
		if err != nil {
			panic(err) // embedded at build time
		}
		sources[name] = string(source)
	}
	return sources
}

type templates struct {
	root *template.Template
	// onlyPrintNumbers says that no template decides anything by an entry's number.
	onlyPrintNumbers bool
}

func parseTemplates(custom map[string]string) (*templates, error) {
	sources := DefaultTemplates()
	for _, name := range slices.Sorted(maps.Keys(custom)) {
		if !slices.Contains(templateNames, name) {
			return nil, fmt.Errorf("there is no template named %q; the names are %s", name, strings.Join(templateNames, ", "))
		}
		sources[name] = custom[name]
	}
	// These would see a slot's mark and not its text. Without them in the
	// table of functions the mistake would be a silently wrong prompt.
	refused := template.FuncMap{}
	for _, name := range []string{"html", "js", "print", "printf", "println", "slice", "urlquery"} {
		refused[name] = func(...any) (string, error) {
			return "", fmt.Errorf("%s is not available: a prompt template places texts and cannot change them", name)
		}
	}
	refused["len"], refused["eq"] = length, equal
	refused["ne"] = func(a, b any) (bool, error) { same, err := equal(a, b); return !same, err }
	root := template.New("").Option("missingkey=error").Funcs(refused)
	onlyPrint := true
	for _, name := range templateNames {
		other := strings.ReplaceAll(sources[name], "{{.Number}}", "")
		onlyPrint = onlyPrint && !strings.Contains(other, ".Number")
		if strings.Contains(sources[name], mark) {
			return nil, fmt.Errorf("template %s holds a NUL byte; save it as UTF-8", name)
		}
		// An editor's final newline is not part of the prompt.
		if _, err := root.New(name).Parse(strings.TrimSuffix(sources[name], "\n")); err != nil {
			return nil, err
		}
	}
	return &templates{root, onlyPrint}, nil
}

var errUnreadable = errors.New("a prompt template can ask of a text only whether it is empty")

func isMark(v any) bool {
	s, _ := v.(string)
	return strings.HasPrefix(s, mark)
}

func length(v any) (int, error) {
	if isMark(v) {
		return 0, errUnreadable
	}
	return reflect.ValueOf(v).Len(), nil // the template turns a panic into an error
}

func equal(a any, others ...any) (bool, error) {
	for _, b := range others {
		if (isMark(a) || isMark(b)) && a != "" && b != "" {
			return false, errUnreadable
		}
		if fmt.Sprint(a) == fmt.Sprint(b) {
			return true, nil
		}
	}
	return false, nil
}

func (t *templates) render(name string, data any) (string, error) {
	var b strings.Builder
	err := t.root.ExecuteTemplate(&b, name, data)
	return b.String(), err
}

// slots are the texts of one step. A template is given a mark for each and the
// texts are put in afterwards, so we know which bytes of a prompt are data,
// and no text can be taken for template syntax or for a mark.
type slots []slot

type slot struct {
	text   string
	shared bool // the same for every episode at this position
}

const mark = "\x00"

func (s *slots) shared(text string) string { return s.add(slot{text, true}) }
func (s *slots) own(text string) string    { return s.add(slot{text, false}) }

func (s *slots) add(next slot) string {
	if next.text == "" {
		return "" // so that {{if}} works
	}
	if *s == nil {
		*s = make(slots, 0, 16)
	}
	*s = append(*s, next)
	if len(*s) <= len(firstMarks) {
		return firstMarks[len(*s)-1]
	}
	return markOf(len(*s) - 1)
}

func markOf(slot int) string { return mark + strconv.Itoa(slot) + mark }

var firstMarks = func() (marks [32]string) {
	for i := range marks {
		marks[i] = markOf(i)
	}
	return marks
}()

// tryTemplates renders each phase with an empty and with a busy memory, so
// that a mistake shows before any model is called.
func (e *Env) tryTemplates() error {
	const passage, question = "\ue000", "\ue001"
	if text, err := e.templates.render("document", document{1, task.Passage{Title: "t", Text: passage, Speaker: "s", Time: time.Unix(1, 0)}}); err != nil {
		return err
	} else if !strings.Contains(text, passage) {
		return fmt.Errorf("template document never shows %s", "{{.Text}}")
	}
	t := &Task{env: e, chunks: []string{passage}, questions: []string{question}, prefixes: map[prefixKey]func() prefix{}}
	for _, busy := range []bool{false, true} {
		ep := t.Reset()
		for _, need := range []struct{ text, field string }{{passage, "{{.Chunk}}"}, {question, "{{.Question}}"}} {
			phase, _ := ep.at()
			var matches []store.Match
			if busy {
				ep.memory.Scratchpad.Write("a")
				ep.memory.Query.Write("a")
				ep.tries, ep.refused = e.extraTries(phase), []refusal{{"a", trajectory.Malformed}}
				matches = []store.Match{{ID: 1, Text: "a"}}
			}
			o, err := ep.show(matches)
			if err != nil {
				return err
			}
			if _, user := o.Messages(nil); !strings.Contains(user, need.text) {
				return fmt.Errorf("template %s never shows %s", phase, need.field)
			}
			ep.advance()
		}
	}
	return e.tryAct(question, passage)
}

// tryAct renders a web task's step after each kind of call, and with none left.
func (e *Env) tryAct(question, found string) error {
	ep := (&Task{env: e, questions: []string{question}, web: true, prefixes: map[prefixKey]func() prefix{}}).Reset()
	var matches []store.Match
	for _, b := range []browser{
		{},
		{last: finding{Searched: true, Asked: "a", Text: found}},
		{last: finding{Opened: true, Asked: "a", Problem: "a"}},
		{last: finding{Opened: true, Asked: "a", Text: found, Part: 1, Parts: 2}, calls: e.config.WebCalls},
	} {
		ep.browser = b
		o, err := ep.show(matches)
		if err != nil {
			return err
		}
		if _, user := o.Messages(nil); !strings.Contains(user, question) || !strings.Contains(user, b.last.Text) {
			return fmt.Errorf("template act must show %s and %s", "{{.Question}}", "{{.Last.Text}}")
		}
		matches, ep.refused = []store.Match{{ID: 1, Text: "a"}}, []refusal{{"a", trajectory.Malformed}}
	}
	return nil
}

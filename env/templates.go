package env

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"text/template"
)

//go:embed templates/*.tmpl templates/short/*.tmpl
var templateFiles embed.FS

var templateNames = []string{"system", "document", "read", "answer", "actions", "memory", "act", "play"}

// DefaultTemplates returns the built-in prompts by name, in the syntax of
// text/template: "read" and "answer" are the steps of a task with documents,
// and include "actions" and "memory"; "act" is a step of a web task, and "play"
// one in any other environment; "document" is one document; "system" is the
// system message, which is left out when empty.
func DefaultTemplates() map[string]string { return embedded("templates") }

// ShortTemplates is [DefaultTemplates] for small models: the steps of a task
// with documents, and "play", have a few lines of instructions and an example.
func ShortTemplates() map[string]string {
	sources := DefaultTemplates()
	maps.Copy(sources, embedded("templates/short"))
	return sources
}

func embedded(dir string) map[string]string {
	sources := map[string]string{}
	files, _ := fs.Glob(templateFiles, dir+"/*.tmpl") // the pattern is valid
	for _, file := range files {
		source, _ := templateFiles.ReadFile(file) // just listed
		sources[strings.TrimSuffix(path.Base(file), ".tmpl")] = string(source)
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

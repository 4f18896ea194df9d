package datasets

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// field is a value somewhere in a record. Its methods take any reasonable
// spelling of what they are asked for. On anything else they return a zero
// value and keep the record's first error, so a reader checks once, at its end.
type field struct {
	value  any // nil if absent or null
	parent *field
	key    string
	index  int // in the parent, if key is empty
	record *record
}

// root returns the whole record as a field, with an error of its own.
func (r record) root() *field { return &field{value: r.fields, record: &r} }

// note tells the user something about f's record.
func (f *field) note(kind string) { f.record.notes.count(kind, f.record.at) }

func (f *field) err() error { return f.record.err }

// fail records that f is wrong, in a sentence of which f's path is the subject.
func (f *field) fail(format string, args ...any) {
	if f.record.err == nil {
		f.record.err = f.record.at.errorf("%s %s", strconv.Quote(f.path()), fmt.Sprintf(format, args...))
	}
}

func (f *field) path() string {
	switch {
	case f.parent == nil:
		return ""
	case f.key == "":
		return fmt.Sprintf("%s[%d]", f.parent.path(), f.index)
	}
	return strings.TrimPrefix(f.parent.path()+"."+f.key, ".")
}

func (f *field) want(what string) {
	switch v := f.value.(type) {
	case nil:
		f.fail("is missing; it should be %s", what)
	case string:
		f.fail("is %s; it should be %s", quote(v), what)
	case []any:
		f.fail("is a list of %d; it should be %s", len(v), what)
	case map[string]any:
		f.fail("is an object; it should be %s", what)
	case []byte:
		f.fail("is not UTF-8; it should be %s", what)
	default:
		f.fail("is %v; it should be %s", v, what)
	}
}

func (f *field) absent() bool { return f.value == nil }

func (f *field) isList() bool { _, ok := f.value.([]any); return ok }

func (f *field) isObject() bool { _, ok := f.value.(map[string]any); return ok }

func (f *field) has(key string) bool {
	object, _ := f.value.(map[string]any)
	return object[key] != nil
}

func (f *field) keys() []string {
	object, _ := f.value.(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

// get returns the value of key, or else of the first of its other names that has one.
func (f *field) get(key string, otherNames ...string) *field {
	object, ok := f.value.(map[string]any)
	if !ok {
		f.want("an object")
	}
	for _, name := range otherNames {
		if object[key] == nil && object[name] != nil {
			key = name
		}
	}
	return &field{value: object[key], parent: f, key: key, record: f.record}
}

func (f *field) list() []*field {
	values, ok := f.value.([]any)
	if !ok {
		f.want("a list")
	}
	fields, items := make([]field, len(values)), make([]*field, len(values))
	for i, v := range values {
		fields[i] = field{value: v, parent: f, index: i, record: f.record}
		items[i] = &fields[i]
	}
	return items
}

// unpacked parses a list or an object that an export has stored as a string.
func (f *field) unpacked() *field {
	if s, ok := f.value.(string); ok && checkLimits([]byte(s)) == nil {
		if v, _, err := parse([]byte(s)); err == nil {
			f.value = v
		}
	}
	return f
}

// text returns a string, or a number as it was written.
func (f *field) text() string {
	switch v := f.value.(type) {
	case string:
		return v
	case json.Number:
		// pandas makes 2022 into 2022.0, which scorers would read as 20220.
		return strings.TrimSuffix(v.String(), ".0")
	}
	f.want("text")
	return ""
}

// required returns trimmed text that may not be blank.
func (f *field) required() string {
	s := strings.TrimSpace(f.text())
	if s == "" {
		f.fail("is blank")
	}
	return s
}

func (f *field) optionalText() string {
	if f.absent() {
		return ""
	}
	return f.text()
}

// label returns an optional name that rules depend on, such as "musique", in
// lower case.
func (f *field) label() string { return strings.ToLower(strings.TrimSpace(f.optionalText())) }

// texts returns a list of texts, a single one as a list, or nil if f is absent.
func (f *field) texts() []string {
	if f.absent() {
		return nil
	}
	if !f.isList() {
		return []string{f.text()}
	}
	var texts []string
	for _, item := range f.list() {
		texts = append(texts, item.text())
	}
	return texts
}

func (f *field) flag(ifAbsent bool) bool {
	if f.absent() {
		return ifAbsent
	}
	b, err := strconv.ParseBool(strings.TrimSuffix(fmt.Sprint(f.value), ".0"))
	if err != nil {
		f.want("true or false")
	}
	return b
}

// quote makes a user's text short and safe for a one-line message.
func quote(s string) string {
	if runes := []rune(s[:min(len(s), 400)]); len(runes) > 60 {
		s = string(runes[:60]) + "…"
	}
	return strconv.Quote(s)
}

func quoteAll(names []string) string {
	var quoted []string
	for _, name := range names[:min(len(names), 12)] {
		quoted = append(quoted, quote(name))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

package settings

import (
	"slices"
	"strings"
)

// A Scope is a kind of stored work. Its words make up a `fixed` tag.
type Scope string

const (
	// Run is a run folder, which refuses to resume under another value.
	Run Scope = "run"
	// Train is the same, for a folder of `grpo train` only.
	Train Scope = "train"
	// Eval is an evaluation's stored answers, which serve only the same value.
	Eval Scope = "eval"
	// Checkpoint records the value, and is evaluated with it.
	Checkpoint Scope = "checkpoint"
	// Memory is a memory system's saved file, which serves only the same value.
	Memory Scope = "memory"
)

// Scopes returns the kinds of stored work that depend on s.
func (s Setting) Scopes() (scopes []Scope) {
	for word := range strings.FieldsSeq(s.fixed) {
		if word != "no" {
			scopes = append(scopes, Scope(word))
		}
	}
	return scopes
}

// FirstRelease reports whether s has the `v1` tag.
func (s Setting) FirstRelease() bool {
	_, ok := s.Tag.Lookup("v1")
	return ok
}

// Fixed returns the settings that one kind of stored work depends on.
func (l List) Fixed(scope Scope) List {
	return l.Where(func(s Setting) bool { return slices.Contains(s.Scopes(), scope) })
}

// Pinned leaves out each setting that came after the first release and has its
// default, so that adding a setting voids nothing that users have stored.
func (l List) Pinned() List {
	return l.Where(func(s Setting) bool { return s.FirstRelease() || s.String() != s.Default().String() })
}

// Pins returns the values that are stored to tell whether work can be resumed.
func (l List) Pins() map[string]string { return l.Pinned().Values() }

// SetPin gives s the value that [List.Pins] stored, where spaces part the items of a list.
func (s Setting) SetPin(text string) error {
	if s.IsList() {
		return s.SetList(strings.Fields(strings.Trim(text, "[]")))
	}
	return s.Set(text)
}

// Package ops parses a completion into actions and applies them, in order, to
// a memory. Training and evaluation share it. It knows nothing of prompts,
// tasks or gold answers.
package ops

import (
	"cmp"
	"strings"

	"github.com/memroll/memroll/trajectory"
)

// Dialect is a spelling of the actions.
type Dialect string

// The dialects.
const (
	// Paper has the tags of the AtomMem paper. An entry is named by its id.
	Paper Dialect = "paper"
	// Released has the tags of the AtomMem authors' code and checkpoint. An
	// entry is named by its position in the list just shown.
	Released Dialect = "released"
)

// tagNames has the paper's and the released name of each operation that every environment has.
var tagNames = map[trajectory.Op][2]string{
	trajectory.Create:     {"create_memory", "add_memory"},
	trajectory.Read:       {"read_memory", "update_query"},
	trajectory.Update:     {"update_memory", "modify_memory"},
	trajectory.Delete:     {"delete_memory", "delete_memory"},
	trajectory.Scratchpad: {"update_scratchpad", "update_memory"},
	trajectory.Answer:     {"answer", "final_answer"},
}

// Tag returns the name of op's tag, such as "create_memory". A move that an
// environment adds has its own name for a tag, in both dialects.
func (d Dialect) Tag(op trajectory.Op) string {
	name := tagNames[op][0]
	if d == Released {
		name = tagNames[op][1]
	}
	return cmp.Or(name, string(op))
}

// A tag is an operation's in one completion.
type tag struct {
	op   trajectory.Op
	name string
	// closer is the length of the completion from the next closing tag on, or -1
	// if there is none, so that a run of opening tags does not search the rest once each.
	closer int
}

// form is how an opening tag is written.
type form int

const (
	notATag form = iota
	bare
	attributed  // <name id="1">
	selfClosing // <name/> or <name id="1"/>
)

// cutOpening removes t's opening tag from the start of s, which is a "<".
func (t tag) cutOpening(s string) (rest string, f form) {
	rest, ok := cutFold(s[len("<"):], t.name)
	if !ok || rest == "" || !strings.ContainsAny(rest[:1], ">/=: \t\r\n") {
		return s, notATag
	}
	quoted := false
	for i := range len(rest) {
		c := rest[i]
		switch {
		case c == '"':
			quoted = !quoted
		case c == '<' && !quoted:
			return s, notATag
		case c != '>':
		case strings.TrimSpace(rest[:i]) == "":
			return rest[i+1:], bare
		case rest[i-1] == '/':
			return rest[i+1:], selfClosing
		default:
			return rest[i+1:], attributed
		}
	}
	return s, notATag
}

// afterOpening returns what follows t's first opening tag in s.
func (t tag) afterOpening(s string) (rest string, f form) {
	for {
		at := strings.IndexByte(s, '<')
		if at < 0 {
			return "", notATag
		}
		rest, f = t.cutOpening(s[at:])
		if f != notATag {
			return rest, f
		}
		s = s[at+1:]
	}
}

// cutFold is strings.CutPrefix for a lower-case ASCII prefix in any case.
func cutFold(s, prefix string) (string, bool) {
	if len(s) < len(prefix) || !strings.EqualFold(s[:len(prefix)], prefix) {
		return s, false
	}
	return s[len(prefix):], true
}

// closing returns the offset of t's first closing tag in rest, or -1.
func (t *tag) closing(rest string) int {
	for from := 0; t.closer == 0 || t.closer > len(rest); {
		at := strings.Index(rest[from:], "</")
		if at < 0 {
			t.closer = -1
			break
		}
		from += at + len("</")
		if after, ok := cutFold(rest[from:], t.name); ok && strings.HasPrefix(after, ">") {
			t.closer = len(rest) - from + len("</")
		}
	}
	if t.closer < 0 {
		return -1
	}
	return len(rest) - t.closer
}

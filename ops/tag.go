package ops

import (
	"strings"

	"github.com/memroll/memroll/trajectory"
)

type tag struct {
	op          trajectory.Op
	open, close string // "<name" and "</name>"
}

func newTag(op trajectory.Op, name string) tag {
	return tag{op: op, open: "<" + name, close: "</" + name + ">"}
}

// form is how an opening tag is written.
type form int

const (
	notATag form = iota
	bare
	attributed  // <name id="1">
	selfClosing // <name/> or <name id="1"/>
)

// cutOpening removes t's opening tag from the start of s.
func (t tag) cutOpening(s string) (rest string, f form) {
	rest, ok := cutFold(s, t.open)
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

// indexTag returns the offset of the first tag in s, in any case, or -1.
func indexTag(s, tag string) int {
	for from := 0; ; from++ {
		at := strings.IndexByte(s[from:], '<')
		if at < 0 {
			return -1
		}
		from += at
		if _, ok := cutFold(s[from:], tag); ok {
			return from
		}
	}
}

package datasets

import (
	"regexp"
	"strconv"
	"strings"
)

// answers is [field.texts], also for a list of texts that an export has printed
// into a string, as JSON or as Python does. Any other text, such as [1, 2], is
// an answer as it stands.
func (f *field) answers() []string {
	s, _ := f.value.(string)
	list, printed := pythonList(s)
	// A list of texts in JSON is one in Python too, but for some of its escapes.
	if printed && !f.unpacked().isList() {
		return list
	}
	return f.texts()
}

// pythonString matches the next item of a list that Python has printed.
var pythonString = regexp.MustCompile(`(?s)^\s*(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")\s*(?:,|$)`)

// pythonList reads a list of texts as Python prints it.
func pythonList(s string) (texts []string, ok bool) {
	s, opened := strings.CutPrefix(strings.TrimSpace(s), "[")
	s, closed := strings.CutSuffix(s, "]")
	if !opened || !closed {
		return nil, false
	}
	for !blank(s) {
		m := pythonString.FindStringSubmatch(s)
		if m == nil {
			return nil, false
		}
		texts, s = append(texts, unescapePython(m[1]+m[2])), s[len(m[0]):]
	}
	return texts, true
}

// unescapePython keeps the backslash of an unknown escape, as Python does.
func unescapePython(s string) string {
	var b strings.Builder
	for s != "" {
		var quote byte
		if strings.HasPrefix(s, `\'`) || strings.HasPrefix(s, `\"`) {
			quote = s[1]
		}
		r, _, rest, err := strconv.UnquoteChar(s, quote)
		if err != nil {
			r, rest = rune(s[0]), s[1:]
		}
		b.WriteRune(r)
		s = rest
	}
	return b.String()
}

// Package latex reads the LaTeX in which models that were trained on
// mathematics wrap a short answer. It leaves formulas, such as \frac, alone.
package latex

import (
	"regexp"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	box = regexp.MustCompile(`\\(?:boxed|fbox|framebox)\s*\{`)
	// style matches a command that only sets how its argument looks.
	style = regexp.MustCompile(`\\(?:text(?:bf|it|rm|sf|tt|sc|sl|up|normal)?|math(?:bf|it|rm|sf|tt|normal)|boldsymbol|bm|emph|underline|operatorname|[mh]box)\s*\{`)
)

// Answer returns as plain text what the last \boxed{…} of text holds, or all of
// text if it has no box. If the box is not closed, it returns text and false.
func Answer(text string) (answer string, closed bool) {
	if !strings.Contains(text, `\`) {
		return text, true
	}
	boxes := box.FindAllStringIndex(text, -1)
	if boxes == nil && !style.MatchString(text) {
		return text, true // a path, perhaps
	}
	if boxes == nil {
		return plain(text), true
	}
	inside := text[boxes[len(boxes)-1][1]:]
	depth := 1
	for i := range len(inside) {
		switch inside[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if depth == 0 {
			return plain(inside[:i]), true
		}
	}
	return text, false
}

var (
	thousands = regexp.MustCompile(`(\d)(?:\\,|\{,\}|,\\!)(\d{3})`)
	switches  = regexp.MustCompile(`\\(?:displaystyle|textstyle|bf|it|rm|left|right)\b`)
	accent    = regexp.MustCompile("\\\\(['`^\"~])(?:\\{(\\pL)\\}|(\\pL))")
	accents   = map[string]string{"'": "\u0301", "`": "\u0300", "^": "\u0302", `"`: "\u0308", "~": "\u0303"}
	spellings = strings.NewReplacer(`\,`, " ", `\;`, " ", `\:`, " ", `\ `, " ", "~", " ", `\qquad`, " ", `\quad`, " ", `\!`, "",
		`\%`, "%", `\&`, "&", `\$`, "$", `\#`, "#", `\_`, "_", `^\circ`, "°", `^{\circ}`, "°")
)

func plain(text string) string {
	text = accent.ReplaceAllStringFunc(unstyled(text), func(s string) string {
		m := accent.FindStringSubmatch(s)
		return norm.NFC.String(m[2] + m[3] + accents[m[1]])
	})
	for range 2 { // neighbouring matches share a digit
		text = thousands.ReplaceAllString(text, "$1,$2")
	}
	return strings.Join(strings.Fields(spellings.Replace(switches.ReplaceAllString(text, ""))), " ")
}

// unstyled drops each style command and its braces.
func unstyled(text string) string {
	var b strings.Builder
	var dropped []bool // for each open brace
	styles := style.FindAllStringIndex(text, -1)
	for i := 0; i < len(text); i++ {
		switch {
		case len(styles) > 0 && styles[0][0] == i:
			i, styles, dropped = styles[0][1]-1, styles[1:], append(dropped, true)
			continue
		case text[i] == '{':
			dropped = append(dropped, false)
		case text[i] == '}' && len(dropped) > 0:
			drop := dropped[len(dropped)-1]
			dropped = dropped[:len(dropped)-1]
			if drop {
				continue
			}
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

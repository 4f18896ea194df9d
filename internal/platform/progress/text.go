package progress

import (
	"fmt"
	"strings"
	"unicode"
)

// Count writes a number with its noun, such as "1 task" or "2 tasks".
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

// Short writes a count in a few characters, such as 1.2M.
func Short(n int64) string {
	switch {
	case n >= 1e9:
		return fmt.Sprintf("%.1fB", float64(n)/1e9)
	case n >= 1e6:
		return fmt.Sprintf("%.1fM", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	case n >= 1e3:
		return fmt.Sprintf("%d,%03d", n/1000, n%1000)
	}
	return fmt.Sprint(n)
}

// OneLine makes s, which may quote a file or a server, safe to show as one
// line of a terminal.
func OneLine(s string) string { return harmless(strings.ReplaceAll(strings.TrimSpace(s), "\n", "; ")) }

func harmless(s string) string {
	return strings.Map(func(r rune) rune {
		if Steers(r) {
			return ' '
		}
		return r
	}, s)
}

// Steers reports whether r controls a terminal or reorders the text around it.
func Steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

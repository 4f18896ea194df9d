package progress

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"unicode"
)

// Logger returns a logger that prints each message as one plain line.
func (d *Display) Logger() *slog.Logger { return slog.New(handler{d}) }

type handler struct{ display *Display }

func (handler) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelInfo }
func (h handler) WithAttrs([]slog.Attr) slog.Handler         { return h }
func (h handler) WithGroup(string) slog.Handler              { return h }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	level := ""
	if r.Level >= slog.LevelWarn {
		level = "warning: "
	}
	_, err := fmt.Fprintln(h.display, level+OneLine(r.Message))
	return err
}

// OneLine makes s, which may quote a file or a server, safe to show as one
// line of a terminal.
func OneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if Steers(r) {
			return ' '
		}
		return r
	}, strings.ReplaceAll(strings.TrimSpace(s), "\n", "; "))
}

// Steers reports whether r controls a terminal or reorders the text around it.
func Steers(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control)
}

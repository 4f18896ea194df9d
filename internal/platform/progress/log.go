package progress

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Routine marks a message that may come thousands of times, such as that of a
// retry. If its traceback is known, only the 10th, the 100th and so on are shown.
var Routine = slog.Bool("routine", true)

// mostTracebacks bounds the tracebacks that a display remembers.
const mostTracebacks = 10_000

// Logger returns a logger that prints each message as one plain line. A
// traceback follows it, unless it has been shown before.
func (d *Display) Logger() *slog.Logger { return slog.New(handler{d}) }

type handler struct{ display *Display }

func (handler) Enabled(_ context.Context, l slog.Level) bool { return l >= slog.LevelInfo }
func (h handler) WithAttrs([]slog.Attr) slog.Handler         { return h }
func (h handler) WithGroup(string) slog.Handler              { return h }

func (h handler) Handle(_ context.Context, r slog.Record) error {
	text := Readable(r.Message)
	message, traceback := fault.SplitTraceback(text)
	if n := h.display.count(traceback); n > 1 {
		if isRoutine(r) && strings.TrimRight(fmt.Sprint(n), "0") != "1" {
			return nil
		}
		text = fmt.Sprintf("%s (%d times so far; the traceback is above)", message, n)
	}
	if r.Level >= slog.LevelWarn {
		text = "warning: " + text
	}
	_, err := fmt.Fprintln(h.display, text)
	return err
}

func isRoutine(r slog.Record) (is bool) {
	r.Attrs(func(a slog.Attr) bool {
		is = a.Equal(Routine)
		return !is
	})
	return is
}

// count returns how often a traceback has come, with this time. Two are alike if
// their frames and their exceptions' types are, as the text often quotes a task.
func (d *Display) count(traceback []string) int {
	if len(traceback) == 0 {
		return 0
	}
	var frames []byte
	inText := false
	for _, line := range traceback {
		if strings.HasPrefix(line, "  File ") || !inText {
			place, _, hasText := strings.Cut(line, ": ")
			frames, inText = fmt.Appendln(frames, place), hasText && !strings.HasPrefix(line, " ")
		}
	}
	key := sha256.Sum256(frames)
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.tracebacks) > mostTracebacks {
		clear(d.tracebacks)
	}
	d.tracebacks[key]++
	return d.tracebacks[key]
}

// Readable is [OneLine], except that a traceback keeps its lines.
func Readable(text string) string {
	message, traceback := fault.SplitTraceback(text)
	for i, line := range traceback {
		traceback[i] = harmless(line)
	}
	return fault.WithTraceback(OneLine(message), strings.Join(traceback, "\n"))
}

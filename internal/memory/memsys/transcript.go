package memsys

import (
	"strings"

	"github.com/memroll/memroll/task"
)

// Transcript returns passages as a model reads them, one after another. It
// gives a title, or a time in the layout, only where it changes.
func Transcript(passages []task.Passage, layout string) string {
	var b strings.Builder
	var previous task.Passage
	for i, p := range passages {
		if i > 0 {
			b.WriteByte('\n')
		}
		if p.Title != "" && p.Title != previous.Title {
			b.WriteString(p.Title + "\n")
		}
		if !p.Time.IsZero() && !p.Time.Equal(previous.Time) {
			b.WriteString("[" + p.Time.Format(layout) + "] ")
		}
		if p.Speaker != "" {
			b.WriteString(p.Speaker + ": ")
		}
		b.WriteString(p.Text)
		previous = p
	}
	return b.String()
}

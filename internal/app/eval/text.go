package eval

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/memroll/memroll/internal/platform/progress"
)

// Notes go below the tables.
func (s Summary) Notes() (notes []string) {
	for _, name := range s.Order {
		r := s.Systems[name]
		note := func(format string, args ...any) { notes = append(notes, name+fmt.Sprintf(format, args...)) }
		// An exact match needs no verdict, so those that lack one lean to being wrong.
		if r.Unjudged > 0 && r.Accuracy != nil {
			right, all := *r.Accuracy*float64(r.Scored), float64(r.Scored+r.Unjudged)
			note(": %d answers that are no exact match got no verdict. With them its accuracy lies between %s and %s, and its comparisons are in doubt too.",
				r.Unjudged, percent(new(right/all)), percent(new((right+float64(r.Unjudged))/all)))
		}
		if r.NoSignal != "" {
			note(" (no signal): %s.", r.NoSignal)
		}
		if r.Overflowed > 0 {
			note(": questions that count as wrong because its own memory filled the context: %d.", r.Overflowed)
		}
		if r.Trimmed > 0 {
			note(": answers for which the last units were cut to fit the context: %d.", r.Trimmed)
		}
		if u := r.Unparsed; u != nil {
			note(": requests that got no usable JSON in two tries: %d in reading and %d in answering. It went on without those replies.", u.Reading, u.Answering)
		}
	}
	return notes
}

// Print writes the tables for a terminal.
func (s Summary) Print(w io.Writer) error {
	var b strings.Builder
	for _, t := range s.Tables() {
		columns := tabwriter.NewWriter(&b, 0, 0, 3, ' ', 0)
		fmt.Fprintln(&b, t.Title)
		for _, cells := range t.Cells {
			fmt.Fprintln(columns, "  "+strings.Join(mapped(cells, progress.OneLine), "\t"))
		}
		_ = columns.Flush() // a Builder cannot fail
		fmt.Fprintln(&b)
	}
	for _, note := range s.Notes() {
		fmt.Fprintln(&b, progress.OneLine(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

var markup = strings.NewReplacer(`\`, `\\`, "|", `\|`, "<", "&lt;", "&", "&amp;", "](", `]\(`, "*", `\*`, "`", "\\`")

// markdown writes the same tables as [Summary.Print].
func (s Summary) markdown(w io.Writer) error {
	var b strings.Builder
	plain := func(cell string) string { return markup.Replace(progress.OneLine(cell)) }
	fmt.Fprintf(&b, "# rollout %s\n\nModel: %s. Embedder: %s.", s.Command, plain(s.Model), plain(s.Embedder))
	if s.Judge != "" {
		fmt.Fprintf(&b, " Judge: %s.", plain(s.Judge))
	}
	fmt.Fprintf(&b, " Seed: %d.\n", s.Seed)
	for _, t := range s.Tables() {
		fmt.Fprintf(&b, "\n%s.\n\n", t.Title)
		for i, cells := range t.Cells {
			fmt.Fprintf(&b, "| %s |\n", strings.Join(mapped(cells, plain), " | "))
			if i == 0 {
				fmt.Fprintln(&b, strings.Repeat("| --- ", len(cells))+"|")
			}
		}
	}
	for _, note := range s.Notes() {
		fmt.Fprintf(&b, "\n%s\n", plain(note))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// Text returns the tables, and a last line that counts the answers in dir.
func (s Summary) Text(dir string) string {
	var b strings.Builder
	_ = s.Print(&b) // a builder never fails
	var scored, failed int
	for _, r := range s.Systems {
		scored += r.Scored
		failed += r.Failed
	}
	return fmt.Sprintf("%s%s: %d answers scored, %d failed; %d were on record already", &b, dir, scored, failed, s.Reused)
}

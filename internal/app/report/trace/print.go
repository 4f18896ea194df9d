package trace

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/trajectory"
)

// Visible spells out each character that could steer a terminal or reorder a
// line. The page's script does the same.
func Visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r != '\t' && progress.Steers(r) {
			fmt.Fprintf(&b, "⟨U+%04X⟩", r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// printer writes lines whose margin is ours alone, so no text can pass for a heading.
type printer struct{ strings.Builder }

func (p *printer) line(format string, args ...any) {
	p.WriteString(Visible(fmt.Sprintf(format, args...)) + "\n")
}

func (p *printer) field(label, text string) {
	for line := range strings.Lines(text) {
		p.line("  %-14s │ %s", label, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		label = ""
	}
}

func (p *printer) note(label string, n Note) {
	if n.Gold {
		label += " *"
	}
	p.field(label, n.Text)
}

func (p *printer) passage(label string, shown Passage) {
	var text strings.Builder
	for _, s := range shown.Spans {
		if s.Evidence {
			s.Text = "⟦" + s.Text + "⟧"
		}
		text.WriteString(s.Text)
	}
	p.field(label, shown.Label+"\n"+text.String())
}

// Print writes one member's trajectory as plain text. With prompts, each step's
// whole prompt takes the place of its parts, where it is known.
func (g Group) Print(w io.Writer, member int, prompts bool) error {
	var p printer
	m := g.Members[member]
	p.line("%s · task %s", g.Title, g.TaskID)
	p.line("%s: %s", m.Name, m.Result)
	p.field("task", g.Fields)
	for i, q := range g.Questions {
		p.field(fmt.Sprint("question ", i+1), q.Text)
		p.field("gold", strings.Join(q.Golds, "\n"))
		if len(q.Golds) == 0 {
			p.field("gold", "(unanswerable)")
		}
		for _, e := range q.Evidence {
			p.passage("evidence", e)
		}
	}
	entries := map[int]Note{}
	for i, s := range m.Steps {
		p.line("")
		p.line("%s", join(fmt.Sprint("step ", s.Number), strings.TrimPrefix(s.Stage.Title, fmt.Sprint("Step ", s.Number)), s.Facts))
		switch {
		case prompts && len(s.Prompt) == 2:
			p.field("prompt", s.Prompt[0]+g.Chunks[*s.Chunk].Text()+s.Prompt[1])
		case prompts && len(s.Prompt) == 1:
			p.field("prompt", s.Prompt[0])
		default:
			if s.Chunk != nil && (i == 0 || m.Steps[i-1].Stage != s.Stage) {
				p.passage("shown", g.Chunks[*s.Chunk])
			}
			p.found(s)
		}
		p.did(s, entries)
	}
	// A system whose reading left no steps may well have stored something.
	if len(entries) > 0 || g.Played || slices.ContainsFunc(m.Steps, func(s Step) bool { return !s.Stage.Asking }) {
		p.line("")
		p.line("the store ends with %s", progress.Count(len(entries), "entry", "entries"))
	}
	for _, id := range slices.Sorted(maps.Keys(entries)) {
		p.note(fmt.Sprint("#", id), entries[id])
	}
	if !g.Played {
		p.line("")
		p.line("⟦…⟧ is gold evidence, by the task's labels. * spells a gold answer, by a string heuristic.")
	}
	for _, note := range g.Notes {
		p.line("%s", note)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *printer) found(s Step) {
	p.field("shown", s.Seen)
	p.note("had notes", s.Scratchpad)
	p.field("had query", s.Query)
	for _, e := range s.Retrieved {
		p.note(numbered("retrieved", e.ID), e.Note)
	}
}

func (p *printer) did(s Step, entries map[int]Note) {
	p.field("thinks", s.Thinking)
	if len(s.Actions) == 0 {
		p.field("no action", s.Reply)
	}
	for _, a := range s.Actions {
		label := numbered(string(a.Op), a.ID)
		switch {
		case a.Outcome != trajectory.Applied:
			p.field(label, "(refused: "+string(a.Outcome)+") "+a.Text)
		case a.Op == trajectory.Delete:
			p.note(label, a.Was)
			delete(entries, a.ID)
		default:
			p.note(label, a.Note)
			p.note("  was", a.Was)
			if a.Op == trajectory.Create || a.Op == trajectory.Update {
				entries[a.ID] = a.Note
			}
		}
	}
	if s.Reward != nil {
		p.field("reward", fmt.Sprintf("%.6g", *s.Reward))
	}
	p.field("verdict", s.Verdict)
	p.field("warning", s.Warning)
}

func numbered(label string, id int) string {
	if id == 0 {
		return label
	}
	return fmt.Sprintf("%s #%d", label, id)
}

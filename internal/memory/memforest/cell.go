package memforest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Ref names a turn. No model sees either part.
type Ref struct {
	Session string `json:"session"`
	// Turn is an id that is unique within the session.
	Turn string `json:"turn"`
}

// piece is a turn, or a part of one that is longer than a cell.
type piece struct {
	Turn string `json:"turn"`
	// Digest is of the whole turn, to know it again.
	Digest  string    `json:"digest"`
	Title   string    `json:"title,omitempty"`
	Speaker string    `json:"speaker,omitempty"`
	Time    time.Time `json:"time,omitzero"`
	Text    string    `json:"text"`
}

// cell is consecutive turns of one session. A model sees it without its
// neighbours, so what is extracted owes nothing to any other turn.
type cell struct {
	id      int
	Session string  `json:"session"`
	Pieces  []piece `json:"pieces"`

	Extracted bool `json:"extracted,omitempty"`
	// Unparsed says that the model's replies could not be used.
	Unparsed bool `json:"unparsed,omitempty"`
	// Drafts wait for the other cells, so that ids do not follow the order of replies.
	Drafts []mention `json:"drafts,omitempty"`

	Summary string `json:"summary,omitempty"`
	// vector is of the summary, or of the text if that gave no facts.
	vector []float32
	facts  map[int]bool
}

func (c *cell) span() (s tree.Span) {
	for _, p := range c.Pieces {
		s = s.Join(tree.Span{Start: p.Time, End: p.Time})
	}
	return s
}

// text gives dates in the form in which the model is to write them.
func (c *cell) text() string {
	passages := lo.Map(c.Pieces, func(p piece, _ int) task.Passage {
		return task.Passage{Title: p.Title, Time: p.Time, Speaker: p.Speaker, Text: p.Text}
	})
	return memsys.Transcript(passages, "Monday 2006-01-02 15:04")
}

// turnsOf returns each turn of the cells once, in order.
func turnsOf(cells ...*cell) []Ref {
	return lo.Uniq(lo.FlatMap(cells, func(c *cell, _ int) []Ref {
		return lo.Map(c.Pieces, func(p piece, _ int) Ref { return Ref{c.Session, p.Turn} })
	}))
}

// digests returns those of all the turns that the forest holds.
func (f *Forest) digests() map[Ref]string {
	all := map[Ref]string{}
	for _, c := range f.cells {
		for _, p := range c.Pieces {
			all[Ref{c.Session, p.Turn}] = p.Digest
		}
	}
	return all
}

// sessionOf puts turns that name no session into one, and any other document
// into its own.
func sessionOf(d task.Document) string {
	switch {
	case d.Session != "":
		return d.Session
	case d.Speaker != "":
		return "#conversation"
	}
	return "#" + d.ID
}

// identify returns a document's name, and the digest by which it is known again.
func identify(d task.Document) (Ref, string) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %q", d.Title, d.Speaker, d.Time.Unix(), d.Text))
	return Ref{valid(sessionOf(d)), valid(d.ID)}, fmt.Sprintf("%.12x", digest)
}

// Added is what an Add or a Merge brought.
type Added struct {
	// Turns counts those that were new, and Forgotten those that were left out, as the forest had forgotten them.
	Turns, Forgotten int
	// Renamed has the new names of merged sessions whose own names other sessions had.
	Renamed map[string]string
}

// Add takes in turns or documents, in any order of time. It skips those that are
// blank, that the forest has, or that it was told to forget. If one has the
// session and id of another, nothing is added.
func (f *Forest) Add(ctx context.Context, documents []task.Document) (added Added, _ error) {
	held := f.digests()
	var cells []*cell
	open := map[string]*cell{}
	for _, d := range documents {
		ref, digest := identify(d)
		switch {
		case strings.TrimSpace(d.Title+d.Text) == "" || held[ref] == digest:
			continue
		case f.forgotten[tombstone(ref.Session, digest, d.Time)]:
			added.Forgotten++
			continue
		case held[ref] != "":
			return Added{}, fault.Inputf("session %q already has another turn with the id %q; rename the session or the turn, or forget the old one first", ref.Session, ref.Turn)
		}
		held[ref] = digest
		added.Turns++
		for i, text := range parts(valid(d.Text), f.settings.CellChars) {
			p := piece{ref.Turn, digest, valid(d.Title), oneLine(d.Speaker), d.Time, text}
			if open[ref.Session] == nil || i > 0 || f.ends(open[ref.Session], p) {
				open[ref.Session] = &cell{Session: ref.Session, facts: map[int]bool{}}
				cells = append(cells, open[ref.Session])
			}
			open[ref.Session].Pieces = append(open[ref.Session].Pieces, p)
		}
	}
	if added.Turns == 0 {
		return added, nil
	}
	for _, c := range cells {
		c.id = f.newID()
		f.cells[c.id] = c
		f.scopeNamed(name{session, c.Session}).Put(c.id, c.span())
	}
	f.state.Pending = true
	return added, f.save(ctx)
}

// valid makes a text what it will be once it has been saved and read back.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// ends reports whether next belongs in a new cell.
func (f *Forest) ends(c *cell, next piece) bool {
	length := func(p piece) int { return utf8.RuneCountInString(p.Text) }
	size := lo.SumBy(c.Pieces, length) + length(next)
	last, text := c.Pieces[len(c.Pieces)-1].Time, strings.ToLower(next.Text)
	return len(c.Pieces) >= f.settings.CellTurns || size > f.settings.CellChars ||
		!last.IsZero() && !next.Time.IsZero() && next.Time.Sub(last).Abs() > f.settings.CellGap ||
		slices.ContainsFunc(f.settings.TopicPhrases, func(phrase string) bool {
			return phrase != "" && strings.Contains(text, strings.ToLower(phrase))
		})
}

// parts cuts a text into parts of at most size characters: after a line or a
// sentence in the second half if there is one, else after a word. Only a text
// that is all blank gives a blank part.
func parts(text string, size int) (all []string) {
	rest := []rune(strings.TrimSpace(text))
	for len(rest) > size {
		word, sentence := 0, 0
		for at := size; at > size/2 && sentence == 0; at-- {
			if unicode.IsSpace(rest[at]) {
				word = max(word, at)
			}
			if rest[at] == '\n' || rest[at-1] == '。' || unicode.IsSpace(rest[at]) && strings.ContainsRune(".!?", rest[at-1]) {
				sentence = at
			}
		}
		cut := cmp.Or(sentence, word, size)
		all, rest = append(all, string(rest[:cut])), rest[cut:]
		for unicode.IsSpace(rest[0]) {
			rest = rest[1:]
		}
	}
	return append(all, string(rest))
}

package memforest

import (
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/memory/memforest/tree"
)

// Who a statement came from. A named speaker counts as a user.
const (
	fromUser      = "user"
	fromAssistant = "assistant"
	fromBoth      = "mixed"
	fromUnknown   = "unknown"
)

// Tags are what a model said of a fact besides its text and its time.
type Tags struct {
	Role        string   `json:"role"`
	Entities    []string `json:"entities,omitempty"`
	Topics      []string `json:"topics,omitempty"`
	Domains     []string `json:"domains,omitempty"`
	Attributes  []string `json:"attributes,omitempty"`
	Collections []string `json:"collections,omitempty"`
}

// mention is one statement of a fact, as it was extracted from one cell.
type mention struct {
	Cell   int    `json:"cell"`
	Text   string `json:"text"`
	Origin string `json:"origin"`
	// Speaker is the entity key of the user who said it, if one did.
	Speaker string `json:"speaker,omitempty"`
	Tags
	// Dated is the time that the statement is about, if it gives one, and Said is its cell's.
	Dated tree.Span `json:"dated,omitzero"`
	Said  tree.Span `json:"said,omitzero"`
}

// span is the mention's place in time. A date has no hour, so the day on which
// it was said would put it before all that was said earlier that day.
func (m mention) span() tree.Span {
	if m.Dated.Known() && m.Dated.String() != m.Said.String() {
		return m.Dated
	}
	return m.Said
}

// fact is the mentions that say one thing. Its text, tags and span are worked
// out from them and never stored, so nothing of a mention outlasts it.
type fact struct {
	id int
	// The first mention gives the text, both vectors and the domain.
	Mentions []mention `json:"mentions"`
	// Canonical says that it has been compared with the other facts.
	Canonical bool `json:"canonical,omitempty"`
	// Batch is shared by facts that came in one merge and are not canonical here
	// yet. They are in their trees, and differ from each other.
	Batch int `json:"batch,omitempty"`
	// Verdict waits for those on the other new facts. It is the id of the fact
	// that this one repeats, or distinct, or 0 if there is none yet.
	Verdict int `json:"verdict,omitempty"`

	vector, sceneVector []float32
	scenes              []*scope
}

func (x *fact) text() string { return x.Mentions[0].Text }

// indexed reports whether the fact belongs in the entity trees yet.
func (x *fact) indexed() bool { return x.Canonical || x.Batch != 0 }

func (x *fact) span() (s tree.Span) {
	for _, m := range x.Mentions {
		s = s.Join(m.span())
	}
	return s
}

// apart reports whether two facts state different dates. It goes by each
// mention, as a year or no date at all would otherwise join two occasions.
func (x *fact) apart(y *fact) bool {
	return slices.ContainsFunc(x.Mentions, func(m mention) bool {
		return m.Dated.Known() && slices.ContainsFunc(y.Mentions, func(o mention) bool { return m.Dated.Apart(o.Dated) })
	})
}

// timesShown bounds a line's times, of which the first and the latest are kept.
const timesShown = 6

// line returns the fact for a prompt that cannot be cut to fit.
func (x *fact) line() string {
	times := x.times()
	if len(times) > timesShown {
		times = slices.Replace(times, 1, len(times)-timesShown+1, "…")
	}
	return x.after(times)
}

func (x *fact) after(times []string) string { return tagged(strings.Join(times, "; "), x.text()) }

// times returns each of the fact's, in order. One span would hide that a state
// ended and came back.
func (x *fact) times() (times []string) {
	for _, m := range slices.SortedStableFunc(slices.Values(x.Mentions), func(a, b mention) int { return a.span().Compare(b.span()) }) {
		var when []string
		if m.Dated.Known() {
			when = append(when, m.Dated.String())
		}
		if m.Said.Known() {
			when = append(when, m.Said.End.Format("said 2006-01-02 15:04"))
		}
		if tag := strings.Join(when, ", "); tag != "" && !slices.Contains(times, tag) {
			times = append(times, tag)
		}
	}
	return times
}

// store puts a fact into the forest, and into the indexes that lead to it.
func (f *Forest) store(x *fact) {
	f.facts[x.id] = x
	for _, m := range x.Mentions {
		f.cells[m.Cell].facts[x.id] = true
	}
	if x.indexed() {
		f.index(x)
	}
}

// amend gives a fact other mentions, of which the first must be the same.
func (f *Forest) amend(x *fact, mentions []mention) {
	before, line, span := x.names(), x.line(), x.span()
	x.Mentions, f.changed[x.id] = mentions, true
	f.store(x)
	after, moved := x.names(), x.line() != line || x.span().Compare(span) != 0
	for key := range before {
		if _, kept := after[key]; !kept {
			f.unindex(x, key)
		} else if s := f.named[name{entity, key}]; moved && s != nil && s.Has(x.id) {
			s.Put(x.id, x.span())
		}
	}
	for _, s := range x.scenes {
		if moved {
			s.Put(x.id, x.span())
			s.centroid = nil
		}
	}
}

// dropFact takes a fact out of the forest, its trees and its indexes.
func (f *Forest) dropFact(x *fact) {
	for key := range x.names() {
		f.unindex(x, key)
	}
	for _, s := range x.scenes {
		f.take(s, x.id)
	}
	for _, m := range x.Mentions {
		delete(f.cells[m.Cell].facts, x.id)
	}
	delete(f.facts, x.id)
	f.changed[x.id] = true
}

package diagnose

import (
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/task"
)

// goldUnitsEach bounds the oracle's units for one document. A model's notes
// count as made from all that it was reading, so most are about something else.
const goldUnitsEach = 4

// Evidence returns the positions of q's evidence among t's documents.
func Evidence(t task.Task, q task.Question) (positions []int) {
	for i, d := range t.Documents {
		if slices.Contains(q.Evidence, d.ID) {
			positions = append(positions, i)
		}
	}
	return positions
}

// madeFrom returns the texts of the units that were made from a document.
func madeFrom(units []memsys.Unit, document int) (texts []string) {
	for _, u := range units {
		if slices.Contains(u.Sources, memsys.Source(document)) {
			texts = append(texts, u.Text)
		}
	}
	return texts
}

// Gold returns the units for the oracle, and the share of evidence preserved:
// the mean, over the evidence documents, of the share of a document's content
// words that are in those units. Of the units made from a document, they are
// the few that have most of its words.
func Gold(stored []memsys.Unit, t task.Task, evidence []int) (units []string, preserved float64) {
	for _, i := range evidence {
		text := t.Documents[i].Text
		wanted := content(text)
		kept := closestFirst(madeFrom(stored, i), wanted)
		kept = slices.DeleteFunc(kept[:min(len(kept), goldUnitsEach)], func(unit string) bool {
			return shared(content(unit), wanted) == 0 && !strings.Contains(unit, text)
		})
		for _, unit := range kept {
			if !slices.Contains(units, unit) {
				units = append(units, unit)
			}
		}
		switch {
		case len(wanted) > 0:
			preserved += float64(shared(wanted, content(strings.Join(kept, "\n")))) / float64(len(wanted))
		case len(kept) > 0:
			preserved++
		}
	}
	return units, preserved / float64(len(evidence))
}

// Recall returns the share of the evidence documents that a shown unit was made
// from and holds. A model's note counts as made from all that it was reading,
// so unless a unit quotes the document, one of its sentences must trace back to it.
func Recall(shown []memsys.Unit, t task.Task, evidence []int, corpus func() *Corpus) float64 {
	found := 0
	for _, i := range evidence {
		texts := madeFrom(shown, i)
		quotes := func(text string) bool { return strings.Contains(text, strings.TrimSpace(t.Documents[i].Text)) }
		if slices.ContainsFunc(texts, quotes) || len(texts) > 0 && corpus().cover(texts, []int{i}) {
			found++
		}
	}
	return float64(found) / float64(len(evidence))
}

package datasets

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
)

const maxValueLength = 200 // characters of a withdrawn value

func readWithdrawn(f *field) (withdrawn []task.Withdrawal) {
	if f.absent() {
		return nil
	}
	for _, w := range f.list() {
		noteUnknown(w, "values", "request", "questions")
		withdrawn = append(withdrawn, task.Withdrawal{
			Values:    w.get("values").texts(),
			Request:   w.get("request").text(),
			Questions: w.get("questions").texts(),
		})
	}
	return withdrawn
}

// checkWithdrawn says why a memory that forgets just what was asked could seem
// to keep a value, or one that forgets nothing could seem not to.
func checkWithdrawn(t task.Task) error {
	if len(t.Withdrawn) == 0 {
		return nil
	}
	documents, questions := map[string]int{}, map[string]bool{}
	for i, d := range t.Documents {
		documents[d.ID] = i
	}
	for _, q := range t.Questions {
		questions[q.ID] = true
	}
	for i, w := range t.Withdrawn {
		if err := checkWithdrawal(w, documents, questions); err != nil {
			return fmt.Errorf(`"withdrawn[%d]" %w`, i, err)
		}
	}
	find := reward.NewWithdrawn(t.Withdrawn)
	value := func(i int) string { return "the withdrawn value " + quote(t.Withdrawn[i].Values[0]) }
	for i, w := range t.Withdrawn {
		if found := find.In(w.Values...); len(found) > 1 {
			other := slices.DeleteFunc(found, func(j int) bool { return j == i })[0]
			return fmt.Errorf("%s has %s in it, so one would count as both; label each once, in words of its own", value(i), value(other))
		}
	}
	stated := make([]bool, len(t.Withdrawn))
	for at, d := range t.Documents {
		for _, i := range find.In(d.Title, d.Text, d.Speaker) {
			if request := t.Withdrawn[i].Request; at > documents[request] {
				return fmt.Errorf(`%s comes again in document %s, after its request %s; choose a more distinctive value, `+
					`or if that document is part of the request, name it in "request"`, value(i), quote(d.ID), quote(request))
			}
			stated[i] = true
		}
	}
	if i := slices.Index(stated, false); i >= 0 {
		return fmt.Errorf(`%s is in no document; add to "values" its spelling there, as whole words`, value(i))
	}
	for _, q := range t.Questions {
		if found := find.In(q.Text); len(found) > 0 {
			return fmt.Errorf("question %s gives away %s; ask without it", quote(q.ID), value(found[0]))
		}
		// An unanswerable question's answers are wrong ones, as in LoCoMo.
		if found := find.In(q.Answers...); len(found) > 0 && !q.Unanswerable {
			return fmt.Errorf(`question %s has %s in its answer, so to keep it would be right; `+
				`mark the question "unanswerable", or choose a more distinctive value`, quote(q.ID), value(found[0]))
		}
	}
	return nil
}

func checkWithdrawal(w task.Withdrawal, documents map[string]int, questions map[string]bool) error {
	if len(w.Values) == 0 {
		return errors.New(`has no values; add "values", the spellings of what is to be forgotten`)
	}
	for _, v := range w.Values {
		if !strings.ContainsFunc(v, func(r rune) bool { return unicode.In(r, unicode.L, unicode.N) }) {
			return fmt.Errorf("has the value %s, with no word in it; remove it", quote(v))
		}
		if utf8.RuneCountInString(v) > maxValueLength {
			return fmt.Errorf("has a value of more than %d characters; give just the detail, such as a name or a number", maxValueLength)
		}
	}
	if _, known := documents[w.Request]; !known {
		return fmt.Errorf("has the request %s, which is not the id of a document in its task", quote(w.Request))
	}
	for _, id := range w.Questions {
		if !questions[id] {
			return fmt.Errorf("has the question %s, which is not the id of a question in its task", quote(id))
		}
	}
	return nil
}

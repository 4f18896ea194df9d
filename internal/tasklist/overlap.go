package tasklist

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/task"
)

// Disjoint refuses held-out tasks that ask a question of the training tasks.
// Two questions are one if their words and one of their answers agree, whatever
// documents they were padded with. In synthetic tasks, whose few wordings recur
// by design, the documents must agree too.
func Disjoint(training, heldOut *List) error {
	type asked struct{ task, text string }
	held := map[[sha256.Size]byte]*asked{}
	for place := range heldOut.Len() {
		t, err := heldOut.Task(place)
		if err != nil {
			return err
		}
		for _, q := range t.Questions {
			a := &asked{t.ID, q.Text}
			for _, key := range identities(t, q) {
				held[key] = a
			}
		}
	}
	shared, example := map[*asked]bool{}, ""
	for place := range training.Len() {
		t, err := training.Task(place)
		if err != nil {
			return err
		}
		for _, q := range t.Questions {
			for _, key := range identities(t, q) {
				if a := held[key]; a != nil {
					if shared[a] = true; example == "" {
						example = fmt.Sprintf("%.80q (held-out task %s, training task %s)", a.text, a.task, t.ID)
					}
				}
			}
		}
	}
	if len(shared) > 0 {
		return fault.Inputf("the training tasks ask %d of the held-out questions, such as %s; take them out of one side, or set eval.allow_overlap", len(shared), example)
	}
	return nil
}

func identities(t task.Task, q task.Question) (keys [][sha256.Size]byte) {
	plain := func(s string) string {
		return strings.TrimRight(strings.Join(strings.Fields(strings.ToLower(s)), " "), "?？. ")
	}
	var documents []string
	if t.Dataset == "synth" {
		for _, d := range t.Documents {
			documents = append(documents, d.Text)
		}
	}
	answers := q.Answers
	if q.Unanswerable {
		answers = append(slices.Clip(answers), "")
	}
	for _, answer := range answers {
		keys = append(keys, sha256.Sum256(fmt.Appendf(nil, "%q %q %q", plain(q.Text), plain(answer), documents)))
	}
	return keys
}

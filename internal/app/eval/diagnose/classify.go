// Package diagnose says where a memory lost what a question needed. It sees
// gold answers and evidence, so nothing that it returns may reach a system,
// except as the oracle's units. It knows nothing of servers or files.
package diagnose

import (
	"context"
	"slices"
)

// Class is why an answer was wrong.
type Class string

// The classes.
const (
	NeverStored     Class = "never_stored"
	LostInUpdate    Class = "lost_in_update"
	Deleted         Class = "deleted"
	NotRetrieved    Class = "not_retrieved"
	AnsweredWrongly Class = "answered_wrongly"
	// NoAnswer and Overflowed are for a question that got no answer, whatever the memory held.
	NoAnswer   Class = "no_answer"
	Overflowed Class = "overflowed"
)

// Classes returns the classes in the order of a fact's way through a memory, and then those of no answer.
func Classes() []Class {
	return []Class{NeverStored, LostInUpdate, Deleted, NotRetrieved, AnsweredWrongly, NoAnswer, Overflowed}
}

// Texts are all that a policy wrote, by what became of it.
type Texts struct {
	// Shown were in a prompt of the question: entries and the scratchpad.
	Shown []string
	// Live entries were there to be found.
	Live []string
	// Deleted are the last texts of deleted entries.
	Deleted []string
	// Overwritten are earlier versions of entries and of the scratchpad.
	Overwritten []string
}

// Test reports whether texts, taken together, hold what a question needs.
type Test func(ctx context.Context, texts []string) (bool, error)

// Classify gives a wrong answer its class: it starts from what was shown, and
// adds what was live, deleted and overwritten until that is enough. A question
// that needs several facts thus gets the class of the one that got least far.
func Classify(ctx context.Context, t Texts, enough Test) (Class, error) {
	var texts []string
	for _, stage := range []struct {
		adds  []string
		class Class
	}{{t.Shown, AnsweredWrongly}, {t.Live, NotRetrieved}, {t.Deleted, Deleted}, {t.Overwritten, LostInUpdate}} {
		if len(stage.adds) == 0 {
			continue
		}
		texts = slices.Concat(texts, stage.adds)
		if ok, err := enough(ctx, texts); ok || err != nil {
			return stage.class, err
		}
	}
	return NeverStored, nil
}

package tasklist

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/task"
)

// Tasks is a [List], or one file's tasks.
type Tasks interface {
	Len() int
	Task(place int) (task.Task, error)
}

func each(tasks Tasks, visit func(task.Task)) error {
	for place := range tasks.Len() {
		t, err := tasks.Task(place)
		if err != nil {
			return err
		}
		visit(t)
	}
	return nil
}

// Seen is training tasks, known by their digests. It holds the one rule by which
// every command finds an overlap. The zero value is empty.
type Seen struct {
	questions map[string]*seenTask
	parts     map[string][]*seenTask
}

type seenTask struct {
	id    string
	parts [2]int // for each way to cut a conversation
}

// Add notes a training task by what [Digests] gave for it.
func (s *Seen) Add(id string, questions, parts []string) {
	if s.questions == nil {
		s.questions, s.parts = map[string]*seenTask{}, map[string][]*seenTask{}
	}
	t := &seenTask{id: id}
	for _, digest := range questions {
		s.questions[digest] = t
	}
	for _, digest := range parts {
		s.parts[digest] = append(s.parts[digest], t)
		t.parts[cutOf(digest)]++
	}
}

// addNew notes t, and reports true, unless all of its digests are known.
func (s *Seen) addNew(t TrainedTask) bool {
	isNew := slices.ContainsFunc(t.Questions, func(digest string) bool { return s.questions[digest] == nil }) ||
		slices.ContainsFunc(t.Parts, func(digest string) bool { return s.parts[digest] == nil })
	if isNew {
		s.Add(t.ID, t.Questions, t.Parts)
	}
	return isNew
}

// AddTask notes a training task.
func (s *Seen) AddTask(t task.Task) {
	questions, parts := Digests(t)
	s.Add(t.ID, questions, parts)
}

// Disjoint refuses held-out tasks that overlap the training tasks.
func Disjoint(training Tasks, heldOut ...Tasks) error {
	if len(heldOut) == 0 {
		return nil
	}
	var seen Seen
	err := each(training, seen.AddTask)
	for _, tasks := range heldOut {
		if err == nil {
			err = seen.DisjointAll(tasks)
		}
	}
	return err
}

const overlapAdvice = "take the overlap out of one side, or set eval.allow_overlap"

// Disjoint refuses a held-out task that asks a training task's question, or is
// about its conversation.
func (s *Seen) Disjoint(heldOut task.Task) error {
	if !task.BuiltIn(heldOut.Env) && s.questions[ownDigest(heldOut)] != nil {
		return fault.Inputf("held-out task %s is also a training task; %s", heldOut.ID, overlapAdvice)
	}
	for _, q := range heldOut.Questions {
		if t := s.asker(heldOut, q); t != nil {
			return fault.Inputf("held-out task %s asks %.80q, as training task %s did; %s", heldOut.ID, q.Text, t.id, overlapAdvice)
		}
	}
	if t := s.conversation(heldOut); t != nil {
		return fault.Inputf("held-out task %s has the conversation of training task %s; %s", heldOut.ID, t.id, overlapAdvice)
	}
	return nil
}

// DisjointAll is [Seen.Disjoint] for many tasks, and counts the questions that
// they share. Only an overlap is an input error.
func (s *Seen) DisjointAll(heldOut Tasks) error {
	if s.questions == nil {
		return nil
	}
	var (
		first   error
		shared  int
		example string
	)
	err := each(heldOut, func(t task.Task) {
		if first == nil {
			first = s.Disjoint(t)
		}
		for _, q := range t.Questions {
			if asker := s.asker(t, q); asker != nil {
				shared++
				example = cmp.Or(example, fmt.Sprintf("%.80q (held-out task %s, training task %s)", q.Text, t.ID, asker.id))
			}
		}
	})
	if err == nil && shared > 1 {
		return fault.Inputf("the training tasks ask %d of the held-out questions, such as %s; %s", shared, example, overlapAdvice)
	}
	return cmp.Or(err, first)
}

func (s *Seen) asker(t task.Task, q task.Question) *seenTask {
	for _, digest := range questionDigests(t, q) {
		if s.questions[digest] != nil {
			return s.questions[digest]
		}
	}
	return nil
}

// conversation returns a training task that has t's conversation, or nil.
// Benchmarks pad many conversations with the same sessions, so two are one only
// if they share more than half of the shorter. Even that much is padding if it
// lacks all of t's evidence, and the training task has something of its own too.
func (s *Seen) conversation(t task.Task) (found *seenTask) {
	for cut, own := range partsOf(t) {
		shared, hasEvidence, labelled := map[*seenTask]int{}, map[*seenTask]bool{}, false
		for digest, evidence := range own {
			labelled = labelled || evidence
			for _, other := range s.parts[digest] {
				shared[other]++
				hasEvidence[other] = hasEvidence[other] || evidence
			}
		}
		for other, n := range shared {
			padding := labelled && !hasEvidence[other] && n < other.parts[cut]
			if 2*n > min(len(own), other.parts[cut]) && !padding && (found == nil || other.id < found.id) {
				found = other
			}
		}
	}
	return found
}

package tasklist

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"

	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/task"
)

// Digests returns what can be stored in place of a training task, so that [Seen]
// can later find an overlap with it: a digest of each question, as [Disjoint]
// tells them apart, and of each session of a conversation.
func Digests(t task.Task) (questions, sessions []string) {
	for _, q := range t.Questions {
		questions = append(questions, questionDigests(t, q)...)
	}
	return questions, sessionDigests(t)
}

func questionDigests(t task.Task, q task.Question) (digests []string) {
	for _, key := range identities(t, q) {
		digests = append(digests, fmt.Sprintf("%.8x", key))
	}
	return digests
}

func sessionDigests(t task.Task) (digests []string) {
	sessions := map[string]hash.Hash{}
	for _, d := range t.Documents {
		if d.Session == "" && d.Speaker == "" {
			continue
		}
		if sessions[d.Session] == nil {
			sessions[d.Session] = sha256.New()
		}
		fmt.Fprintf(sessions[d.Session], "%q %q\n", d.Speaker, d.Text)
	}
	for _, h := range sessions {
		digests = append(digests, fmt.Sprintf("%.8x", h.Sum(nil)))
	}
	slices.Sort(digests)
	return slices.Compact(digests)
}

// Seen is training tasks, known by their digests. The zero value is empty.
type Seen struct {
	questions map[string]*seenTask
	sessions  map[string][]*seenTask
}

type seenTask struct {
	id       string
	sessions int
}

// Add notes a training task by what [Digests] gave for it.
func (s *Seen) Add(id string, questions, sessions []string) {
	if s.questions == nil {
		s.questions, s.sessions = map[string]*seenTask{}, map[string][]*seenTask{}
	}
	t := &seenTask{id, len(sessions)}
	for _, digest := range questions {
		s.questions[digest] = t
	}
	for _, digest := range sessions {
		s.sessions[digest] = append(s.sessions[digest], t)
	}
}

// Disjoint refuses a held-out task that asks a training task's question, or is
// about its conversation. Benchmarks pad many conversations with the same
// sessions, so two are one if they share more than half of the shorter's.
func (s *Seen) Disjoint(heldOut task.Task) error {
	const advice = "take it out of one side, or set eval.allow_overlap"
	for _, q := range heldOut.Questions {
		for _, digest := range questionDigests(heldOut, q) {
			if t := s.questions[digest]; t != nil {
				return fault.Inputf("held-out task %s asks %.80q, as training task %s did; %s", heldOut.ID, q.Text, t.id, advice)
			}
		}
	}
	own, shared := sessionDigests(heldOut), map[*seenTask]int{}
	for _, digest := range own {
		for _, t := range s.sessions[digest] {
			if shared[t]++; 2*shared[t] > min(len(own), t.sessions) {
				return fault.Inputf("held-out task %s has the conversation of training task %s; %s", heldOut.ID, t.id, advice)
			}
		}
	}
	return nil
}

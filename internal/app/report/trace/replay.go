package trace

import (
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// golds marks the notes that spell an answer to some questions.
type golds struct{ diagnose.Golds }

func goldsOf(questions ...task.Question) golds {
	var answers []string
	for _, q := range questions {
		answers = append(answers, question(q).Golds...)
	}
	return golds{diagnose.NewGolds(answers)}
}

func (g golds) note(text string) Note { return Note{text, g.SpeltBy(text)} }

// replay rebuilds a memory from stored actions. An applied action holds the id
// of the entry itself, so the dialect makes no difference.
type replay struct {
	golds             golds
	entries           map[int]Note
	scratchpad, query string
}

func newReplay(g golds) *replay { return &replay{golds: g, entries: map[int]Note{}} }

func (r *replay) apply(a trajectory.Action) Action {
	shown := Action{Note: r.golds.note(a.Text), Op: string(a.Op), ID: a.ID, Outcome: string(a.Outcome)}
	if a.Op == trajectory.Answer {
		shown.Gold = false // its verdict says more
	}
	if a.Outcome != trajectory.Applied {
		return shown
	}
	switch a.Op {
	case trajectory.Create, trajectory.Update:
		shown.Was, r.entries[a.ID] = r.entries[a.ID], shown.Note
	case trajectory.Delete:
		shown.Was = r.entries[a.ID]
		delete(r.entries, a.ID)
	case trajectory.Scratchpad:
		r.scratchpad = a.Text
	case trajectory.Read:
		r.query = a.Text
	}
	return shown
}

// setCompletion sets the step's thinking and reply. Only a block that begins the
// completion is taken out, and the prompt may have opened it.
func (s *Step) setCompletion(completion string) {
	first, marked := thinking.Next(completion, 0)
	quoted := slices.ContainsFunc(s.Actions, func(a Action) bool { return thinking.Ends(a.Text) })
	s.Thinking, s.Reply = thinking.Split(completion, marked && !first.Opens && !quoted)
}

func (s *Step) warn(text string) { s.Warning = strings.TrimSpace(s.Warning + " " + text) }

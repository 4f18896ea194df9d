package trace

import (
	"regexp"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/diagnose"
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
	told := Action{Note: r.golds.note(a.Text), Op: string(a.Op), ID: a.ID, Outcome: string(a.Outcome)}
	if a.Op == trajectory.Answer {
		told.Gold = false // its verdict says more
	}
	if a.Outcome != trajectory.Applied {
		return told
	}
	switch a.Op {
	case trajectory.Create, trajectory.Update:
		told.Was, r.entries[a.ID] = r.entries[a.ID], told.Note
	case trajectory.Delete:
		told.Was = r.entries[a.ID]
		delete(r.entries, a.ID)
	case trajectory.Scratchpad:
		r.scratchpad = a.Text
	case trajectory.Read:
		r.query = a.Text
	}
	return told
}

var (
	thinkOpens  = regexp.MustCompile(`(?i)^\s*<think>`)
	thinkCloses = regexp.MustCompile(`(?i)</think>`)
)

// say sets the step's thinking and reply. Only a block that begins the
// completion is taken out, and the prompt may have opened it.
func (s *Step) say(completion string) {
	open, end := thinkOpens.FindStringIndex(completion), thinkCloses.FindStringIndex(completion)
	quoted := slices.ContainsFunc(s.Actions, func(a Action) bool { return thinkCloses.MatchString(a.Text) })
	switch {
	case open != nil && end == nil:
		s.Thinking = completion[open[1]:]
	case open != nil:
		s.Thinking, s.Reply = completion[open[1]:end[0]], completion[end[1]:]
	case end != nil && !quoted && !strings.Contains(strings.ToLower(completion[:end[0]]), "<think>"):
		s.Thinking, s.Reply = completion[:end[0]], completion[end[1]:]
	default:
		s.Reply = completion
	}
	s.Thinking, s.Reply = strings.TrimSpace(s.Thinking), strings.TrimSpace(s.Reply)
}

func (s *Step) warn(text string) { s.Warning = strings.TrimSpace(s.Warning + " " + text) }

package trace

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// golds are gold answers as [words] spells them.
type golds []string

func goldsOf(questions ...task.Question) (g golds) {
	for _, q := range questions {
		for _, answer := range q.Answers {
			// A yes or a no in a note says nothing of the question.
			if w := words(answer); !q.Unanswerable && !slices.Contains([]string{"  ", " yes ", " no "}, w) {
				g = append(g, w)
			}
		}
	}
	return g
}

// words returns text's words in lower case, each between spaces. In scripts
// that are written without spaces, each character is a word.
func words(text string) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			b.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r):
			b.WriteRune(unicode.ToLower(r))
		default:
			b.WriteByte(' ')
		}
	}
	return " " + strings.Join(strings.Fields(b.String()), " ") + " "
}

func (g golds) note(text string) Note {
	w := words(text)
	return Note{text, slices.ContainsFunc(g, func(gold string) bool { return strings.Contains(w, gold) })}
}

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

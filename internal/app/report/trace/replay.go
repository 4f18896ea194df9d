package trace

import (
	"regexp"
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
	shown := Action{Note: r.golds.note(a.Text), Op: a.Op, ID: a.ID, Outcome: a.Outcome}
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

// How the template act.tmpl sets off the result of a web call.
const textOpens, textCloses = "\n<text>\n", "\n</text>"

var resultHeading = regexp.MustCompile(`(?m)^# (Results of your web search|The page that you opened|Web)$`)

// webResult cuts the last call's result out of a step's prompt, as a run stores
// it nowhere else. s must have the memory that the prompt showed.
func webResult(s Step, question string) string {
	prompt := s.Prompt[0]
	_, afterQuestion, found := strings.Cut(prompt, "\n"+question+"\n")
	if found && resultHeading.MatchString(afterQuestion) {
		prompt = afterQuestion
	}
	at := resultHeading.FindStringSubmatchIndex(prompt)
	switch {
	case at == nil:
		return "(The run's own template does not set the result apart. It is in the step's whole prompt.)"
	case prompt[at[2]:at[3]] == "Web":
		return "" // no call has been made
	}
	head, text, hasText := strings.Cut(prompt[at[2]:], textOpens)
	head, _, ended := strings.Cut(head, "\n\n")
	if ended || !hasText {
		return head
	}
	return head + "\n" + upToClosingMark(text, s)
}

// observation is [webResult] for the template play.tmpl.
func observation(s Step) string {
	_, text, found := strings.Cut(s.Prompt[0], "\n# Observation"+textOpens)
	if !found {
		return "(The run's own template does not set the observation apart. It is in the step's whole prompt.)"
	}
	return upToClosingMark(text, s)
}

// upToClosingMark allows that the text may spell the mark, and so may the memory that follows it.
func upToClosingMark(text string, s Step) string {
	memory := []string{"", s.Scratchpad.Text, "Query: " + s.Query}
	for _, e := range s.Retrieved {
		memory = append(memory, "Memory: "+e.Text)
	}
	pieces := strings.Split(text, textCloses)
	own := len(pieces) - 1 - strings.Count(strings.Join(memory, "\n"), textCloses)
	return strings.Join(pieces[:max(own, 1)], textCloses)
}

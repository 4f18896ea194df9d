package demos

import (
	"context"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// script is the policy of one episode. The labels decide what it copies from a
// chunk and when it answers. What it writes comes back in later prompts, so all
// of that but the answer is copied from the prompt in front of it.
type script struct {
	Player
	task task.Task
	// withdrawn finds what no note may have, lest a warm start teach a model to keep it.
	withdrawn reward.Withdrawn
	prepared  *env.Task
	coverage  [][]int
	// useStore says that notes go in the store, and not in the scratchpad.
	useStore bool

	chunksRead int
	notes      []savedNote
	// searches has the queries that were made for each question.
	searches map[int][]string
}

// savedNote is what was saved of an evidence document, which has that id, for a question.
type savedNote struct {
	question       int
	document, text string
}

func (s *script) reply(_ context.Context, t rollout.Turn) (string, error) {
	if t.Phase == trajectory.PhaseRead {
		return s.EndThinking + s.read(t), nil
	}
	return s.EndThinking + s.answer(t), nil
}

func (s *script) action(op trajectory.Op, text string) string {
	tag := s.Rules.Dialect.Tag(op)
	return "<" + tag + ">" + text + "</" + tag + ">"
}

// staysText reports whether text, as an argument, would be read back as itself.
func (s *script) staysText(op trajectory.Op, text string) bool {
	actions := ops.Parse(s.action(op, text), s.Rules.Dialect, false)
	return len(actions) == 1 && actions[0].Text == strings.TrimSpace(text) && actions[0].Outcome != trajectory.Malformed
}

// read saves a note from each evidence document in the chunk.
func (s *script) read(t rollout.Turn) string {
	var actions []string
	if t.Index == s.chunksRead { // the released dialect shows a chunk again if nothing was saved
		s.chunksRead++
		// With a query in force, later chunks are read beside the notes so far.
		// A short reply has no room for one, and then the answer step searches.
		if t.Index == 0 && !s.prepared.HidesQuestions() && 2*s.Rules.QueryTokens < s.Budget.Completion {
			if search := s.search(0, s.task.Questions[0].Text); search != "" {
				actions = append(actions, search)
			}
		}
		room := t.MaxTokens - s.Tokenizer.Count(s.EndThinking+strings.Join(actions, "")) - 1 // the reply's end is a token
		actions = append(actions, s.save(t, room)...)
	}
	if len(actions) == 0 {
		return "Nothing to save."
	}
	return strings.Join(actions, "\n")
}

// save returns the actions that save the chunk's notes, in at most room tokens.
func (s *script) save(t rollout.Turn, room int) (actions []string) {
	type want struct{ document, question int }
	var wanted []want
	for _, d := range s.coverage[t.Index] {
		for i, q := range s.task.Questions {
			if slices.Contains(q.Evidence, s.task.Documents[d].ID) {
				wanted = append(wanted, want{d, i})
			}
		}
	}
	op, notes := trajectory.Create, []string(nil)
	if !s.useStore {
		op = trajectory.Scratchpad
	}
	tags := s.Tokenizer.Count(s.action(op, "")) + 2 // and for the line's end, and tokens that split at a tag
	for n, w := range wanted {
		d, q := s.task.Documents[w.document], s.task.Questions[w.question]
		limit := min(room/(len(wanted)-n)-tags, s.Rules.RetrievedTokens/len(q.Evidence))
		if !s.useStore {
			limit = min(room-tags, s.Rules.ScratchpadTokens)/s.evidenceCount() - 1
		}
		text := note(s.Tokenizer, d, q, s.prepared.Chunk(t.Index), limit, s.withdrawn)
		if text == "" || !s.staysText(op, text) || len(s.withdrawn.In(text)) > 0 {
			continue
		}
		if !slices.ContainsFunc(s.notes, func(n savedNote) bool { return n.text == text }) {
			notes = append(notes, text)
			if s.useStore {
				actions = append(actions, s.action(op, text))
				room -= tags + s.Tokenizer.Count(text)
			}
		}
		s.notes = append(s.notes, savedNote{w.question, d.ID, text})
	}
	if !s.useStore && len(notes) > 0 {
		return []string{s.action(op, strings.TrimSpace(t.State.Scratchpad+"\n"+strings.Join(notes, "\n")))}
	}
	return actions
}

func (s *script) evidenceCount() (n int) {
	for _, q := range s.task.Questions {
		n += len(q.Evidence)
	}
	return n
}

// search returns a Read for a question, or "" if that would show nothing new.
func (s *script) search(question int, query string) string {
	query, _ = clip.Start(s.Tokenizer, strings.Join(strings.Fields(query), " "), s.Rules.QueryTokens)
	query = strings.TrimSpace(query)
	if !s.useStore || slices.Contains(s.searches[question], query) || !s.staysText(trajectory.Read, query) {
		return ""
	}
	s.searches[question] = append(s.searches[question], query)
	return s.action(trajectory.Read, query)
}

// answer answers if the prompt shows enough, and else searches: for the
// question, and then for each note that it found, which may name the next hop.
func (s *script) answer(t rollout.Turn) string {
	q := s.task.Questions[t.Index]
	memory := t.State.Scratchpad
	for _, entry := range t.State.Shown {
		memory += "\n" + entry.Text
	}
	var found []string
	documents := 0
	for _, id := range q.Evidence {
		before := len(found)
		for _, n := range s.notes {
			if n.question == t.Index && n.document == id && strings.Contains(memory, n.text) {
				found = append(found, n.text)
			}
		}
		documents += min(len(found)-before, 1)
	}
	searched := len(s.searches[t.Index]) > 0 || !s.useStore
	if answer := supported(q, found, searched && documents == len(q.Evidence)); answer != "" {
		if s.Rules.Dialect == ops.Released {
			answer = `\boxed{` + answer + `}`
		}
		return s.action(trajectory.Answer, answer)
	}
	for _, query := range append([]string{q.Text}, found...) {
		if search := s.search(t.Index, query); search != "" {
			return search
		}
	}
	return ""
}

// supported returns the answer that the notes give, if any. No note spells a
// yes, a no or an abstention, so those need all of the question's evidence.
func supported(q task.Question, notes []string, all bool) string {
	if q.Unanswerable {
		if all {
			return "unknown"
		}
		return ""
	}
	for _, answer := range q.Answers {
		yesOrNo := slices.Contains([]string{"yes", "no"}, strings.ToLower(strings.Trim(answer, " .")))
		if yesOrNo && all && len(notes) > 0 || slices.ContainsFunc(notes, diagnose.NewGolds([]string{answer}).SpeltBy) {
			return answer
		}
	}
	return ""
}

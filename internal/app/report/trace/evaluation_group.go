package trace

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"

	"github.com/memroll/memroll/internal/app/eval"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

func (e *Evaluation) group(c *evalCase) (Group, error) {
	g := Group{ID: c.id, Order: c.order, TaskID: c.question.TaskID, Questions: []Question{question(c.question.Question)}}
	if c.question.Format == 0 {
		return g, fmt.Errorf("%s in %s lacks the question %q", eval.QuestionsFile, e.dir, g.ID)
	}
	g.Played = e.ByReward()
	g.Shaped = g.Played
	evidence, web, counts := map[int]bool{}, false, map[string]int{}
	for _, i := range slices.Sorted(maps.Keys(c.question.EvidenceDocuments)) {
		g.Questions[0].Evidence, evidence[i] = append(g.Questions[0].Evidence, document(i, c.question.EvidenceDocuments[i], true)), true
	}
	for _, r := range c.results {
		b := rowBuilder{Group: &g, row: e.Systems[r.System], asked: c.question, evidence: evidence, memory: newReplay(goldsOf(c.question.Question))}
		m := Member{Name: eval.SeedName(r.System, r.Seed), Steps: b.steps(e, r)}
		m.Score, m.Result = grade(r)
		counts[m.Result]++
		if m.Result == "wrong" && r.Why != "" {
			m.Result += ": " + strings.ReplaceAll(string(r.Why), "_", " ")
			if r.Prediction != "" {
				m.Result += " (" + e.Methods["why"] + ")"
			}
		}
		g.Members, web = append(g.Members, m), web || slices.ContainsFunc(m.Steps, callsWeb)
	}
	g.Title = join(c.id, tally(counts["correct"], counts["wrong"], counts["failed"]))
	if g.Played {
		g.Questions, g.Title = nil, join(c.id, rewardRange(g.Members), tally(0, 0, counts["failed"]))
	}
	if len(g.Chunks) > 0 {
		g.Notes = append(g.Notes, "An evaluation keeps no prompts, and no documents but the gold evidence. So a chunk names all of its documents, and shows only that evidence.")
	}
	if web {
		g.Notes = append(g.Notes, "An evaluation does not keep the results of web calls.")
	}
	return g, nil
}

func rewardRange(members []Member) string {
	rewards := lo.FilterMap(members, func(m Member, _ int) (float64, bool) { return lo.FromPtr(m.Score), m.Score != nil })
	low, high := lo.Min(rewards), lo.Max(rewards)
	switch {
	case len(rewards) == 0:
		return ""
	case low == high:
		return fmt.Sprintf("reward %.2f", low)
	}
	return fmt.Sprintf("rewards %.2f to %.2f", low, high)
}

// tally keeps failed answers apart, as they are in no score.
func tally(right, wrong, failed int) string {
	var parts []string
	if right+wrong > 0 {
		parts = append(parts, fmt.Sprintf("%d of %d right", right, right+wrong))
	}
	if failed > 0 {
		parts = append(parts, fmt.Sprintf("%d failed", failed))
	}
	return strings.Join(parts, ", ")
}

func answerOf(s Step) string {
	for _, a := range s.Actions {
		if a.Op == trajectory.Answer && a.Outcome == trajectory.Applied {
			return a.Text
		}
	}
	return ""
}

func callsWeb(s Step) bool {
	return slices.ContainsFunc(s.Actions, func(a Action) bool { return slices.Contains(trajectory.WebOps(), a.Op) })
}

// rowBuilder turns one row's records into steps.
type rowBuilder struct {
	*Group
	row      *eval.System
	asked    eval.Question
	evidence map[int]bool
	memory   *replay
}

func (b rowBuilder) steps(e *Evaluation, r eval.Result) (steps []Step) {
	var answer eval.Answer
	var memory eval.Memory
	last := Step{Stage: Stage{Asking: true, Title: "Question: " + b.asked.Text}}
	if b.Played {
		last.Stage = moveStage(0)
	}
	if r.Key != "" {
		err := e.record(e.answersOf(r), r.Key, &answer)
		if err == nil {
			err = e.record(e.answersOf(r), answer.Memory, &memory)
		}
		if err != nil {
			last.warn(fmt.Sprintf("Steps are missing: %v.", err))
		}
	}
	if memory.Trace != nil {
		steps = b.reading(memory.Trace, answer.Overflowed)
	}
	for _, stored := range answer.Steps {
		s := b.step(len(steps), stored)
		s.Stage = last.Stage
		if b.Played {
			s.Stage, s.Seen, s.Reward = moveStage(s.Number), stored.Observation, &stored.Reward
		}
		steps = append(steps, s)
	}
	// The answer is a step of its own if no episode gave it, as when a fixed answerer did.
	if len(answer.Steps) == 0 || !b.Played && answerOf(steps[len(steps)-1]) != r.Prediction {
		for _, u := range answer.Units {
			last.Retrieved = append(last.Retrieved, Entry{Note: b.memory.golds.note(u.Text), ID: u.Entry})
		}
		if len(answer.Units) > 0 {
			last.Facts = "answered from these units, of which the first are kept"
		}
		if r.Prediction != "" {
			last.Actions = []Action{{Note: Note{Text: r.Prediction}, Op: trajectory.Answer, Outcome: trajectory.Applied}}
		}
		last.Number = len(steps)
		steps = append(steps, last)
	}
	end := &steps[len(steps)-1]
	end.Warning = last.Warning
	if answer.Overflowed {
		end.warn(overflowed(b.Played))
	}
	if answer.OutOfMoves {
		end.warn(outOfMovesWarning)
	}
	if score, verdict := grade(r); score == nil {
		end.warn("Failed, and in no score: " + r.Error)
	} else if r.Reward == nil {
		end.Verdict = verdict
		if e.Judge != "" {
			end.Verdict += ", model-judged"
		}
	}
	return steps
}

func (b rowBuilder) step(number int, stored eval.Step) Step {
	s := Step{Number: number, Scratchpad: b.memory.golds.note(stored.Scratchpad), Query: stored.Query}
	for _, u := range stored.Shown {
		s.Retrieved = append(s.Retrieved, Entry{Note: b.memory.golds.note(u.Text), ID: u.Entry})
	}
	for _, a := range stored.Actions {
		s.Actions = append(s.Actions, b.memory.apply(trajectory.Action(a)))
	}
	s.setCompletion(stored.Completion)
	return s
}

func (b rowBuilder) reading(trace *eval.Trace, overflowed bool) (steps []Step) {
	chunks := b.chunkOfSteps(trace, overflowed)
	for i, stored := range trace.Steps {
		s := b.step(i, stored)
		s.Stage = Stage{Index: i, Title: fmt.Sprint("Reading, step ", i)}
		if chunks != nil {
			s.Stage = chunkStage(chunks[i], len(trace.Chunks))
			shown := listed(trace.Chunks[chunks[i]], b.asked.EvidenceDocuments, b.evidence)
			// Rows may cut a task in different ways.
			at := slices.IndexFunc(b.Chunks, func(p Passage) bool { return p.Label == shown.Label })
			if at < 0 {
				at, b.Chunks = len(b.Chunks), append(b.Chunks, shown)
			}
			s.Chunk = &at
		}
		steps = append(steps, s)
	}
	return steps
}

// chunkOfSteps returns each read step's chunk, which a trace does not record, or
// nil if the dialect's rule does not account for the steps.
func (b rowBuilder) chunkOfSteps(trace *eval.Trace, overflowed bool) (chunks []int) {
	extra := 0
	if (overflowed || len(trace.Steps) > len(trace.Chunks)) && b.row.Settings["env.dialect"] == string(ops.Released) {
		extra, _ = strconv.Atoi(b.row.Settings["env.extra_chunk_tries"])
	}
	chunk, tries := 0, 0
	for _, s := range trace.Steps {
		chunks, tries = append(chunks, chunk), tries+1
		if tries > extra || slices.ContainsFunc(s.Actions, func(a eval.Action) bool {
			return (a.Op == trajectory.Create || a.Op == trajectory.Update) && (a.Outcome == trajectory.Applied || a.Outcome == trajectory.Full)
		}) {
			chunk, tries = chunk+1, 0
		}
	}
	endedEarly := overflowed && chunk < len(trace.Chunks)
	if !endedEarly && (chunk != len(trace.Chunks) || tries > 0) {
		return nil
	}
	return chunks
}

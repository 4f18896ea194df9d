package trace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/app/eval/diagnose"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// teller turns one stored group into a [Group].
type teller struct {
	*Run
	task   task.Task
	golds  golds
	chunks []Passage
	// count is the number of chunks, known or not.
	count int
}

func (r *Run) tell(ctx context.Context, batch int, item runfolder.Item) (_ Group, err error) {
	stored, t := item.Group, teller{Run: r, task: item.Task, golds: goldsOf(item.Task.Questions...)}
	g := Group{
		ID: stored.ID, TaskID: stored.TaskID, Order: stored.Place,
		Title: fmt.Sprintf("batch %d · %s · mean reward %.2f", batch, stored.ID, stored.MeanReward()),
	}
	for _, q := range t.task.Questions {
		told := question(q)
		for _, i := range diagnose.Evidence(t.task, q) {
			told.Evidence = append(told.Evidence, document(i, t.task.Documents[i], true))
		}
		g.Questions = append(g.Questions, told)
	}
	if g.Notes, err = t.findChunks(ctx, stored); err != nil {
		return g, fmt.Errorf("%s: %w", item.Source, err)
	}
	if g.Chunks = t.chunks; g.Chunks == nil {
		evidence := evidenceOf(t.task)
		for i, d := range t.task.Documents {
			g.Documents = append(g.Documents, document(i, d, evidence[i]))
		}
	}
	for i, m := range stored.Members {
		g.Members = append(g.Members, Member{
			Name: fmt.Sprint("member ", i), Score: &m.Reward,
			Result: result(m), Steps: t.steps(m),
		})
	}
	return g, ctx.Err()
}

func result(m trajectory.Trajectory) string {
	terms := ""
	if d := m.Details; d != nil && d.Terms != nil {
		for _, name := range slices.Sorted(maps.Keys(d.Terms)) {
			terms += fmt.Sprintf(", %s %+.2f", name, d.Terms[name])
		}
		terms = fmt.Sprintf(" (score %.2f%s)", d.Score, terms)
	}
	return fmt.Sprintf("reward %.2f%s, advantage %+.2f", m.Reward, terms, m.Advantage)
}

func question(q task.Question) Question {
	if q.Unanswerable {
		return Question{Text: q.Text}
	}
	return Question{Text: q.Text, Golds: slices.Clone(q.Answers)}
}

// findChunks sets the chunks only if they are certain, and else says why not.
func (t *teller) findChunks(ctx context.Context, g trajectory.Group) (notes []string, err error) {
	steps, finished := furthestReading(g)
	if finished && len(steps) > 0 {
		t.count = steps[len(steps)-1].Chunk + 1
	}
	if t.tokenizer == nil {
		missing := "the prompts are"
		if t.chunks = wholeChunks(t.task, t.Config.Env.ChunkDocuments, t.count); t.chunks == nil {
			missing = "the prompts, and the text that each step was given, are"
		}
		return []string{fmt.Sprintf("The tokenizer of %s is not at hand, so %s not shown. Give it with --tokenizer DIR|HUB-ID.", t.Metadata().Model, missing)}, nil
	}
	if t.chunks, err = cutChunks(ctx, t.cutter, t.task); err != nil {
		return nil, err
	}
	if !finished {
		t.count = len(t.chunks)
	}
	if len(t.chunks) != t.count || slices.ContainsFunc(steps, func(s trajectory.Step) bool {
		return s.Chunk < 0 || s.Chunk >= t.count || !holds(t.tokenizer.Decode(s.PromptIDs), t.chunks[s.Chunk].Text())
	}) {
		t.chunks = nil
		return []string{"Cutting the task again did not give the text in the prompts, so chunks are not shown. Each step's whole prompt is."}, nil
	}
	return nil, nil
}

// furthestReading returns the read steps of a member that finished reading. If
// every memory overflowed before that, they are those of the longest trajectory.
func furthestReading(g trajectory.Group) (steps []trajectory.Step, finished bool) {
	for _, m := range g.Members {
		end := slices.IndexFunc(m.Steps, func(s trajectory.Step) bool { return s.Phase != trajectory.PhaseRead })
		if end >= 0 {
			return m.Steps[:end], true
		}
		if len(m.Steps) > len(steps) {
			steps = m.Steps
		}
	}
	return steps, false
}

// overflowWarning goes on the last step of a trajectory that overflowed.
const overflowWarning = "The memory then filled the context, so the trajectory ended here, and its open questions score 0."

// usesTools reports whether a step is of a phase with neither chunks nor bare questions.
func usesTools(s trajectory.Step) bool {
	return s.Phase != trajectory.PhaseRead && s.Phase != trajectory.PhaseAnswer
}

func (t *teller) steps(m trajectory.Trajectory) (steps []Step) {
	memory := newReplay(t.golds)
	// With the questions hidden, each starts from the notes that the reading left.
	rule := t.Config.Env.Questions
	hidden := rule == env.After || rule == env.Auto && slices.ContainsFunc(t.task.Documents, func(d task.Document) bool { return d.Speaker != "" })
	var afterReading replay
	for i, stored := range m.Steps {
		if hidden && stored.Phase == trajectory.PhaseAnswer && i > 0 && stored.QuestionID != m.Steps[i-1].QuestionID {
			memory.scratchpad, memory.query = afterReading.scratchpad, afterReading.query
		}
		s := Step{Number: i}
		t.place(&s, stored)
		t.recall(&s, memory, stored.Retrieved)
		switch {
		case s.Prompt == nil:
		case stored.Phase == trajectory.PhasePlay:
			s.Seen = observation(s)
		case usesTools(stored) && len(t.task.Questions) > 0:
			s.Seen = webResult(s, t.task.Questions[0].Text)
		}
		for _, a := range stored.Actions {
			s.Actions = append(s.Actions, memory.apply(a))
		}
		if stored.Phase == trajectory.PhaseRead {
			afterReading = *memory
		}
		if stored.QuestionID != "" && stored.Prediction == "" && (i == len(m.Steps)-1 || m.Steps[i+1].QuestionID != stored.QuestionID) {
			s.Verdict = "left unanswered"
		}
		s.say(stored.Completion)
		s.Facts += fmt.Sprintf("version %d · %d tokens in", stored.PolicyVersion, len(stored.PromptIDs))
		if n := len(stored.CompletionIDs); n > 0 {
			s.Facts += fmt.Sprintf(", %d out", n)
		}
		if m.StepAdvantages != nil {
			s.Facts += fmt.Sprintf(" · advantage %+.2f", m.StepAdvantage(i))
		}
		if stored.FinishReason == trajectory.FinishLength {
			s.warn(fmt.Sprintf("The completion was cut off at %d tokens.", stored.MaxTokens))
		}
		if len(memory.entries) != stored.StoreSize {
			s.warn(fmt.Sprintf("The actions add up to %d entries, but %d were recorded.", len(memory.entries), stored.StoreSize))
		}
		if m.Overflowed && i == len(m.Steps)-1 {
			s.warn(overflowWarning)
		}
		steps = append(steps, s)
	}
	return steps
}

// place sets what the step faced, and the verdict on its answer.
func (t *teller) place(s *Step, stored trajectory.Step) {
	if t.tokenizer != nil {
		s.Prompt = []string{t.tokenizer.Decode(stored.PromptIDs)}
	}
	asked := slices.IndexFunc(t.task.Questions, func(q task.Question) bool { return q.ID == stored.QuestionID })
	switch {
	case stored.Phase == trajectory.PhaseRead:
		s.Stage = chunkStage(stored.Chunk, t.count)
		if stored.Chunk < 0 || stored.Chunk >= len(t.chunks) {
			break
		}
		if s.Chunk = &stored.Chunk; s.Prompt != nil {
			if before, after, ok := strings.Cut(s.Prompt[0], t.chunks[stored.Chunk].Text()); ok {
				s.Prompt = []string{strings.Clone(before), strings.Clone(after)}
			}
		}
	case usesTools(stored):
		s.Stage = Stage{true, s.Number, fmt.Sprint("Step ", s.Number)}
	case asked >= 0:
		s.Stage = Stage{true, asked, fmt.Sprintf("Question %d: %s", asked+1, t.task.Questions[asked].Text)}
	default:
		s.Stage = Stage{true, len(t.task.Questions), "A question that the task lacks"}
	}
	if asked >= 0 && stored.Prediction != "" {
		if em, f1 := reward.Measure(t.task.Dataset, t.task.Questions[asked], stored.Prediction); em == 1 {
			s.Verdict = "exact match"
		} else {
			s.Verdict = fmt.Sprintf("no exact match, F1 %.2f", f1)
		}
	}
}

// chunkStage takes a count of 0 as unknown.
func chunkStage(index, count int) Stage {
	if count == 0 {
		return Stage{Index: index, Title: fmt.Sprint("Chunk ", index+1)}
	}
	return Stage{Index: index, Title: fmt.Sprintf("Chunk %d of %d", index+1, count)}
}

// recall sets the memory that the step found, cut to the environment's budgets.
func (t *teller) recall(s *Step, memory *replay, hits []trajectory.Hit) {
	rules, unsure := t.Config.Env, false
	fit := func(text string, limit int) (string, int) {
		if t.tokenizer != nil {
			return clip.Start(t.tokenizer, text, limit)
		}
		unsure = unsure || !clip.SurelyFits(limit, text)
		return text, len(text)
	}
	pad, _ := fit(memory.scratchpad, rules.ScratchpadTokens)
	s.Scratchpad = t.golds.note(pad)
	s.Query, _ = fit(memory.query, rules.QueryTokens)
	left := rules.RetrievedTokens
	for _, hit := range hits {
		text, tokens := fit(memory.entries[hit.ID].Text, left)
		s.Retrieved, left = append(s.Retrieved, Entry{t.golds.note(text), hit.ID, &hit.Score}), left-tokens
	}
	if unsure {
		s.Facts = "memory as written; the prompt may have cut it · "
	}
}

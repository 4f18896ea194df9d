package trace

import (
	"context"
	"fmt"
	"maps"
	"math"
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

// groupBuilder turns one stored group into a [Group].
type groupBuilder struct {
	*Run
	task   task.Task
	golds  golds
	chunks []Passage
	// count is the number of chunks, known or not.
	count int
}

func (r *Run) group(ctx context.Context, batch int, item runfolder.Item) (_ Group, err error) {
	stored, b := item.Group, groupBuilder{Run: r, task: item.Task, golds: goldsOf(item.Task.Questions...)}
	g := Group{
		ID: stored.ID, TaskID: stored.TaskID, Order: stored.Place,
		Title:  fmt.Sprintf("batch %d · %s · mean reward %.2f", batch, stored.ID, stored.MeanReward()),
		Played: !task.BuiltIn(b.task.Env), Fields: string(b.task.Fields),
	}
	g.Shaped = g.Played || slices.ContainsFunc(stored.Members, trajectory.Trajectory.Shaped)
	for _, q := range b.task.Questions {
		shown := question(q)
		for _, i := range diagnose.Evidence(b.task, q) {
			shown.Evidence = append(shown.Evidence, document(i, b.task.Documents[i], true))
		}
		g.Questions = append(g.Questions, shown)
	}
	g.Notes, err = b.findChunks(ctx, stored)
	if err != nil {
		return g, fmt.Errorf("%s: %w", item.Source, err)
	}
	g.Chunks = b.chunks
	if g.Chunks == nil {
		evidence := evidenceOf(b.task)
		for i, d := range b.task.Documents {
			g.Documents = append(g.Documents, document(i, d, evidence[i]))
		}
	}
	for i, m := range stored.Members {
		g.Members = append(g.Members, Member{
			Name: fmt.Sprint("member ", i), Score: &m.Reward,
			Result: result(m), Steps: b.steps(m),
		})
	}
	return g, ctx.Err()
}

func result(m trajectory.Trajectory) string {
	var parts []string
	if d := m.Details; d != nil {
		for _, name := range slices.Sorted(maps.Keys(d.Terms)) {
			parts = append(parts, fmt.Sprintf("%s %+.*f", name, decimals(d.Terms[name]), d.Terms[name]))
		}
		switch {
		case d.Function != nil:
			parts = append(parts, fmt.Sprintf("in place of the score %.2f", d.Score))
		case parts != nil:
			parts = slices.Insert(parts, 0, fmt.Sprintf("score %.2f", d.Score))
		}
	}
	terms := ""
	if parts != nil {
		terms = " (" + strings.Join(parts, ", ") + ")"
	}
	return fmt.Sprintf("reward %.*f%s, advantage %+.2f", decimals(m.Reward), m.Reward, terms, m.Advantage)
}

// decimals are two, or as many more as keep a small reward from reading as 0.
func decimals(x float64) int {
	n := 2
	for x != 0 && n < 6 && math.Abs(x) < math.Pow10(-n) {
		n++
	}
	return n
}

func question(q task.Question) Question {
	if q.Unanswerable {
		return Question{Text: q.Text}
	}
	return Question{Text: q.Text, Golds: slices.Clone(q.Answers)}
}

// findChunks sets the chunks only if they are certain, and else says why not.
func (b *groupBuilder) findChunks(ctx context.Context, g trajectory.Group) (notes []string, err error) {
	steps, finished := furthestReading(g)
	if finished && len(steps) > 0 {
		b.count = steps[len(steps)-1].Chunk + 1
	}
	if b.tokenizer == nil {
		missing := "the prompts are"
		b.chunks = wholeChunks(b.task, b.Config.Env.ChunkDocuments, b.count)
		if b.chunks == nil && b.task.Env != task.Module {
			missing = "the prompts, and the text that each step was given, are"
		}
		return []string{fmt.Sprintf("The tokenizer of %s is not at hand, so %s not shown. Give it with --tokenizer DIR|HUB-ID.", b.Metadata().Model, missing)}, nil
	}
	b.chunks, err = cutChunks(ctx, b.chunker, b.task)
	if err != nil {
		return nil, err
	}
	if !finished {
		b.count = len(b.chunks)
	}
	if len(b.chunks) != b.count || slices.ContainsFunc(steps, func(s trajectory.Step) bool {
		return s.Chunk < 0 || s.Chunk >= b.count || !holds(b.tokenizer.Decode(s.PromptIDs), b.chunks[s.Chunk].Text())
	}) {
		b.chunks = nil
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

// outOfMovesWarning goes on the last step of an episode that its environment had not ended.
const outOfMovesWarning = "The limit on moves ended the episode here."

// overflowed returns the warning for the last step of a trajectory that overflowed.
func overflowed(played bool) string {
	if played {
		return "The memory then filled the context, so the moves that were left were empty. This step's reward includes theirs."
	}
	return overflowWarning
}

// usesTools reports whether a step is of a phase with neither chunks nor bare questions.
func usesTools(s trajectory.Step) bool {
	return s.Phase != trajectory.PhaseRead && s.Phase != trajectory.PhaseAnswer
}

func (b *groupBuilder) steps(m trajectory.Trajectory) (steps []Step) {
	memory := newReplay(b.golds)
	// With the questions hidden, each starts from the notes that the reading left.
	rule := b.Config.Env.Questions
	hidden := rule == env.After || rule == env.Auto && slices.ContainsFunc(b.task.Documents, func(d task.Document) bool { return d.Speaker != "" })
	var afterReading replay
	for i, stored := range m.Steps {
		if hidden && stored.Phase == trajectory.PhaseAnswer && i > 0 && stored.QuestionID != m.Steps[i-1].QuestionID {
			memory.scratchpad, memory.query = afterReading.scratchpad, afterReading.query
		}
		s := Step{Number: i}
		b.setStage(&s, stored)
		b.setMemory(&s, memory, stored.Retrieved)
		if stored.Phase == trajectory.PhasePlay {
			s.Reward = &stored.Reward
		}
		switch {
		case stored.Observation != "" || b.task.Env == task.Module:
			s.Seen = stored.Observation
		case s.Prompt == nil:
		case stored.Phase == trajectory.PhasePlay:
			s.Seen = observation(s)
		case usesTools(stored) && len(b.task.Questions) > 0:
			s.Seen = webResult(s, b.task.Questions[0].Text)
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
		s.setCompletion(stored.Completion)
		s.Facts += b.facts(m, i)
		if stored.FinishReason == trajectory.FinishLength {
			s.warn(fmt.Sprintf("The completion was cut off at %d tokens.", stored.MaxTokens))
		}
		if len(memory.entries) != stored.StoreSize {
			s.warn(fmt.Sprintf("The actions add up to %d entries, but %d were recorded.", len(memory.entries), stored.StoreSize))
		}
		if m.Overflowed && i == len(m.Steps)-1 {
			s.warn(overflowed(s.Reward != nil))
		}
		if m.OutOfMoves && i == len(m.Steps)-1 {
			s.warn(outOfMovesWarning)
		}
		steps = append(steps, s)
	}
	return steps
}

// facts says who wrote a step, and how it is trained.
func (b *groupBuilder) facts(m trajectory.Trajectory, i int) string {
	stored, run := m.Steps[i], b.Metadata()
	facts := fmt.Sprintf("version %d · %d tokens in", stored.PolicyVersion, len(stored.PromptIDs))
	if n := len(stored.CompletionIDs); n > 0 {
		facts += fmt.Sprintf(", %d out", n)
	}
	switch {
	case stored.ByAnswerer:
		return "written by the answerer " + run.Answerer + " · no loss"
	case run.Phase != "" && run.Phase != string(stored.Phase):
		return facts + " · no loss"
	case m.StepAdvantages != nil:
		return facts + fmt.Sprintf(" · advantage %+.2f", m.StepAdvantage(i))
	}
	return facts
}

// setStage sets what the step faced, and the verdict on its answer.
func (b *groupBuilder) setStage(s *Step, stored trajectory.Step) {
	if b.tokenizer != nil {
		s.Prompt = []string{b.tokenizer.Decode(stored.PromptIDs)}
	}
	asked := slices.IndexFunc(b.task.Questions, func(q task.Question) bool { return q.ID == stored.QuestionID })
	switch {
	case stored.Phase == trajectory.PhaseRead:
		s.Stage = chunkStage(stored.Chunk, b.count)
		if stored.Chunk < 0 || stored.Chunk >= len(b.chunks) {
			break
		}
		s.Chunk = &stored.Chunk
		if s.Prompt != nil {
			if before, after, ok := strings.Cut(s.Prompt[0], b.chunks[stored.Chunk].Text()); ok {
				s.Prompt = []string{strings.Clone(before), strings.Clone(after)}
			}
		}
	case usesTools(stored):
		s.Stage = moveStage(s.Number)
	case asked >= 0:
		s.Stage = Stage{true, asked, fmt.Sprintf("Question %d: %s", asked+1, b.task.Questions[asked].Text)}
	default:
		s.Stage = Stage{true, len(b.task.Questions), "A question that the task lacks"}
	}
	if asked >= 0 && stored.Prediction != "" {
		if em, f1 := reward.Measure(b.task.Dataset, b.task.Questions[asked], stored.Prediction); em == 1 {
			s.Verdict = "exact match"
		} else {
			s.Verdict = fmt.Sprintf("no exact match, F1 %.2f", f1)
		}
	}
}

func moveStage(step int) Stage { return Stage{true, step, fmt.Sprint("Step ", step)} }

// chunkStage takes a count of 0 as unknown.
func chunkStage(index, count int) Stage {
	if count == 0 {
		return Stage{Index: index, Title: fmt.Sprint("Chunk ", index+1)}
	}
	return Stage{Index: index, Title: fmt.Sprintf("Chunk %d of %d", index+1, count)}
}

// setMemory sets the memory that the step found, cut to the environment's budgets.
func (b *groupBuilder) setMemory(s *Step, memory *replay, hits []trajectory.Hit) {
	rules, unsure := b.Config.Env, false
	fit := func(text string, limit int) (string, int) {
		if b.tokenizer != nil {
			return clip.Start(b.tokenizer, text, limit)
		}
		unsure = unsure || !clip.SurelyFits(limit, text)
		return text, len(text)
	}
	pad, _ := fit(memory.scratchpad, rules.ScratchpadTokens)
	s.Scratchpad = b.golds.note(pad)
	s.Query, _ = fit(memory.query, rules.QueryTokens)
	left := rules.RetrievedTokens
	for _, hit := range hits {
		text, tokens := fit(memory.entries[hit.ID].Text, left)
		s.Retrieved, left = append(s.Retrieved, Entry{b.golds.note(text), hit.ID, &hit.Score}), left-tokens
	}
	if unsure {
		s.Facts = "memory as written; the prompt may have cut it · "
	}
}

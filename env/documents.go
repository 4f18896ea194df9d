package env

import (
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// In document QA the policy reads a task chunk by chunk, and then answers its questions.
var documentFamily = family{
	Traits:  Traits{Phases: []trajectory.Phase{trajectory.PhaseRead, trajectory.PhaseAnswer}},
	prepare: prepareDocuments,
	trials:  documentTrials,
}

// documentFields are for the templates "read" and "answer".
type documentFields struct {
	Answering           bool
	Questions           []numbered
	Chunk               string
	ChunkNumber, Chunks int
	Question            string
}

// document is what the template of that name sees.
type document struct {
	Number int
	task.Passage
}

// documentPlan is a task cut into chunks.
type documentPlan struct {
	env       *Env
	chunks    []string
	covered   [][2]int // the range of passages that each chunk shows
	questions []string
	hidden    bool // the questions, while reading
	// first is the turn at which episodes begin.
	first int
}

func prepareDocuments(e *Env, v task.View) (plan, error) {
	conversation := slices.ContainsFunc(v.Passages, func(p task.Passage) bool { return p.Speaker != "" })
	p := &documentPlan{env: e, questions: v.Questions}
	p.hidden = e.config.Questions == After || e.config.Questions == Auto && conversation

	documents := make([]string, len(v.Passages))
	for i, passage := range v.Passages {
		text, err := e.templates.render("document", document{Number: i + 1, Passage: passage})
		if err != nil {
			return nil, err
		}
		documents[i] = text
	}
	together := e.config.ChunkDocuments
	if together == 0 {
		together = max(len(documents), 1)
	}
	for first := 0; first < len(documents); first += together {
		p.cut(first, documents[first:min(first+together, len(documents))])
	}
	return p, nil
}

// cut adds the chunks of a run of documents, which begins with passage first.
func (p *documentPlan) cut(first int, documents []string) {
	const separator = "\n\n"
	starts, ends, at := make([]int, len(documents)), make([]int, len(documents)), 0
	for i, d := range documents {
		starts[i], ends[i] = at, at+len(d)
		at = ends[i] + len(separator)
	}
	text, c := strings.Join(documents, separator), &p.env.config
	for _, span := range clip.Spans(p.env.tokenizer, text, c.ChunkTokens, c.ChunkOverlap) {
		p.chunks = append(p.chunks, text[span[0]:span[1]])
		p.covered = append(p.covered, [2]int{first + sort.SearchInts(ends, span[0]+1), first + sort.SearchInts(starts, span[1])})
	}
}

func (p *documentPlan) start(m *ops.Memory) attempt {
	return &reader{documentPlan: p, turn: p.first, memory: m, afterReading: *m}
}

func (p *documentPlan) only(question string) plan {
	return &documentPlan{env: p.env, chunks: p.chunks, questions: []string{question}, first: len(p.chunks)}
}

func (p *documentPlan) shortest() []scene {
	scenes := make([]scene, p.limits().moves)
	for i := range scenes {
		r := &reader{documentPlan: p, turn: p.first + i}
		scenes[i] = scene{r, r.text()}
	}
	return scenes
}

func (p *documentPlan) limits() limits {
	return limits{moves: len(p.chunks) + len(p.questions) - p.first}
}

// reader is the [Environment] of document QA. It pays nothing, since it has no golds.
type reader struct {
	*documentPlan
	turn   int // counts the chunks, then the questions
	memory *ops.Memory
	// afterReading is the memory that each hidden question starts from. The
	// store needs no copy, as nothing can write to it in the answer phase.
	afterReading ops.Memory
}

func (r *reader) Observe(context.Context) (string, error) { return r.text(), nil }

func (r *reader) text() string {
	if r.turn < len(r.chunks) {
		return r.chunks[r.turn]
	}
	return r.questions[r.turn-len(r.chunks)]
}

func (r *reader) Step(context.Context, Move) (float64, bool, error) {
	r.turn++
	question := r.turn - len(r.chunks)
	switch {
	case question == 0:
		r.afterReading = *r.memory
	case question > 0 && r.hidden:
		*r.memory = r.afterReading
	}
	return 0, question == len(r.questions), nil
}

var (
	answering = []trajectory.Op{trajectory.Answer}
	writing   = []trajectory.Op{trajectory.Create, trajectory.Update, trajectory.Delete}
)

func (r *reader) stage() stage {
	c := &r.env.config
	if r.turn >= len(r.chunks) {
		return stage{
			position: position{trajectory.PhaseAnswer, r.turn - len(r.chunks)},
			shared:   true, extraTries: c.ExtraAnswerTries, barred: writing, isMove: appliedMove, fresh: true,
		}
	}
	s := stage{position: position{trajectory.PhaseRead, r.turn}, shared: true, barred: answering, isMove: wrote}
	if c.Dialect == ops.Released && r.env.can(trajectory.Create) {
		s.extraTries = c.ExtraChunkTries
	}
	return s
}

// wrote reports whether a ends a chunk's tries. A Create that finds the store
// full does too, since trying again cannot help.
func wrote(a trajectory.Action) bool {
	return (a.Op == trajectory.Create || a.Op == trajectory.Update) &&
		(a.Outcome == trajectory.Applied || a.Outcome == trajectory.Full)
}

func (r *reader) fill(v *stepView, observation string, texts *slots) {
	v.Chunks = len(r.chunks)
	if r.turn >= len(r.chunks) {
		v.Answering, v.Question = true, observation
		return
	}
	v.Chunk, v.ChunkNumber = observation, r.turn+1
	if r.hidden {
		return
	}
	for i, q := range r.questions {
		v.Questions = append(v.Questions, numbered{Number: i + 1, Text: texts.shared(q)})
	}
}

func documentTrials(e *Env) []trial {
	scenes := (&documentPlan{env: e, chunks: []string{trialText}, questions: []string{trialQuestion}}).shortest()
	return []trial{
		{scenes[0], []string{trialText}, "template read never shows {{.Chunk}}"},
		{scenes[1], []string{trialQuestion}, "template answer never shows {{.Question}}"},
	}
}

// documents returns the task's chunks, of which another environment's task has none.
func (t *Task) documents() *documentPlan {
	if p, ok := t.plan.(*documentPlan); ok {
		return p
	}
	return &documentPlan{}
}

// HidesQuestions reports whether the questions are hidden while reading, and
// each is thus answered from the memory as the reading left it.
func (t *Task) HidesQuestions() bool { return t.documents().hidden }

// Chunk returns the text of the chunk with that index, from 0.
func (t *Task) Chunk(index int) string { return t.documents().chunks[index] }

// Coverage returns, for each chunk, the positions of the passages of which it
// shows any part, their headings included.
func (t *Task) Coverage() [][]int {
	covered := t.documents().covered
	positions := make([][]int, len(covered))
	for chunk, c := range covered {
		for i := c[0]; i < c[1]; i++ {
			positions[chunk] = append(positions[chunk], i)
		}
	}
	return positions
}

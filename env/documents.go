package env

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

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

// reader is the [Environment] of document QA: the policy reads a task chunk by
// chunk, and then answers its questions. It pays nothing, since it has no golds.
type reader struct {
	env       *Env
	chunks    []string
	covered   [][2]int // the range of passages that each chunk shows
	questions []string
	hidden    bool // the questions, while reading

	turn   int // counts the chunks, then the questions
	memory *ops.Memory
	// afterReading is the memory that each hidden question starts from. The
	// store needs no copy, as nothing can write to it in the answer phase.
	afterReading ops.Memory
}

// HidesQuestions reports whether a task's questions are kept back while it is
// read. Each then starts from the memory that reading left.
func (c Config) HidesQuestions(v task.View) bool {
	conversation := slices.ContainsFunc(v.Passages, func(p task.Passage) bool { return p.Speaker != "" })
	return c.Questions == After || c.Questions == Auto && conversation
}

func (e *Env) newReader(v task.View) (prompted, error) {
	r := &reader{env: e, questions: v.Questions, hidden: e.config.HidesQuestions(v)}

	documents := make([]string, len(v.Passages))
	for i, passage := range v.Passages {
		text, err := e.templates.render("document", document{Number: i + 1, Passage: passage})
		if err != nil {
			return nil, err
		}
		documents[i] = text
	}
	together := cmp.Or(e.config.ChunkDocuments, len(documents))
	for first := 0; first < len(documents); first += together {
		r.cut(first, documents[first:min(first+together, len(documents))])
	}
	return r, nil
}

// cut adds the chunks of a run of documents, which begins with passage first.
func (r *reader) cut(first int, documents []string) {
	const separator = "\n\n"
	starts, ends, at := make([]int, len(documents)), make([]int, len(documents)), 0
	for i, d := range documents {
		starts[i], ends[i] = at, at+len(d)
		at = ends[i] + len(separator)
	}
	text, c := strings.Join(documents, separator), &r.env.config
	for _, span := range clip.Spans(r.env.tokenizer, text, c.ChunkTokens, c.ChunkOverlap) {
		r.chunks = append(r.chunks, text[span[0]:span[1]])
		r.covered = append(r.covered, [2]int{first + sort.SearchInts(ends, span[0]+1), first + sort.SearchInts(starts, span[1])})
	}
}

func (r *reader) start(m *ops.Memory) prompted {
	r = new(*r)
	r.memory, r.afterReading = m, *m
	return r
}

func (r *reader) only(question string) prompted {
	return &reader{env: r.env, chunks: r.chunks, questions: []string{question}, turn: len(r.chunks)}
}

func (r *reader) limits() limits { return limits{moves: len(r.chunks) + len(r.questions) - r.turn} }

func (r *reader) Observe(context.Context) (string, error) {
	if r.turn < len(r.chunks) {
		return r.chunks[r.turn], nil
	}
	return r.questions[r.turn-len(r.chunks)], nil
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

func (r *reader) rules() rules {
	c := &r.env.config
	if r.turn >= len(r.chunks) {
		return rules{
			position: position{trajectory.PhaseAnswer, r.turn - len(r.chunks)},
			shared:   true, extraTries: c.ExtraAnswerTries, barred: writing, isMove: appliedMove, forgetsRefusals: true,
		}
	}
	s := rules{position: position{trajectory.PhaseRead, r.turn}, shared: true, barred: answering, isMove: wrote}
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

func (r *reader) fill(v *stepView, observation string) {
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
		v.Questions = append(v.Questions, numbered{Number: i + 1, Text: v.slots.shared(q)})
	}
}

// documents returns the task's chunks, of which another environment's task has none.
func (t *Task) documents() *reader {
	r, _ := t.initial.(*reader)
	return cmp.Or(r, &reader{})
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

package env

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/task"
)

// Task is a task cut into chunks, ready for any number of concurrent episodes.
// They share its text and its tokens, and no memory.
type Task struct {
	env       *Env
	chunks    []string
	covered   [][2]int // the range of passages that each chunk shows
	questions []string
	hidden    bool // the questions, while reading
	web       bool
	// start is the position at which its episodes begin.
	start int

	size struct {
		once sync.Once
		Size
		err error
	}

	mu       sync.Mutex
	prefixes map[prefixKey]func() prefix
	// skeletons holds a *skeleton for each shape met so far.
	skeletons sync.Map
}

// Prepare cuts a task into chunks.
func (e *Env) Prepare(v task.View) (*Task, error) {
	t := &Task{env: e, questions: v.Questions, web: v.Web}
	switch {
	case v.Web && e.tools == nil:
		return nil, errors.New("a web task needs an environment with tools")
	case v.Web && (len(v.Passages) > 0 || len(v.Questions) != 1):
		return nil, errors.New("a web task has one question and no documents")
	}
	t.hidden = e.config.Questions == After ||
		e.config.Questions == Auto && slices.ContainsFunc(v.Passages, func(p task.Passage) bool { return p.Speaker != "" })

	documents := make([]string, len(v.Passages))
	for i, p := range v.Passages {
		var err error
		if documents[i], err = e.templates.render("document", document{Number: i + 1, Passage: p}); err != nil {
			return nil, err
		}
	}
	together := e.config.ChunkDocuments
	if together == 0 {
		together = max(len(documents), 1)
	}
	for first := 0; first < len(documents); first += together {
		t.cut(first, documents[first:min(first+together, len(documents))])
	}
	return t, nil
}

// cut adds the chunks of a run of documents, which begins with passage first.
func (t *Task) cut(first int, documents []string) {
	const separator = "\n\n"
	starts, ends, at := make([]int, len(documents)), make([]int, len(documents)), 0
	for i, d := range documents {
		starts[i], ends[i], at = at, at+len(d), at+len(d)+len(separator)
	}
	text, c := strings.Join(documents, separator), &t.env.config
	for _, span := range clip.Spans(t.env.tokenizer, text, c.ChunkTokens, c.ChunkOverlap) {
		t.chunks = append(t.chunks, text[span[0]:span[1]])
		t.covered = append(t.covered, [2]int{first + sort.SearchInts(ends, span[0]+1), first + sort.SearchInts(starts, span[1])})
	}
}

// Coverage returns, for each chunk, the positions of the passages of which it
// shows any part, their headings included.
func (t *Task) Coverage() [][]int {
	positions := make([][]int, len(t.covered))
	for chunk, c := range t.covered {
		for i := c[0]; i < c[1]; i++ {
			positions[chunk] = append(positions[chunk], i)
		}
	}
	return positions
}

// Chunk returns the text of the chunk with that index, from 0.
func (t *Task) Chunk(index int) string { return t.chunks[index] }

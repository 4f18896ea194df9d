package env

import (
	"errors"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/clip"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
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

	mu       sync.Mutex
	prefixes map[prefixKey]func() prefix
	// skeletons holds a *skeleton for each shape met so far.
	skeletons sync.Map
}

// Prepare cuts a task into chunks.
func (e *Env) Prepare(v task.View) (*Task, error) {
	t := &Task{env: e, questions: v.Questions, web: v.Web, prefixes: map[prefixKey]func() prefix{}}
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

// Size says how much an episode of a task can take.
type Size struct {
	// FewestSteps and MostSteps bound the number of steps.
	FewestSteps, MostSteps int
	// Tokens is the sum of the prompts of the shortest episode, with an empty memory.
	Tokens int
	// MostTokens estimates that sum for the longest, with a memory at its limits.
	MostTokens int
	// Longest is the longest prompt with an empty memory. That of a web task
	// is an estimate, with a whole part of a page.
	Longest int
	// LongestFull estimates the longest prompt with a memory at its limits.
	LongestFull int
	// WebCalls is the most searches and parts of pages.
	WebCalls int
}

// Size measures the task's prompts.
func (t *Task) Size() (s Size, err error) {
	memory := t.env.memoryTokens()
	for ep := t.Reset(); !ep.Done(); ep.advance() {
		o, err := ep.show(nil)
		if err != nil {
			return Size{}, err
		}
		tries, longest := 1+t.env.extraTries(o.Phase), o.Len()
		if t.web {
			s.WebCalls = t.env.config.WebCalls
			tries, longest = tries*(1+s.WebCalls), longest+t.env.findingTokens()
		}
		s.FewestSteps, s.MostSteps = s.FewestSteps+1, s.MostSteps+tries
		s.Tokens, s.MostTokens = s.Tokens+o.Len(), s.MostTokens+tries*(longest+memory)
		s.Longest = max(s.Longest, longest)
	}
	s.LongestFull = s.Longest + memory
	return s, nil
}

// memoryTokens is the most that a memory adds to a prompt.
func (e *Env) memoryTokens() int {
	const entryHeading, refusals = 8, 96 // generously, in the default templates
	c, n := e.config, refusals
	if e.can(trajectory.Scratchpad) {
		n += c.ScratchpadTokens
	}
	if e.settings.ShowQuery {
		n += c.QueryTokens
	}
	if e.can(trajectory.Read) && e.can(trajectory.Create) {
		n += c.RetrievedTokens + entryHeading*min(c.TopK, c.RetrievedTokens)
	}
	return n
}

package env

import (
	"fmt"
	"slices"

	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

// Layout is the order of a read step's prompt.
type Layout string

// The layouts.
const (
	// SharedPrefix puts the chunk before the memory, so that the members of a
	// group share most of each prompt.
	SharedPrefix Layout = "shared-prefix"
	// ChunkLast puts the chunk after the memory, as AtomMem's authors do.
	ChunkLast Layout = "chunk-last"
)

// Reveal says when the policy sees the questions.
type Reveal string

// The times at which questions are shown.
const (
	// Upfront shows the questions while reading.
	Upfront Reveal = "upfront"
	// After hides them until the reading is over. Each is then answered from
	// the memory as the reading left it.
	After Reveal = "after"
	// Auto is After for a conversation (a task with speakers), else Upfront.
	Auto Reveal = "auto"
)

// Config is the rules of an environment. Start from [DefaultConfig]. Lengths
// are in the policy's tokens.
type Config struct {
	Dialect   ops.Dialect `yaml:"dialect"`
	Layout    Layout      `yaml:"layout"`
	Questions Reveal      `yaml:"questions"`
	// Drop lists what is left out of the prompt and refused: create, read,
	// update, delete, scratchpad, store (the first four) or memory (all five).
	Drop []string `yaml:"drop"`

	ChunkTokens int `yaml:"chunk_tokens"`
	// ChunkOverlap is shown in addition, on each side of a chunk.
	ChunkOverlap int `yaml:"chunk_overlap"`
	// ChunkDocuments, unless 0, also ends a chunk after that many documents.
	ChunkDocuments int `yaml:"chunk_documents"`

	TopK int `yaml:"top_k"`
	// Capacity is the most entries that a store holds; 0 is no limit.
	Capacity         int `yaml:"capacity"`
	ScratchpadTokens int `yaml:"scratchpad_tokens"`
	RetrievedTokens  int `yaml:"retrieved_tokens"`
	QueryTokens      int `yaml:"query_tokens"`
	// QueryInstruction is put before each query, and no entry, for the embedder.
	QueryInstruction string `yaml:"query_instruction"`

	// ExtraAnswerTries is how many steps a question gets beyond its first. In
	// a web task each call starts the count anew.
	ExtraAnswerTries int `yaml:"extra_answer_tries"`
	// ExtraChunkTries is the same for a chunk, in the released dialect.
	ExtraChunkTries int `yaml:"extra_chunk_tries"`
	// WebCalls is the most searches and parts of pages in a web task.
	WebCalls int `yaml:"web_calls"`
}

// DefaultConfig returns the AtomMem paper's environment, in the shared-prefix layout.
func DefaultConfig() Config {
	return Config{
		Dialect: ops.Paper, Layout: SharedPrefix, Questions: Auto,
		ChunkTokens: 4096, TopK: 6,
		ScratchpadTokens: 2048, RetrievedTokens: 2048, QueryTokens: 256,
		ExtraAnswerTries: 3, ExtraChunkTries: 3, WebCalls: 40,
	}
}

var droppable = map[string][]trajectory.Op{
	"create":     {trajectory.Create},
	"read":       {trajectory.Read},
	"update":     {trajectory.Update},
	"delete":     {trajectory.Delete},
	"scratchpad": {trajectory.Scratchpad},
	"store":      {trajectory.Create, trajectory.Read, trajectory.Update, trajectory.Delete},
	"memory":     {trajectory.Create, trajectory.Read, trajectory.Update, trajectory.Delete, trajectory.Scratchpad},
}

// Dropped returns the operations that Drop names, each once, in a fixed order.
func (c Config) Dropped() []trajectory.Op {
	return slices.DeleteFunc(trajectory.Ops(), func(op trajectory.Op) bool {
		return !slices.ContainsFunc(c.Drop, func(name string) bool { return slices.Contains(droppable[name], op) })
	})
}

// Check returns an error that begins with the key of the first bad setting.
func (c Config) Check() error {
	switch {
	case c.Dialect != ops.Paper && c.Dialect != ops.Released:
		return fmt.Errorf("dialect is %q; use paper or released", c.Dialect)
	case c.Layout != SharedPrefix && c.Layout != ChunkLast:
		return fmt.Errorf("layout is %q; use shared-prefix or chunk-last", c.Layout)
	case c.Questions != Auto && c.Questions != Upfront && c.Questions != After:
		return fmt.Errorf("questions is %q; use auto, upfront or after", c.Questions)
	}
	for _, name := range c.Drop {
		if droppable[name] == nil {
			return fmt.Errorf("drop names %q; use create, read, update, delete, scratchpad, store or memory", name)
		}
	}
	const most = 1 << 30 // keeps sums of limits far from overflow
	for _, s := range []struct {
		key          string
		value, least int
	}{
		{"chunk_tokens", c.ChunkTokens, 1}, {"chunk_overlap", c.ChunkOverlap, 0}, {"chunk_documents", c.ChunkDocuments, 0},
		{"top_k", c.TopK, 1}, {"capacity", c.Capacity, 0},
		{"scratchpad_tokens", c.ScratchpadTokens, 1}, {"retrieved_tokens", c.RetrievedTokens, 1}, {"query_tokens", c.QueryTokens, 1},
		{"extra_answer_tries", c.ExtraAnswerTries, 0}, {"extra_chunk_tries", c.ExtraChunkTries, 0}, {"web_calls", c.WebCalls, 0},
	} {
		if s.value < s.least || s.value > most {
			return fmt.Errorf("%s is %d; it must be from %d to %d", s.key, s.value, s.least, most)
		}
	}
	return nil
}

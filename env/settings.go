package env

import (
	"fmt"
	"slices"

	tags "github.com/memroll/memroll/internal/platform/settings"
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
	Dialect   ops.Dialect `yaml:"dialect" default:"paper" in:"paper released" heeded:"all" help:"the tags, and how entries are numbered" v1:""`
	Layout    Layout      `yaml:"layout" default:"shared-prefix" in:"shared-prefix chunk-last" help:"the order of a prompt" v1:""`
	Questions Reveal      `yaml:"questions" default:"auto" in:"upfront after auto" help:"when they are shown; auto is after for conversations" v1:""`
	// Drop lists what is left out of the prompt and refused. In it, store stands
	// for the four operations on entries, and memory for those and the scratchpad.
	Drop []string `yaml:"drop" help:"leave out any of create, read, update, delete, scratchpad, store, memory" v1:""`

	ChunkTokens    int `yaml:"chunk_tokens" default:"4096" from:"1" heeded:"web" help:"read in one step" v1:""`
	ChunkOverlap   int `yaml:"chunk_overlap" from:"0" heeded:"web" help:"further tokens shown on each side of a chunk" v1:""`
	ChunkDocuments int `yaml:"chunk_documents" from:"0" help:"also end a chunk after this many documents; 0 is off" v1:""`

	TopK             int    `yaml:"top_k" default:"6" from:"1" help:"entries that a Read shows" v1:""`
	Capacity         int    `yaml:"capacity" from:"0" help:"most entries in a store; 0 is no limit" v1:""`
	ScratchpadTokens int    `yaml:"scratchpad_tokens" default:"2048" from:"1" help:"a longer note is cut" v1:""`
	RetrievedTokens  int    `yaml:"retrieved_tokens" default:"2048" from:"1" help:"all shown entries together" v1:""`
	QueryTokens      int    `yaml:"query_tokens" default:"256" from:"1" heeded:"web" help:"a longer query is cut" v1:""`
	QueryInstruction string `yaml:"query_instruction" kind:"verbatim" heeded:"all" help:"put before queries, and not entries, for the embedder" v1:""`

	// In a web task each call starts the count of ExtraAnswerTries anew.
	ExtraAnswerTries int `yaml:"extra_answer_tries" default:"3" from:"0" help:"steps that a question gets beyond its first" v1:""`
	ExtraChunkTries  int `yaml:"extra_chunk_tries" default:"3" from:"0" help:"the same for a chunk, in the released dialect" v1:""`
	WebCalls         int `yaml:"web_calls" default:"40" from:"0" heeded:"web" help:"most searches and parts of pages in a web task" v1:""`
	MaxMoves         int `yaml:"max_moves" from:"0" max:"1000000" help:"ends an episode of env.module; 0 is the class's max_moves, or else 100"`
}

// Settings is the section env: the rules, and where the prompts come from.
type Settings struct {
	Config `yaml:",inline"`
	// Stored work is held to the text of the templates, and not to their path.
	Templates string `yaml:"templates" kind:"path" fixed:"no" help:"a folder of NAME.tmpl files that replace the built-in prompts" v1:""`
	Prompts   string `yaml:"prompts" default:"full" in:"full short" help:"short is a few lines and a worked example, for small models"`
	// Stored work is held to the digest of its code, and not to its path.
	Module string `yaml:"module" kind:"code" fixed:"no" help:"FILE.py:CLASS, a Python environment that plays every task"`
}

// DefaultConfig returns the AtomMem paper's environment, in the shared-prefix layout.
func DefaultConfig() Config { return tags.Default[Config]() }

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
	for _, name := range c.Drop {
		if droppable[name] == nil {
			return fmt.Errorf("drop names %q; use create, read, update, delete, scratchpad, store or memory", name)
		}
	}
	return tags.Of("", &c).Check()
}

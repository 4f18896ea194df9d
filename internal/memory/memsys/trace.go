package memsys

import (
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/trajectory"
)

// Trace is how an episode's reading built its memory, for diagnosis.
type Trace struct {
	// Entries are all that were written, deleted ones too, with every version.
	// A version's Source.Chunk indexes Chunks, and its Source.Step indexes Steps.
	Entries []store.Entry
	// Chunks has, for each chunk, the documents of which it showed any part.
	Chunks [][]Source
	// Steps are the read steps.
	Steps []Step
	// Scratchpad is as the reading left it.
	Scratchpad string
}

// Step is what one prompt showed of the memory, and what the policy did.
type Step struct {
	// Shown are the entries, best first, cut to their budget as in the prompt.
	Shown []Unit `json:"Shown"`
	// Scratchpad and Query are those in force when the prompt was made.
	Scratchpad string `json:"Scratchpad"`
	Query      string `json:"Query"`

	Completion string              `json:"Completion"`
	Actions    []trajectory.Action `json:"Actions"`
}

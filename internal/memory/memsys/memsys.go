// Package memsys is the interface of a memory system: anything that ingests
// documents and answers questions about them. Its types carry no gold answer,
// evidence label or benchmark id, so none can reach a system.
//
// A harness drives a system like this, once for each task and repeat:
//
//	documents, questions := memsys.Visible(t)
//	m, err := system.Open(ctx, memsys.Attempt{Place: place, Repeat: repeat, Questions: questions})
//	defer m.Close()
//	built, err := m.Ingest(ctx, documents)
//	for i, text := range questions { // any of them, in any order, or all at once
//		answer, err := m.Answer(ctx, memsys.Query{Index: i, Text: text})
//	}
//	contents, err := m.Contents(ctx)
//
// A wrong or missing answer is never an error, and an error is never an answer.
// By the time of an error, the system has retried what can be retried. If
// [fault.IsIsolated] holds, count the question (after Open or Ingest, all of the
// task's questions) as failed and go on. Any other error, such as an outage or
// a refused key, would meet every task, so stop the run.
package memsys

import (
	"context"
	"slices"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trajectory"
)

// System makes memories of one kind. It is safe for concurrent use. It bounds
// its model calls but not its open memories: the caller bounds those.
type System interface {
	// Open returns an empty memory, which shares nothing with any other.
	Open(ctx context.Context, a Attempt) (Memory, error)
}

// Attempt is one pass of a system over one task.
type Attempt struct {
	// Place is the task's position in the run, and Repeat counts the attempts
	// at it from 0. With the run's seed they decide every request's seed, as a
	// group's place and a member's number do in training.
	Place, Repeat int
	// Questions are all of the task's questions, in order, also when only some
	// will be asked. They are shown while reading only by a system whose
	// settings say so (env.questions), and are otherwise used only for order.
	Questions []string
	// Saved, unless empty, is a file in which a system that can save keeps this
	// attempt's memory. Open takes up what is there, and Ingest then skips the
	// documents that the memory has, and reports what they cost at the time.
	// Memories that have ingested the same documents, one after another, can then
	// answer side by side: a system whose answers write to the file gives it to
	// the first, and the others do without.
	Saved string
	// Env names the task's environment. Outside [task.Documents] nothing is
	// ingested, and each answer is a whole episode.
	Env string
	// Own is the task, if its environment is not built in.
	Own task.View
}

// Memory is what a system keeps of one task or conversation. It is safe for
// concurrent use: answers run side by side, and Ingest and Forget each run alone.
type Memory interface {
	// Ingest adds documents, whose sources must be new to this memory. It may
	// be called again with more. After an error, only Close may be called.
	Ingest(ctx context.Context, documents []Document) (Usage, error)
	// Answer answers one question. The result does not depend on which other
	// questions were asked, or when: where earlier questions leave traces (crud
	// with its questions in view, and recursive memory), Answer first answers
	// the attempt's earlier ones, each once, and keeps their answers.
	Answer(ctx context.Context, q Query) (Answer, error)
	// Forget removes sources and all that was derived from them: nothing of it
	// is retrieved or reaches a prompt afterwards. An unknown source is
	// ignored. After an error, only Close may be called.
	Forget(ctx context.Context, sources ...Source) (Usage, error)
	// Contents returns what is stored, without calling a model.
	Contents(ctx context.Context) (Contents, error)
	// Close frees the memory. It waits for no model.
	Close() error
}

// Source names a document to a memory. Callers use numbers from 0; negative
// ones are for the documents that wrappers add.
type Source int

// Document is a passage, or one turn of a conversation.
type Document struct {
	Source Source `json:"Source"`
	// Session numbers the sessions from 1 in order of appearance; 0 is none.
	Session int `json:"Session"`
	task.Passage
}

// Visible returns what a system may see of t. A document's source is its
// position in t.Documents, and a question's index its position in t.Questions.
func Visible(t task.Task) (documents []Document, questions []string) {
	view, sessions := t.View(), map[string]int{"": 0}
	for i, p := range view.Passages {
		name := t.Documents[i].Session
		if _, seen := sessions[name]; !seen {
			sessions[name] = len(sessions)
		}
		documents = append(documents, Document{Source: Source(i), Session: sessions[name], Passage: p})
	}
	return documents, view.Questions
}

// Query is one question.
type Query struct {
	// Index is the question's position in [Attempt.Questions]. A question that
	// is not there takes any other number from 0, which decides its seeds.
	Index int
	Text  string
	// UnitsOnly asks for the units and no answer. A system that searches by
	// model, such as crud or rag2, still makes the calls that it searches with.
	UnitsOnly bool
}

// Answer is what a question got. FluxMem's files hold it, under the keys in its tags.
type Answer struct {
	// Text is the prediction. It is empty if the model gave none, which is a
	// missing answer and no failure.
	Text string `json:"Text"`
	// Reward is the sum of what the environment paid in the answer's episode.
	Reward float64 `json:"-"`
	// Overflowed says that there is no answer because the policy's own memory
	// filled the context. That is no failure either.
	Overflowed bool `json:"-"`
	// OutOfMoves says that the limit on moves ended the episode.
	OutOfMoves bool `json:"-"`
	// AfterFailure says that the answer builds on earlier questions, of which one
	// failed. It can be scored, but is not to be kept in place of asking again.
	AfterFailure bool `json:"-"`
	// Scratchpad is the note that this answer leaves in the memory. It is empty
	// where each question starts from the memory as the reading left it.
	Scratchpad string `json:"-"`
	// Whole says that the units may not be cut to fit the context, which is then a failure.
	Whole bool `json:"-"`
	// Units are those that the answering model was shown, as it was shown them.
	Units []Unit `json:"Units"`
	// Usage is this question's own.
	Usage Usage `json:"Usage"`
	// Steps are the answer steps of a system that plays episodes, else nil.
	Steps []Step `json:"Steps"`
}

// Unit is a piece of memory: a document, a chunk, an entry, a summary.
type Unit struct {
	Text string `json:"Text"`
	// Sources are the documents that it was made from, ascending. For a text
	// that a model wrote, they are those that the model had in front of it,
	// which for a scratchpad is all that were read.
	Sources []Source `json:"Sources"`
	// Score is the retriever's, on a scale of its own; higher is better.
	Score float64 `json:"Score"`
	// Entry is the id of crud's entry, else 0.
	Entry int `json:"Entry"`
}

// Usage is the work that a call took.
type Usage struct {
	// Calls and tokens are those of language models, a fixed answerer included.
	Calls            int `json:"calls"`
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	// Cut counts the replies that ended at their token budget.
	Cut int `json:"cut"`
	// Trimmed counts the prompts from which units were cut to fit the context.
	Trimmed int `json:"trimmed,omitempty"`
	// Unparsed counts the requests for JSON that got none that could be used, also when asked again.
	Unparsed int `json:"unparsed,omitempty"`
	// WebCalls counts searches and pages, whether or not a cache served them.
	WebCalls int `json:"web_calls,omitempty"`
	// Embedded and Reranked count texts, whether or not a cache served them.
	Embedded int `json:"embedded"`
	Reranked int `json:"reranked"`
	// InCalls is the time spent in language model calls, without waits for a slot.
	InCalls time.Duration `json:"in_calls_ns"`
}

// Add adds v to u.
func (u *Usage) Add(v Usage) {
	u.Calls += v.Calls
	u.PromptTokens += v.PromptTokens
	u.CompletionTokens += v.CompletionTokens
	u.Cut += v.Cut
	u.Trimmed += v.Trimmed
	u.Unparsed += v.Unparsed
	u.WebCalls += v.WebCalls
	u.Embedded += v.Embedded
	u.Reranked += v.Reranked
	u.InCalls += v.InCalls
}

// Contents is what a memory holds. The store's size is len(Units) and Tokens.
type Contents struct {
	// Units are all that a question could be shown, a scratchpad included.
	Units []Unit
	// Tokens is their length, in the policy's tokens.
	Tokens int
	// Aids are the other texts that it stores in order to find or remake units, such as
	// summaries, raw turns and a standing query. They do not count in its size.
	Aids []string
	// Unlisted says that the system cannot tell all that it holds.
	Unlisted bool
	// Trace is set by a system that plays episodes: crud and memagent.
	Trace *Trace
}

// Texts returns all that the memory stores: its units and its aids.
func (c Contents) Texts() []string {
	texts := slices.Clone(c.Aids)
	for _, u := range c.Units {
		texts = append(texts, u.Text)
	}
	return texts
}

// Classify makes an error concern only its task, unless it ends the run.
func Classify(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.Isolate(err)
}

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
	// Observation and Reward are what an environment that is not built in showed, and paid for the step.
	Observation string  `json:"-"`
	Reward      float64 `json:"-"`
}

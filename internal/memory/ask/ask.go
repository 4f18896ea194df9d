// Package ask makes a memory system's calls to a language model, and counts
// their cost: those that answer from units, and those of its own that extract,
// summarise, rank or verify. It knows no system, and connects to no server.
package ask

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

// Prompt is one message, in which we know which bytes are data. Its methods
// leave it as it is, so one beginning can serve many prompts.
type Prompt []Piece

// Piece is a part of a prompt.
type Piece struct {
	Text string
	// Data marks the text of a document, a user or a model. Whatever it spells,
	// it is never encoded as a control token.
	Data bool
}

// Text begins a prompt with our own words.
func Text(text string) Prompt { return Prompt{{Text: text}} }

// Text returns p followed by our own words.
func (p Prompt) Text(text string) Prompt { return append(slices.Clip(p), Piece{Text: text}) }

// Textf is Text with a format. No argument may be data.
func (p Prompt) Textf(format string, args ...any) Prompt { return p.Text(fmt.Sprintf(format, args...)) }

// Data returns p followed by the text of a document, a user or a model.
func (p Prompt) Data(text string) Prompt { return append(slices.Clip(p), Piece{text, true}) }

// Section returns p followed by data under a heading, unless there is no data.
func (p Prompt) Section(heading, text string) Prompt {
	if text == "" {
		return p
	}
	return p.Text("# " + heading + "\n").Data(text).Text("\n\n")
}

// String returns the message as a model reads it.
func (p Prompt) String() string {
	var b strings.Builder
	for _, piece := range p {
		b.WriteString(piece.Text)
	}
	return b.String()
}

// Call is one request to a model.
type Call struct {
	// Stage names the call's job in errors, such as "extract".
	Stage  string
	Prompt Prompt
	// Schema, unless empty, is a JSON Schema that the reply is held to where the
	// server can do that. The model never sees it, so the prompt must give the
	// form too. Properties are written in the schema's order. For every server
	// to take it, make the root an object, and in each object require all
	// properties and set additionalProperties to false. Bound arrays with
	// maxItems, or a small model may go on until it is cut.
	Schema json.RawMessage
	// MaxTokens bounds the reply without its thinking. The settings bound it
	// too, and 0 leaves it to them.
	MaxTokens int
	// Try counts the earlier tries, from 0. A later one is never greedy, which
	// would repeat the loop or the slip that spoilt the first.
	Try int
}

// Reply is what a model said.
type Reply struct {
	// Text has no thinking, and no white space at its ends.
	Text string
	// Cut says that the reply ended at its token budget.
	Cut bool
}

// Model answers calls, and charges them to the context's meter. It is safe for
// concurrent use and bounds the calls in flight itself. A call's seed follows
// from the attempt, the prompt and the try, never from the order of calls.
//
// An error is a server's failure after retries, as [fault.IsIsolated] tells them
// apart. A prompt that does not fit is [fault.ErrTooLong].
type Model interface {
	Ask(ctx context.Context, c Call) (Reply, error)
}

// Func is a [Model] that a function plays. It charges calls and no tokens.
type Func func(ctx context.Context, c Call) (Reply, error)

// Ask implements [Model].
func (f Func) Ask(ctx context.Context, c Call) (Reply, error) {
	reply, err := f(ctx, c)
	if err == nil {
		work := memsys.Usage{Calls: 1}
		if reply.Cut {
			work.Cut = 1
		}
		Charge(ctx, work)
	}
	return reply, err
}

// Models are what a memory calls on its own account.
type Models struct {
	Model    Model
	Embedder store.Embedder
	// EmbedderName is to be saved with any vectors, so that two embedders' never mix.
	EmbedderName string
	// QueryInstruction is put before each query for the embedder.
	QueryInstruction string
}

// EmbedQueries returns a vector for each query.
func (m Models) EmbedQueries(ctx context.Context, queries ...string) ([][]float32, error) {
	texts := lo.Map(queries, func(q string, _ int) string { return m.QueryInstruction + q })
	return retrieval.Embed(ctx, m.Embedder, texts...)
}

// Each makes one call for each item, side by side, and returns the results in
// the items' order. The first error cancels the other calls.
func Each[T, R any](ctx context.Context, items []T, call func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	calls, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		calls.Go(func() (err error) {
			results[i], err = call(ctx, item)
			return err
		})
	}
	return results, calls.Wait()
}

// Package factory is the seam for a memory system: what a system says of itself,
// and the parts that it is built from. It knows no system.
//
// A system is a package whose settings struct implements [Provider], and one line
// in systems.Table. The wrappers, the shared answer prompt, cost accounting and
// the contract test then apply to it. Package fullcontext is the smallest example.
package factory

import (
	"context"
	"sync"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Provider is a package's settings. Its factories capture the values that they need.
type Provider interface {
	Factories() []Factory
}

// Factory says all about one system. Only Name and Open are required.
type Factory struct {
	// Name is what --system calls it.
	Name string
	// Open returns the memory of one attempt.
	Open func(context.Context, *Parts, memsys.Attempt) (Memory, error)
	// Prepare runs once, before any Open. It may connect to a server or read a
	// file, and must add to [Parts.Identity] whatever there decides the answers.
	Prepare func(context.Context, *Parts) error

	// Uses names the settings directly under systems that it heeds, such as
	// "top_k" or "reranker". Its package's own section needs no mention.
	Uses []string
	// Prompts is the text of its own prompts and schemas, or a digest of it.
	// A system needs it to use [Parts.Models].
	Prompts string
	// Answers says that its memory gives answers. Otherwise it gives only units,
	// and the shared prompt answers from those.
	Answers bool
	// Web says that it also runs on web tasks, with [Parts.Tools].
	Web bool
	// Saves says what it keeps in [memsys.Attempt.Saved].
	Saves Saving
	// Budget is the most that it shows for one question, which +source keeps to.
	// Without one, +source shows as many units as the system itself found.
	Budget func(*Parts) Budget

	// Environment is set for a system that is the policy in its environment, and
	// so can be trained, and play any environment. It makes its changes to the section env.
	Environment func(*env.Config)
	// Learnt, if it has a path, is a file that was made from training tasks.
	Learnt Learnt
}

// Memory is a [memsys.Memory] with less to promise. Answers must be able to run
// together, but its caller runs Ingest and Forget alone, checks their sources,
// classifies errors, and counts the work of every model among the [Parts]. Other
// work, such as that which a saved file once cost, is reported with [ask.Charge].
type Memory interface {
	Ingest(ctx context.Context, documents []memsys.Document) error
	Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error)
	Forget(ctx context.Context, sources []memsys.Source) error
	Contents(ctx context.Context) (memsys.Contents, error)
	Close() error
}

// Saving is what a system writes to its file. Systems of one package share their
// files while their prompts, and the settings tagged fixed:"memory", are the same.
type Saving int

const (
	// SavesNothing has no file.
	SavesNothing Saving = iota
	// SavesDocuments writes only in Ingest and Forget.
	SavesDocuments
	// SavesAnswers also writes in Answer, so its file cannot be copied for +recursive.
	SavesAnswers
)

// Budget bounds units and their tokens; 0 is no limit.
type Budget struct{ Units, Tokens int }

// TopK is the budget of a system that retrieves systems.top_k units, that many times.
func TopK(rounds int) func(*Parts) Budget {
	return func(p *Parts) Budget { return Budget{Units: rounds * p.TopK} }
}

// Learnt lets an evaluation refuse tasks that a system has learnt from.
type Learnt struct {
	// Setting is the key that gave the Path.
	Setting, Path string
	Tasks         func(ctx context.Context, path string) (*tasklist.Seen, error)
}

// Parts are what a system's memories are made from. Package wire supplies them.
type Parts struct {
	Seed int64
	Env  env.Config
	// TopK is systems.top_k.
	TopK int

	// Policy answers and plays episodes. Caller is the same model under
	// systems.calls, to extract, summarise, rank and verify.
	Policy *ask.Client
	Caller *ask.Caller
	// Search has the embedder, and for a system that uses one, any reranker.
	Search retrieval.Options
	// Tools is nil without a web back end. An error from them is the tool's own
	// failure, which must be returned and never shown to a model.
	Tools env.Tools
	// Remote and Connections are for a system that has a server of its own.
	Remote      remote.Options
	Connections *Connections

	// Identity has what decides the answers besides the settings and the
	// policy's weights: the models that the other servers turned out to serve,
	// and digests of the prompts. Answers can be reused only if it is the same.
	Identity map[string]string
	// Origins has, by role, the folder that each model besides the policy was
	// loaded from; "" if its server does not say.
	Origins map[string]string
	// AllSettings are the command's, by which stored work is named.
	AllSettings settings.List
}

// Models returns those for one attempt's own calls. The system must give its [Factory.Prompts].
func (p *Parts) Models(a memsys.Attempt) ask.Models {
	return ask.Models{Model: p.Caller.For(a), Embedder: p.Search.Embedder, EmbedderName: p.Identity["embedder"], QueryInstruction: p.Search.QueryInstruction}
}

// ForBrowsing reports whether s is a setting under env that every system on the web heeds.
func ForBrowsing(s settings.Setting) bool { return s.Tag.Get("heeded") == "web" }

// Connections lets the systems of one command share a server, and so its bound
// on requests. The zero value is empty, and it is safe for concurrent use.
type Connections struct {
	mu   sync.Mutex
	open map[any]interface{ Close() }
}

// Connect returns the connection that c has for a server's settings, and makes it if there is none.
func Connect[K comparable, V interface{ Close() }](c *Connections, settings K, dial func() (V, error)) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if open, ok := c.open[settings]; ok {
		return open.(V), nil
	}
	if c.open == nil {
		c.open = map[any]interface{ Close() }{}
	}
	v, err := dial()
	if err == nil {
		c.open[settings] = v
	}
	return v, err
}

// Close ends every connection.
func (c *Connections) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.open {
		connection.Close()
	}
	c.open = nil
}

package systems

import (
	"context"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memforest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/trajectory"
)

// parts are what a system's memories are made from.
type parts struct {
	config.Config
	policy *model
	// clerk is the policy under systems.calls, for a kind that has prompts.
	clerk   *clerk
	search  retrieval.Options
	adapter *adapter
	// embedderName is for a kind that saves vectors.
	embedderName string
	// experience is FluxMem's consolidated graph, if it has one.
	experience *fluxmem.Experience
}

// kind is a system without its wrappers.
type kind struct {
	// open returns a memory that need only keep the promises that [guarded] does not.
	open   func(context.Context, *parts, memsys.Attempt) (memsys.Memory, error)
	budget func(*parts) budget
	// adjust, unless nil, changes the settings before anything is built.
	adjust func(*config.Config)

	// prepare, unless nil, runs once when the system is built. It adds to
	// identity what else decides the answers, such as the content of a file.
	prepare func(ctx context.Context, p *parts, identity map[string]string) error

	// prompts is the text of the kind's own prompts and schemas, or a digest of
	// it. A kind needs it to use [parts.asker].
	prompts string
	// saves, unless empty, says that the kind keeps its memory in
	// [memsys.Attempt.Saved], and names its section under systems. Kinds with the
	// same saves and prompts share their files.
	saves string
	// queryOnly has the keys in that section which do not change what Ingest
	// builds, such as "beam". Systems that differ only in those share their files.
	queryOnly []string
	// learns says that answering writes to the saved file, which thus cannot be
	// copied for +recursive.
	learns bool

	// answers says that the memory gives an answer, and not only units.
	answers bool
	// web says that it runs on web tasks too, with [parts.web].
	web bool
	// plays says that it runs in any environment, as the policy does in training.
	plays bool
	// whole says that a unit which does not fit the context is a failure.
	whole bool
	// The servers that it calls, besides the policy's and the embedder's.
	reranks, outside bool
}

var kinds = map[string]kind{
	"crud":     {open: openCRUD, budget: episodeBudget, answers: true, web: true, plays: true},
	"memagent": {open: openCRUD, budget: episodeBudget, answers: true, web: true, plays: true, adjust: summaryOnly},
	"full-context": {
		open:   func(context.Context, *parts, memsys.Attempt) (memsys.Memory, error) { return &fullContext{}, nil },
		budget: func(*parts) budget { return budget{} }, whole: true,
	},
	"rag-dense": {
		open:   func(_ context.Context, p *parts, _ memsys.Attempt) (memsys.Memory, error) { return p.ragDense(), nil },
		budget: func(p *parts) budget { return budget{units: p.Systems.DenseTopK} },
	},
	"rag": {
		open:   func(_ context.Context, p *parts, _ memsys.Attempt) (memsys.Memory, error) { return p.rag(), nil },
		budget: func(p *parts) budget { return budget{units: p.Systems.TopK} }, reranks: true,
	},
	"rag2": {
		open: func(_ context.Context, p *parts, a memsys.Attempt) (memsys.Memory, error) {
			return twoRounds{p.rag(), a, p.policy}, nil
		},
		budget: func(p *parts) budget { return budget{units: 2 * p.Systems.TopK} }, reranks: true,
	},
	"memforest":     forestKind(memforest.ByModel),
	"memforest-emb": forestKind(memforest.ByEmbedding),
	FluxMem:         fluxKind(),
	"http": {
		open: func(ctx context.Context, p *parts, a memsys.Attempt) (memsys.Memory, error) {
			return p.adapter.open(ctx, rollout.Seed(p.Seed, a.Place, a.Repeat, 0), p.Systems.TopK)
		},
		budget: func(p *parts) budget { return budget{units: p.Systems.TopK} }, outside: true,
	},
}

func openCRUD(_ context.Context, p *parts, a memsys.Attempt) (memsys.Memory, error) { return p.crud(a) }

// episodeBudget is what a step can show. A scratchpad alone bounds only tokens.
func episodeBudget(p *parts) (b budget) {
	if !drops(p.Env.Config, trajectory.Create) && !drops(p.Env.Config, trajectory.Read) {
		b = budget{units: p.Env.TopK, tokens: p.Env.RetrievedTokens}
	}
	if !drops(p.Env.Config, trajectory.Scratchpad) {
		if b.tokens += p.Env.ScratchpadTokens; b.units > 0 {
			b.units++
		}
	}
	return b
}

func drops(c env.Config, op trajectory.Op) bool { return slices.Contains(c.Dropped(), op) }

// summaryOnly makes the changes of the memagent preset. An environment that
// has no store already, such as a checkpoint's, is left as it is.
func summaryOnly(c *config.Config) {
	if !slices.Contains(c.Env.Drop, "store") {
		c.Env.Drop = append(slices.Clip(c.Env.Drop), "store")
		c.Env.ScratchpadTokens, c.Env.ExtraAnswerTries = c.Systems.SummaryTokens, 0
	}
}

// The wrappers, which a name lists from the inside out.
const (
	wrapSource    = "source"
	wrapRecursive = "recursive"
)

// recipe is a system ready to open memories.
type recipe struct {
	*parts
	kind     kind
	wrappers []string
	// answerer, unless nil, answers from the units.
	answerer *model
	tokens   func(string) int
}

func (r *recipe) Open(ctx context.Context, a memsys.Attempt) (memsys.Memory, error) {
	a.Questions = slices.Clone(a.Questions)
	if r.kind.learns && slices.Contains(r.wrappers, wrapRecursive) {
		a.Saved = ""
	}
	m, err := r.kind.open(ctx, r.parts, a)
	if err != nil {
		return nil, classify(ctx, err)
	}
	if a.Saved != "" && r.kind.saves != "" && slices.Contains(r.wrappers, wrapRecursive) {
		m = &forked{Memory: m, recipe: r, attempt: a}
	}
	for _, wrapper := range r.wrappers {
		switch wrapper {
		case wrapSource:
			m = augmented{Memory: m, raw: r.rag(), budget: r.kind.budget(r.parts), reranker: r.search.Reranker, tokenizer: r.policy.Tokenizer}
		case wrapRecursive:
			m = &recursive{
				Memory: m, tokenizer: r.policy.Tokenizer, tokens: r.Systems.RecordTokens, unitsOnly: r.answerer != nil,
				order: newOrder(a.Questions), origins: map[memsys.Source][]memsys.Source{},
			}
		}
	}
	if r.answerer != nil {
		m = answered{Memory: m, attempt: a, model: r.answerer, whole: r.kind.whole}
	}
	return &guarded{inner: m, tokens: r.tokens, held: map[memsys.Source]bool{}}, nil
}

// Package systems holds the memory systems, and builds them by name.
//
// Package memsys says how a system is driven.
package systems

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/wire"
)

// Registry builds systems that share one policy's pool of replicas, and thus
// whatever weights that pool serves at the time of a call. It is safe for
// concurrent use, and must be closed before the parts that it was given.
type Registry struct {
	config config.Config
	policy wire.Policy
	own    embed.Model
	tools  wire.Tools
	remote remote.Options

	mu   sync.Mutex
	open map[any]interface{ Close() } // by the settings that name a server
}

// NewRegistry returns a registry over parts that were opened under c.
func NewRegistry(c config.Config, policy wire.Policy, embedder embed.Model, tools wire.Tools, o remote.Options) *Registry {
	return &Registry{config: c, policy: policy, own: embedder, tools: tools, remote: o, open: map[any]interface{ Close() }{}}
}

// Close ends the connections that Build made.
func (r *Registry) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.open {
		connection.Close()
	}
	clear(r.open)
}

// System is a memory system with its settings fixed.
type System struct {
	memsys.System
	// Answerer is the fixed second model if systems.answerer.url names one,
	// else the policy.
	memsys.Answerer
	// AnswersItself is false if Answerer gives the answers, from the system's units.
	AnswersItself bool
	// Identity has what decides the answers besides the settings and the
	// policy's weights: the models that the other servers turned out to serve,
	// and a digest of the prompts. Answers can be reused only if it is the same.
	Identity map[string]string
	// Origins has, by role, the folder that each model besides the policy was
	// loaded from; "" if its server does not say.
	Origins map[string]string
	// Settings are those under systems that apply to it: none of another
	// system's own section.
	Settings map[string]string
	// Builds, for a system that saves, has all that decides what it saves, but
	// for the policy's weights, the attempt and its documents. Systems in which
	// it is the same may be given one [memsys.Attempt.Saved]. Otherwise it is nil.
	Builds map[string]string
}

// Names returns the names of the systems, without wrappers.
func Names() []string { return slices.Sorted(maps.Keys(kinds)) }

// Check returns an input error unless name is a system's name, followed by
// any of the wrappers +source and +recursive. It connects to nothing.
func Check(name string) error {
	_, _, err := parse(name)
	return err
}

func parse(name string) (k kind, wrappers []string, _ error) {
	words := strings.Split(name, "+")
	k, ok := kinds[words[0]]
	if !ok {
		return k, nil, fault.Inputf("there is no system named %q; use one of %s, with +source or +recursive after it if wanted", words[0], strings.Join(Names(), ", "))
	}
	for _, w := range words[1:] {
		if w != wrapSource && w != wrapRecursive || slices.Contains(wrappers, w) {
			return k, nil, fault.Inputf("system %q has the wrapper %q; use +source and +recursive, each at most once", name, "+"+w)
		}
		wrappers = append(wrappers, w)
	}
	return k, wrappers, nil
}

// Build returns the named system under the settings c, which may differ from
// the policy's in seed, env, sampling, embedder, systems, policy.thinking and
// policy.chat_template. It samples with c.Sampling as it stands, so an
// evaluation first copies eval.temperature there. The top_k, chunk size,
// capacity and drop of crud are those under env; the other systems' settings
// are under systems. With systems.answerer.url, every system only gives its
// units, and that model answers from them.
//
// assets, unless nil, are the tokenizer and templates to use, such as a
// checkpoint's. Otherwise they are the policy's, with any templates that c names.
// A server that several systems name is connected to once.
func (r *Registry) Build(ctx context.Context, name string, c config.Config, assets *wire.Assets) (*System, error) {
	k, wrappers, err := parse(name)
	if err != nil {
		return nil, err
	}
	if k.adjust != nil {
		k.adjust(&c)
	}
	if err := c.Env.Check(); err != nil {
		return nil, fault.Inputf("env.%w", err)
	}
	augmented, identity, origins := slices.Contains(wrappers, wrapSource), map[string]string{}, map[string]string{}
	k.reranks = k.reranks || augmented
	p, err := r.connect(ctx, k, c, identity, origins)
	if err != nil {
		return nil, err
	}
	v, err := r.policy.Vary(p.Config, assets, p.search.Embedder, r.tools.Web)
	if err != nil {
		return nil, err
	}
	p.policy = &model{v, c.Env.Dialect}
	answerer, fixed := p.policy, c.Systems.Answerer.URL != ""
	if fixed {
		if answerer, identity["answerer"], err = r.answerer(ctx, c.Systems.Answerer, c.Seed); err != nil {
			return nil, err
		}
		origins["answerer"] = answerer.Origin
	}
	identity["prompts"] = v.Digest + "-" + answeringDigest(answerer, p.policy)
	if k.prompts != "" {
		if p.clerk, err = newClerk(p.policy, &c); err != nil {
			return nil, err
		}
		identity["own prompts"] = p.clerk.digest(k.prompts)
	}
	if k.web && v.Web != nil {
		identity["web"] = r.tools.Identity
	}
	if k.prepare != nil {
		if err := k.prepare(ctx, p, identity); err != nil {
			return nil, err
		}
	}

	made := &recipe{parts: p, kind: k, wrappers: wrappers, tokens: v.Tokenizer.Count}
	if !k.answers || augmented || fixed {
		made.answerer = answerer
	}
	return &System{System: made, Answerer: answerer, Identity: identity, Origins: origins, Settings: settingsOf(name, &c), Builds: made.builds(identity), AnswersItself: made.answerer == nil}, nil
}

// Retriever returns rag or rag-dense without a policy, for a registry that has only
// an embedder. Its memories give units and no answers, and count characters
// in place of tokens.
func (r *Registry) Retriever(ctx context.Context, name string, c config.Config) (memsys.System, error) {
	if name != "rag" && name != "rag-dense" {
		return nil, fault.Inputf("only rag and rag-dense work without a policy, and %q does not", name)
	}
	p, err := r.connect(ctx, kinds[name], c, map[string]string{}, map[string]string{})
	if err != nil {
		return nil, err
	}
	return &recipe{parts: p, kind: kinds[name], tokens: utf8.RuneCountInString}, nil
}

// connect returns the parts that are not the policy, and names them in identity.
func (r *Registry) connect(ctx context.Context, k kind, c config.Config, identity, origins map[string]string) (p *parts, err error) {
	p = &parts{Config: c}
	if k.outside {
		if c.Systems.RandomRetrieval {
			return nil, fault.Inputf("the system http does its own searching, so systems.random_retrieval cannot apply to it")
		}
		if p.adapter, err = shared(r, c.Systems.HTTP, func() (*adapter, error) { return r.dialAdapter(ctx, c.Systems.HTTP) }); err != nil {
			return nil, err
		}
		identity["http"] = p.adapter.name
	}
	if c.Systems.RandomRetrieval {
		// An instruction keeps a query from finding the text that equals it.
		p.Env.QueryInstruction = "query: "
		p.search, identity["embedder"] = retrieval.Options{Embedder: retrieval.Random(c.Seed), QueryInstruction: p.Env.QueryInstruction}, "random"
		return p, nil
	}
	e, err := r.embedder(ctx, c)
	if err != nil {
		return nil, err
	}
	p.search = retrieval.Options{Embedder: meteredEmbedder{e.Embedder}, QueryInstruction: c.QueryInstruction(), Hybrid: true}
	identity["embedder"] = e.Name
	if e.Name != embed.LexicalName {
		origins["embedder"] = e.Origin
	}
	if settings := c.Systems.Reranker; k.reranks && settings.URL != "" {
		ranker, err := shared(r, settings, func() (*reranker, error) { return r.dialReranker(ctx, settings) })
		if err != nil {
			return nil, err
		}
		p.search.Reranker, identity["reranker"] = ranker, ranker.model
		origins["reranker"] = remote.Origin(ctx, ranker.Server, ranker.model)
	} else if k.reranks && settings.Model != "" {
		return nil, fault.Inputf("systems.reranker.model is %s, so give its server in systems.reranker.url", settings.Model)
	}
	return p, nil
}

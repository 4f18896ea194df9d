package wire

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/store"
	"github.com/memroll/memroll/task"
)

// Systems builds memory systems that share one policy's pool of replicas, and
// thus whatever weights that pool serves at the time of a call. It is safe for
// concurrent use, and must be closed.
type Systems struct {
	// Config is the settings under which the parts were opened.
	Config   config.Config
	Policy   Policy
	Embedder embed.Model
	Remote   remote.Options
	// Classes has the open class for each env.module that a system may be built with. They are the caller's to close.
	Classes map[string]*Hooks

	connections factory.Connections
	tools       Tools
	opened      Want
}

// OpenSystems opens the parts that systems use. Beyond those, want may ask for
// the judge and for any weights.
func OpenSystems(ctx context.Context, c config.Config, log *slog.Logger, want Want) (*Systems, error) {
	s := &Systems{Config: c, Remote: Remote(&c, log)}
	want.Policy, want.Embedder, want.Tools = &s.Policy, &s.Embedder, &s.tools
	if _, err := Open(ctx, &c, s.Remote, want); err != nil {
		return nil, err
	}
	s.opened = want
	return s, nil
}

// Close ends the connections that s made.
func (s *Systems) Close() {
	s.connections.Close()
	s.opened.close()
}

// Build returns the named system under the settings c, which may differ from
// the policy's in seed, env, sampling, embedder, systems, policy.thinking and
// policy.chat_template. It samples with c.Sampling as it stands, so an
// evaluation first copies eval.temperature there. A server that several systems
// name is connected to once.
func (s *Systems) Build(ctx context.Context, name string, c config.Config) (*systems.System, error) {
	kind, err := c.Systems.Find(name)
	if err != nil {
		return nil, err
	}
	kind.Adjust(&c.Env.Config)
	if err := c.Env.Check(); err != nil {
		return nil, fault.Inputf("env.%w", err)
	}
	p, err := s.Parts(ctx, kind, &c)
	if err != nil {
		return nil, err
	}
	p.Policy, err = s.Policy.Vary(c, p.Search.Embedder, p.Tools)
	if err != nil {
		return nil, err
	}
	if h := s.Classes[c.Env.Module]; h != nil {
		p.Policy.Env = p.Policy.Env.WithKind(task.Module, hooks.Kind(h.Class))
		p.Identity[ClassKey] = h.Digests[ClassKey]
	}
	answerer := p.Policy
	if c.Systems.Answerer.URL != "" {
		answerer, err = s.answerer(ctx, c.Systems.Answerer, p)
		if err != nil {
			return nil, err
		}
	}
	return kind.Build(ctx, p, answerer)
}

// Parts returns a system's parts, except for the policy. They are enough to
// retrieve. With random retrieval, c gets a query instruction.
func (s *Systems) Parts(ctx context.Context, kind systems.Kind, c *config.Config) (*factory.Parts, error) {
	p := &factory.Parts{
		Seed: c.Seed, Env: c.Env.Config, TopK: c.Systems.TopK, Tools: s.tools.Web, Remote: s.Remote, Connections: &s.connections,
		Identity: map[string]string{}, Origins: map[string]string{}, AllSettings: c.Settings(),
	}
	if kind.Web && p.Tools != nil {
		p.Identity["web"] = s.tools.Identity
	}
	if c.Systems.RandomRetrieval {
		// An instruction keeps a query from finding the text that equals it.
		c.Env.QueryInstruction = "query: "
		p.Search = retrieval.Options{Embedder: retrieval.Random(c.Seed), QueryInstruction: c.Env.QueryInstruction}
		p.Identity["embedder"] = "random"
		return p, nil
	}
	e, err := s.embedder(ctx, c.Embedder)
	if err != nil {
		return nil, err
	}
	p.Search = retrieval.Options{Embedder: ask.MeteredEmbedder{Embedder: e.Embedder}, QueryInstruction: c.QueryInstruction(), Hybrid: true}
	p.Identity["embedder"] = e.Name
	if e.Name != embed.LexicalName {
		p.Origins["embedder"] = e.Origin
	}
	if slices.Contains(kind.Uses, "reranker") {
		err = s.addReranker(ctx, c.Systems.Reranker, p)
	}
	return p, err
}

func (s *Systems) embedder(ctx context.Context, c embed.Settings) (embed.Model, error) {
	if c == s.Config.Embedder {
		return s.Embedder, nil
	}
	return factory.Connect(&s.connections, c, func() (embed.Model, error) { return embed.Open(ctx, c, s.Remote) })
}

func (s *Systems) addReranker(ctx context.Context, c retrieval.RerankerSettings, p *factory.Parts) error {
	if c.URL == "" && c.Model != "" {
		return fault.Inputf("systems.reranker.model is %s, so give its server in systems.reranker.url", c.Model)
	}
	if c.URL == "" {
		return nil
	}
	r, err := factory.Connect(&s.connections, c, func() (*retrieval.RerankerModel, error) { return retrieval.OpenReranker(ctx, c, s.Remote) })
	if err != nil {
		return err
	}
	p.Search.Reranker = meteredReranker{r}
	p.Identity["reranker"], p.Origins["reranker"] = r.Name, remote.Origin(ctx, r.Server, r.Name)
	return nil
}

type meteredReranker struct{ retrieval.Reranker }

func (r meteredReranker) Rerank(ctx context.Context, query string, texts []string) ([]float64, error) {
	ask.Charge(ctx, memsys.Usage{Reranked: len(texts)})
	return r.Reranker.Rerank(ctx, query, texts)
}

// answerer returns the fixed model, and names it in p. It is fixed in that no
// variant's settings reach it, apart from the seed.
func (s *Systems) answerer(ctx context.Context, a systems.Answerer, p *factory.Parts) (*ask.Client, error) {
	c := AsAnswerer(s.Config, a)
	c.Seed = p.Seed
	second, err := factory.Connect(&s.connections, a, func() (Policy, error) { return openPolicy(ctx, &c, remote.Answerer, false, s.Remote) })
	if err != nil {
		return nil, fmt.Errorf("systems.answerer, which is opened as a second policy: %w", err)
	}
	p.Identity["answerer"], p.Origins["answerer"] = second.Weights.Name(), second.Weights.Origin
	return second.Vary(c, embed.Lexical(1), nil)
}

// Vary returns p with the seed, environment, sampling and chat frame of c, on
// p's pool and through its API. Its templates are p's, except for files that c
// names and p's settings do not.
func (p Policy) Vary(c config.Config, embedder store.Embedder, tools env.Tools) (*ask.Client, error) {
	c.Policy.API = p.config.Policy.API
	prompts, err := p.vary(&c)
	if err != nil {
		return nil, err
	}
	v := &ask.Client{
		Options: Policy{p.Replicas, prompts}.EngineOptions(embedder, tools), Tokenizer: prompts.Tokenizer, Dialect: c.Env.Dialect,
		Digest: promptsDigest(prompts.Tokenizer.Hash(), prompts.toSend(prompts.templateFrame), prompts.usedTemplates(p.config.Web.On())),
	}
	if c.Policy.ChatTemplate != noChatTemplate {
		f, err := prompts.frame("")
		if err != nil {
			return nil, err
		}
		v.Frame = prompts.toSend(f)
	}
	return v, nil
}

// vary returns prompts for c, which share p's tokenizer if it is the same.
func (p *Prompts) vary(c *config.Config) (_ *Prompts, err error) {
	a := p.Assets
	if c.Env.Templates != p.config.Env.Templates || c.Env.Prompts != p.config.Env.Prompts {
		a.Templates, err = readTemplates(c.Env)
		if err != nil {
			return nil, fault.Inputf("env.templates: %w", err)
		}
	}
	if c.Policy.ChatTemplate != p.config.Policy.ChatTemplate {
		a.ChatTemplate, err = readChatTemplate(c.Policy.ChatTemplate)
		if err != nil {
			return nil, err
		}
	}
	if a.ChatTemplate != p.Assets.ChatTemplate {
		return NewPrompts(c, a)
	}
	return newPrompts(c, a, p.Tokenizer)
}

// AsAnswerer returns the settings under which an answerer is opened as a second policy.
func AsAnswerer(own config.Config, a systems.Answerer) config.Config {
	c := config.Default()
	c.Policy, c.Rollout, c.Reward.Metric = own.Policy, own.Rollout, reward.MetricEM
	p := &c.Policy
	p.URLs, p.Model, p.API, p.Tokenizer = []string{a.URL}, a.Model, llm.API(a.API), a.Tokenizer
	p.Thinking, p.ChatTemplate, p.StopTokenIDs, p.ContextTokens = a.Thinking, "", nil, 0
	c.Sampling.Temperature, c.Sampling.MaxTokens = a.Temperature, a.MaxTokens
	return c
}

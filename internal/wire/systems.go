package wire

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Systems builds memory systems that share one policy's pool of replicas, and
// thus whatever weights that pool serves at the time of a call. It is safe for
// concurrent use, and must be closed before the parts that it was given.
type Systems struct {
	// Config is the settings under which the parts were opened.
	Config   config.Config
	Policy   Policy
	Embedder embed.Model
	Tools    Tools
	Remote   remote.Options

	connections factory.Connections
	closeParts  func()
}

// OpenSystems opens the parts that systems use, for a command that has no other
// use for them. j is as in [Want].
func OpenSystems(ctx context.Context, c config.Config, log *slog.Logger, j *judge.Model) (_ *Systems, err error) {
	s := &Systems{Config: c, Remote: Remote(&c, log)}
	s.closeParts, err = Open(ctx, &c, s.Remote, Want{Policy: &s.Policy, Embedder: &s.Embedder, Tools: &s.Tools, Judge: j})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close ends the connections that s made.
func (s *Systems) Close() {
	s.connections.Close()
	if s.closeParts != nil {
		s.closeParts()
	}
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
		Seed: c.Seed, Env: c.Env.Config, TopK: c.Systems.TopK, Tools: s.Tools.Web, Remote: s.Remote, Connections: &s.connections,
		Identity: map[string]string{}, Origins: map[string]string{}, AllSettings: c.Settings(),
	}
	if kind.Web && p.Tools != nil {
		p.Identity["web"] = s.Tools.Identity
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

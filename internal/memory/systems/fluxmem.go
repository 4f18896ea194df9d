package systems

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

// FluxMem is that system's name.
const FluxMem = "fluxmem"

func fluxKind() kind {
	return kind{
		open: openFlux, prepare: prepareFlux, budget: func(*parts) budget { return budget{} },
		prompts: fluxPrompts(), saves: FluxMem, queryOnly: []string{"graph", "clusters", "skill_rounds", "epsilon"},
		answers: true, learns: true, web: true,
	}
}

func prepareFlux(ctx context.Context, p *parts, identity map[string]string) error {
	// Answers are saved with the memory, so all that decides them must name its file.
	identity["answering"] = fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, p.fluxAnswering(identity))))
	path := p.Systems.FluxMem.Graph
	if path == "" {
		return nil
	}
	g, err := fluxmem.Load(ctx, path)
	if err == nil {
		p.experience, err = g.Experience(ctx, p.search.Embedder)
		err = errors.Join(err, g.Close())
	}
	if err != nil {
		return fmt.Errorf("systems.fluxmem.graph: %w", err)
	}
	identity["graph"] = p.experience.Digest
	return nil
}

// fluxAnswering returns what decides the executor's replies to a context.
func (p *parts) fluxAnswering(identity map[string]string) map[string]string {
	values := p.Pins("sampling", "policy.thinking")
	if values["uses prompts"] = identity["prompts"]; p.Web.On() {
		maps.Copy(values, p.Values(browsingKeys...))
		values["uses web"] = identity["web"]
	}
	return values
}

func (p *parts) fluxOptions(a memsys.Attempt) fluxmem.Options {
	return fluxmem.Options{
		Settings: p.Systems.FluxMem, Model: p.asker(a), Embedder: p.search.Embedder, QueryInstruction: p.search.QueryInstruction,
		Pack: packed(p.Systems.FluxMem.ChunkChars), Experience: p.experience, Web: env.NeedTools(a.Env),
	}
}

// fluxExecutor browses, or else answers through the shared prompt and with its
// seed, after any skills and episodes.
func (p *parts) fluxExecutor(a memsys.Attempt, q memsys.Query) fluxmem.Executor {
	if env.NeedTools(a.Env) {
		return (&fluxBrowser{parts: p, attempt: a, query: q}).execute
	}
	return func(ctx context.Context, c fluxmem.Context) (fluxmem.Result, error) {
		prompt := slices.Concat(c.Guidance(), p.policy.answerPrompt(q.Text)(fluxmem.Units(c.Passages)))
		reply, _, err := p.policy.inquire(ctx, inquiry{attempt: a, step: answerStep(q), prompt: func([]memsys.Unit) ask.Prompt { return prompt }})
		return fluxmem.Result{Answered: true, Answer: p.policy.answerIn(reply)}, err
	}
}

// flux is a FluxMem memory as one attempt uses it.
type flux struct {
	*fluxmem.Memory
	parts   *parts
	attempt memsys.Attempt
	order   *order
}

// fluxFiles has the paths of the memories that are open. Answering writes to the
// file, so of two systems that are given the same one at once, the second does without.
var fluxFiles sync.Map

func openFlux(ctx context.Context, p *parts, a memsys.Attempt) (_ memsys.Memory, err error) {
	if _, taken := fluxFiles.LoadOrStore(a.Saved, nil); taken {
		a.Saved = ""
	}
	m := &flux{parts: p, attempt: a, order: newOrder(a.Questions)}
	if m.Memory, err = fluxmem.Open(ctx, a.Saved, p.fluxOptions(a)); err != nil {
		fluxFiles.Delete(a.Saved)
		return nil, err
	}
	return m, nil
}

func (m *flux) Close() error {
	defer fluxFiles.Delete(m.attempt.Saved)
	return m.Memory.Close()
}

// Ingest has the questions settled anew, unless it only takes the records of a wrapper.
func (m *flux) Ingest(ctx context.Context, documents []memsys.Document) (memsys.Usage, error) {
	if slices.ContainsFunc(documents, func(d memsys.Document) bool { return d.Source >= 0 }) {
		m.order.settled = nil
	}
	return m.Memory.Ingest(ctx, documents)
}

func (m *flux) Forget(ctx context.Context, sources ...memsys.Source) (memsys.Usage, error) {
	m.order.settled = nil
	return m.Memory.Forget(ctx, sources...)
}

func (m *flux) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	if m.parts.Systems.FluxMem.Carry {
		return m.order.answer(ctx, q, m.play)
	}
	return m.play(ctx, q)
}

func (m *flux) play(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	x := m.parts.fluxExecutor(m.attempt, q)
	if m.parts.Systems.FluxMem.Carry && m.order.has(q) {
		return m.Learn(ctx, q, x)
	}
	o, err := m.Solve(ctx, q, x)
	return o.Answer, err
}

// FluxTraining is FluxMem as a consolidation plays it: with no graph, and with
// the policy's own answers.
type FluxTraining struct {
	parts *parts
	// Settings are what decides an episode, besides its task and the policy's weights.
	Settings map[string]string
}

// FluxTraining returns FluxMem under the settings c; see [Registry.Build].
func (r *Registry) FluxTraining(ctx context.Context, c config.Config) (*FluxTraining, error) {
	c.Systems.FluxMem.Graph, c.Systems.Answerer.URL = "", ""
	s, err := r.Build(ctx, FluxMem, c, nil)
	if err != nil {
		return nil, err
	}
	p, settings := s.System.(*recipe).parts, maps.Clone(s.Builds)
	for _, key := range []string{"systems.fluxmem.carry", "systems.fluxmem.episodes", "systems.fluxmem.stage3", "uses answering"} {
		delete(settings, key)
	}
	maps.Copy(settings, p.fluxAnswering(s.Identity))
	return &FluxTraining{p, settings}, nil
}

// Options are those of a memory of the attempt.
func (t *FluxTraining) Options(a memsys.Attempt) fluxmem.Options {
	o := t.parts.fluxOptions(a)
	o.Embedder = classifiedEmbedder{o.Embedder}
	return o
}

// classifiedEmbedder serves a memory that is not [guarded].
type classifiedEmbedder struct{ store.Embedder }

func (e classifiedEmbedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	vectors, err := e.Embedder.Embed(ctx, texts)
	return vectors, classify(ctx, err)
}

// Executor returns a new executor for one question of the attempt.
func (t *FluxTraining) Executor(a memsys.Attempt, q memsys.Query) fluxmem.Executor {
	execute := t.parts.fluxExecutor(a, q)
	return func(ctx context.Context, c fluxmem.Context) (fluxmem.Result, error) {
		result, err := execute(ctx, c)
		return result, classify(ctx, err)
	}
}

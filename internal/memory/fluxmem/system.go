package fluxmem

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/samber/lo"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/data/tasklist"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/store"
)

// Name is the system's name.
const Name = "fluxmem"

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	var experience Experience
	return []factory.Factory{{
		Name: Name, Prompts: allPrompts(), Answers: true, Web: true, Saves: factory.SavesAnswers,
		Learnt: factory.Learnt{Setting: "systems.fluxmem.graph", Path: s.Graph, Tasks: consolidatedOn},
		Prepare: func(ctx context.Context, p *factory.Parts) (err error) {
			// Answers are saved with the memory, so all that decides them must name its file.
			p.Identity["answering"] = fmt.Sprintf("%.6x", sha256.Sum256(fmt.Append(nil, answering(p))))
			if s.Graph == "" {
				return nil
			}
			experience, err = loadExperience(ctx, s.Graph, p.Search.Embedder)
			if err != nil {
				return fmt.Errorf("systems.fluxmem.graph: %w", err)
			}
			p.Identity["graph"] = experience.Digest
			return nil
		},
		Open: func(ctx context.Context, p *factory.Parts, a memsys.Attempt) (factory.Memory, error) {
			o := s.Options(p, a)
			o.Experience = experience
			return openAttempt(ctx, p, a, o)
		},
	}}
}

func loadExperience(ctx context.Context, path string, e store.Embedder) (Experience, error) {
	g, err := Load(ctx, path)
	if err != nil {
		return Experience{}, err
	}
	x, err := g.Experience(ctx, e)
	return x, errors.Join(err, g.Close())
}

func consolidatedOn(ctx context.Context, path string) (*tasklist.Seen, error) {
	g, err := Load(ctx, path)
	if err != nil {
		return nil, err
	}
	var seen tasklist.Seen
	for _, t := range g.Tasks() {
		seen.Add(t.ID, t.Questions, t.Sessions)
	}
	return &seen, errors.Join(g.Ready(), g.Close())
}

// answering returns what decides the executor's replies to a context.
func answering(p *factory.Parts) map[string]string {
	values := p.AllSettings.In("sampling", "policy.thinking").Pins()
	values["uses prompts"] = p.Identity["prompts"]
	if p.Tools != nil {
		maps.Copy(values, p.AllSettings.Where(factory.ForBrowsing).Pins())
		values["uses web"] = p.Identity["web"]
	}
	return values
}

// TrainingSettings returns what decides the episode of a training question,
// besides its task and the policy's weights. builds is what decides a task's memory.
func TrainingSettings(p *factory.Parts, builds map[string]string) map[string]string {
	// A training question sees no other episode, and so no skill.
	unused := []string{"systems.fluxmem.carry", "systems.fluxmem.episodes", "systems.fluxmem.stage3", "uses answering"}
	return lo.Assign(lo.OmitByKeys(builds, unused), answering(p))
}

// Options returns those of an attempt's memory, with no experience.
func (s Settings) Options(p *factory.Parts, a memsys.Attempt) Options {
	return Options{Settings: s, Models: p.Models(a), Pack: memsys.Packed(s.ChunkChars), Web: env.NeedTools(a.Env)}
}

// NewExecutor returns the policy as the executor of one question. It browses, or
// else answers through the shared prompt and with its seed, after any skills and episodes.
func NewExecutor(p *factory.Parts, a memsys.Attempt, q memsys.Query) Executor {
	if env.NeedTools(a.Env) {
		return (&browser{Parts: p, attempt: a, query: q}).execute
	}
	return func(ctx context.Context, c Context) (Result, error) {
		prompt := slices.Concat(c.Guidance(), p.Policy.AnswerPrompt(q.Text)(Units(c.Passages)))
		reply, err := p.Policy.Complete(ctx, a, ask.AnswerStep(q), prompt)
		return Result{Answered: true, Answer: p.Policy.AnswerIn(reply)}, err
	}
}

// attemptMemory is a memory as one attempt uses it.
type attemptMemory struct {
	*Memory
	parts   *factory.Parts
	attempt memsys.Attempt
	order   *factory.Order
}

// openFiles has the paths of the memories that are open. Answering writes to the
// file, so of two systems that are given the same one at once, the second does without.
var openFiles sync.Map

func openAttempt(ctx context.Context, p *factory.Parts, a memsys.Attempt, o Options) (factory.Memory, error) {
	if _, taken := openFiles.LoadOrStore(a.Saved, nil); taken {
		a.Saved = ""
	}
	m, err := Open(ctx, a.Saved, o)
	if err != nil {
		openFiles.Delete(a.Saved)
		return nil, err
	}
	return &attemptMemory{m, p, a, factory.NewOrder(a.Questions)}, nil
}

func (m *attemptMemory) Close() error {
	defer openFiles.Delete(m.attempt.Saved)
	return m.Memory.Close()
}

// Ingest has the questions answered anew, unless it only takes the records of a wrapper.
func (m *attemptMemory) Ingest(ctx context.Context, documents []memsys.Document) error {
	if !onlyRecords(documents) {
		m.order.Reset()
	}
	return m.Memory.Ingest(ctx, documents)
}

func (m *attemptMemory) Forget(ctx context.Context, sources []memsys.Source) error {
	m.order.Reset()
	return m.Memory.Forget(ctx, sources)
}

func (m *attemptMemory) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	if m.o.Carry {
		return m.order.Answer(ctx, q, m.play)
	}
	return m.play(ctx, q)
}

func (m *attemptMemory) play(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	x := NewExecutor(m.parts, m.attempt, q)
	if m.o.Carry && m.order.Has(q) {
		return m.Learn(ctx, q, x)
	}
	o, err := m.Solve(ctx, q, x)
	return o.Answer, err
}

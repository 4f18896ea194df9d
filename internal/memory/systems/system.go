package systems

import (
	"context"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/settings"
)

// System is a [memsys.System] with its settings fixed and its parts connected.
type System struct {
	*factory.Parts
	// Answerer is the fixed second model if there is one, else the policy.
	Answerer *ask.Client
	// AnswersItself is false if Answerer gives the answers, from the system's units.
	AnswersItself bool
	// Settings are those under systems that apply to it.
	Settings map[string]string
	// Builds, for a system that saves, has all that decides what it saves, but
	// for the policy's weights, the attempt and its documents. Systems in which
	// it is the same may be given one [memsys.Attempt.Saved]. Otherwise it is nil.
	Builds map[string]string

	kind Kind
}

// Build completes p and returns the system. Unless answerer is the policy, every
// system only gives its units, and that model answers from them.
func (k Kind) Build(ctx context.Context, p *factory.Parts, answerer *ask.Client) (*System, error) {
	p.Identity["prompts"] = ask.AnsweringDigest(answerer, p.Policy)
	if k.Prompts != "" {
		caller, err := ask.NewCaller(p.Policy, k.settings.Calls)
		if err != nil {
			return nil, err
		}
		p.Caller, p.Identity["own prompts"] = caller, caller.Digest(k.Prompts)
	}
	if k.Prepare != nil {
		if err := k.Prepare(ctx, p); err != nil {
			return nil, err
		}
	}
	heeded := p.AllSettings.Where(func(s settings.Setting) bool { return !k.Ignores(s.Key) })
	s := &System{Parts: p, Answerer: answerer, Settings: heeded.In("systems").Pins(), kind: k}
	s.AnswersItself = k.Answers && answerer == p.Policy && !k.wrapped(wrapSource)
	if k.Saves != factory.SavesNothing {
		s.Builds = s.builds(heeded)
	}
	return s, nil
}

func (s *System) builds(heeded settings.List) map[string]string {
	values := heeded.Fixed(settings.Memory).Pins()
	values["system"] = s.kind.section
	values["env.query_instruction"] = s.Search.QueryInstruction
	values["policy.context_tokens"] = fmt.Sprint(s.Policy.ContextTokens)
	values["by chat"] = fmt.Sprint(s.Policy.Chat != nil)
	for name, value := range s.Identity {
		if !slices.Contains([]string{"prompts", "answerer", "reranker", "web"}, name) { // those only answer
			values["uses "+name] = value
		}
	}
	return values
}

// Open implements [memsys.System].
func (s *System) Open(ctx context.Context, a memsys.Attempt) (memsys.Memory, error) {
	k := s.kind
	a.Questions = slices.Clone(a.Questions)
	if k.wrapped(wrapRecursive) && k.Saves != factory.SavesDocuments {
		a.Saved = ""
	}
	m, err := k.Open(ctx, s.Parts, a)
	if err != nil {
		return nil, memsys.Classify(ctx, err)
	}
	if k.wrapped(wrapRecursive) && a.Saved != "" {
		m = &forked{Memory: m, system: s, attempt: a}
	}
	for _, wrapper := range k.wrappers {
		switch wrapper {
		case wrapSource:
			m = augmented{m, k.settings.RAG.Hybrid(s.Parts), s}
		case wrapRecursive:
			m = &recursive{Memory: m, system: s, order: factory.NewOrder(a.Questions), origins: map[memsys.Source][]memsys.Source{}}
		}
	}
	if !s.AnswersItself {
		m = answered{m, a, s.Answerer}
	}
	return &checked{inner: m, tokens: s.Policy.Tokenizer.Count, held: map[memsys.Source]bool{}}, nil
}

// answered has a model answer from the units of a memory.
type answered struct {
	factory.Memory
	attempt memsys.Attempt
	model   *ask.Client
}

func (m answered) Answer(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
	found, err := m.Memory.Answer(ctx, memsys.Query{Index: q.Index, Text: q.Text, UnitsOnly: true})
	found.Text = ""
	if err != nil || q.UnitsOnly || found.Overflowed {
		return found, err
	}
	return m.model.Answer(ctx, m.attempt, q, m.model.AnswerPrompt(q.Text), found)
}

// AnswerFrom answers from given units, of which it shows as many as fit the
// context, in order. With the gold units it is the gold-unit oracle.
func (s *System) AnswerFrom(ctx context.Context, a memsys.Attempt, q memsys.Query, units []memsys.Unit) (memsys.Answer, error) {
	return factory.Metered(ctx, q, func(ctx context.Context, q memsys.Query) (memsys.Answer, error) {
		return s.Answerer.Answer(ctx, a, q, s.Answerer.AnswerPrompt(q.Text), memsys.Answer{Units: units})
	})
}

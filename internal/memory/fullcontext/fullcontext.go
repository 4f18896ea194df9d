// Package fullcontext is the baseline that shows every document, in order, for
// every question. It knows no model: the shared prompt answers from its units.
package fullcontext

import (
	"context"

	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Settings is empty, as there is nothing to choose.
type Settings struct{}

// Factories implements [factory.Provider].
func (Settings) Factories() []factory.Factory {
	return []factory.Factory{{
		Name: "full-context",
		Open: func(context.Context, *factory.Parts, memsys.Attempt) (factory.Memory, error) { return &memory{}, nil },
	}}
}

type memory struct{ documents []memsys.Document }

func (m *memory) Ingest(_ context.Context, documents []memsys.Document) error {
	m.documents = append(m.documents, documents...)
	return nil
}

func (m *memory) Forget(_ context.Context, sources []memsys.Source) error {
	m.documents = memsys.Without(m.documents, sources)
	return nil
}

func (m *memory) Answer(context.Context, memsys.Query) (memsys.Answer, error) {
	return memsys.Answer{Units: memsys.Units(m.documents), Whole: true}, nil
}

func (m *memory) Contents(context.Context) (memsys.Contents, error) {
	return memsys.Contents{Units: memsys.Units(m.documents)}, nil
}

func (m *memory) Close() error { return nil }

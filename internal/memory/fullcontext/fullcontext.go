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

type memory struct{ memsys.Documents }

func (m *memory) Answer(context.Context, memsys.Query) (memsys.Answer, error) {
	return memsys.Answer{Units: memsys.Units(m.Documents), Whole: true}, nil
}

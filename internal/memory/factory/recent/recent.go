// Package recent is a toy memory system, which shows only the latest documents.
package recent

import (
	"context"

	"github.com/memroll/memroll/internal/memory/factory"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Settings is the section systems.recent.
type Settings struct {
	Keep int `yaml:"keep" default:"10" min:"1" help:"documents that a question is shown"`
}

// Factories implements [factory.Provider].
func (s Settings) Factories() []factory.Factory {
	open := func(context.Context, *factory.Parts, memsys.Attempt) (factory.Memory, error) {
		return &memory{keep: s.Keep}, nil
	}
	return []factory.Factory{{Name: "recent", Open: open}}
}

type memory struct {
	memsys.Documents
	keep int
}

func (m *memory) Answer(context.Context, memsys.Query) (memsys.Answer, error) {
	latest := m.Documents[max(len(m.Documents)-m.keep, 0):]
	return memsys.Answer{Units: memsys.Units(latest)}, nil
}

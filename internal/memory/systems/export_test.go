package systems

import (
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
)

// Asker returns the model that s asks on its own account.
func (s *System) Asker(a memsys.Attempt) ask.Model { return s.System.(*recipe).asker(a) }

// Web returns the tools that a kind of s has.
func (s *System) Web() browser { return s.System.(*recipe).web() } //nolint:revive // for tests only

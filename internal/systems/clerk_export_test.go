package systems

import (
	"github.com/memroll/memroll/internal/ask"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memsys"
)

// Asker returns the model that a kind of s would ask under c.
func (s *System) Asker(c config.Config, a memsys.Attempt) (m ask.Model, err error) {
	p := *s.System.(*recipe).parts
	if p.clerk, err = newClerk(p.policy, &c); err != nil {
		return nil, err
	}
	return p.asker(a), nil
}

package eval

import (
	"context"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/wire"
)

// openClasses loads each env.module of the rows once. A row has only the one
// that the user named, as no checkpoint can give it another.
func (s *servers) openClasses(ctx context.Context, rows []*row) error {
	s.classes = map[string]*wire.Hooks{}
	for _, r := range rows {
		module := r.Config.Env.Module
		if module == "" || s.classes[module] != nil {
			continue
		}
		c := config.Default() // without a reward function, which an evaluation does not call
		c.Env.Module, c.Hooks = module, r.Config.Hooks
		class, err := wire.OpenHooks(ctx, &c, s.Log)
		if err != nil {
			return err
		}
		s.classes[module] = class
	}
	return nil
}

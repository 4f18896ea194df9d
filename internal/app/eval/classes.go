package eval

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/fault"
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

// plainName is safe in a command that a user may paste.
var plainName = regexp.MustCompile(`^[\pL\pN_.-]+\.py:[\pL\pN_]+$`)

func (t *training) unnamedClass() error {
	name := t.class.Name
	if !plainName.MatchString(name) {
		name = "FILE.py:CLASS"
	}
	return fault.Inputf("%s was trained in a Python environment, which runs only if you name it: add --set env.module=%s, with the path of that file. "+
		"To score it on tasks of another kind, add --set env.module=", t.dir, name)
}

func describeClass(name, digest string) string {
	if digest == "" {
		return ""
	}
	return fmt.Sprintf("%s with digest %.8s", filepath.Base(name), digest)
}

package consolidate

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/memroll/memroll/internal/memory/fluxmem"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Export is `rollout fluxmem export`. The format is json or dot.
func Export(ctx context.Context, path, format string, w io.Writer) error {
	g, err := fluxmem.Load(ctx, path)
	if err != nil {
		return err
	}
	defer g.Close()
	switch format {
	case "json":
		return g.Export().JSON(w)
	case "dot":
		return g.Export().DOT(w)
	}
	return fault.Inputf("--format is %q; use json or dot", format)
}

// Erased counts the nodes that were forgotten, by layer.
type Erased map[fluxmem.Layer]int

func (e Erased) String() string {
	return fmt.Sprintf("erased %d semantic, %d episodic and %d procedural nodes", e[fluxmem.Semantic], e[fluxmem.Episodic], e[fluxmem.Procedural])
}

// Forget is `rollout fluxmem forget`.
func Forget(ctx context.Context, path string, tasks, phrases []string) (Erased, error) {
	if len(tasks)+len(phrases) == 0 {
		return nil, fault.Inputf("name what to forget with --text PHRASE or --task ID")
	}
	g, err := fluxmem.Load(ctx, path)
	if err != nil {
		return nil, err
	}
	removed, err := g.Forget(ctx, tasks, phrases)
	counts := Erased{fluxmem.Semantic: 0, fluxmem.Episodic: 0, fluxmem.Procedural: 0}
	for _, n := range removed {
		counts[n.Layer]++
	}
	return counts, errors.Join(err, g.Close())
}

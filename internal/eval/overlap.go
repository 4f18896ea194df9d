package eval

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/fluxmem"
	"github.com/memroll/memroll/internal/systems"
	"github.com/memroll/memroll/internal/tasklist"
)

// checkGraphs refuses to score FluxMem on a task that its graph was consolidated
// on, or with a graph that cannot be used.
func (e *evaluation) checkGraphs(ctx context.Context) error {
	type pair struct {
		graph string
		set   *set
	}
	checked := map[pair]bool{}
	for _, r := range e.rows {
		path := r.Config.Systems.FluxMem.Graph
		if name, _, _ := strings.Cut(r.System, "+"); name != systems.FluxMem || path == "" {
			continue
		}
		for _, s := range r.sets {
			if checked[pair{path, s}] {
				continue
			}
			checked[pair{path, s}] = true
			if err := e.checkGraph(ctx, path, s); err != nil {
				return fmt.Errorf("systems.fluxmem.graph: %w", err)
			}
		}
	}
	return nil
}

func (e *evaluation) checkGraph(ctx context.Context, path string, s *set) error {
	g, err := fluxmem.Load(ctx, path)
	if err != nil {
		return err
	}
	var seen tasklist.Seen
	for _, t := range g.Tasks() {
		seen.Add(t.ID, t.Questions, t.Sessions)
	}
	if err := errors.Join(g.Ready(), g.Close()); err != nil {
		return err
	}
	for place := range s.Len() {
		t, err := s.Task(place)
		if err != nil {
			return err
		}
		if err := seen.Disjoint(t); err != nil && e.Config.Eval.AllowOverlap {
			e.log.Warn(fmt.Sprintf("%s was consolidated on task %s of %s, so its scores there are not held out", path, t.ID, s.File))
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

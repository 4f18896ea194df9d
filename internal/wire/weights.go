package wire

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
)

// survey returns r if accept takes what the replicas serve, and else closes it.
func (r *Rig) survey(ctx context.Context, accept func(context.Context, []replicas.Snapshot) error) (*Rig, error) {
	seen, err := r.Policy.Inspect(ctx, nil)
	if err == nil {
		err = cmp.Or(r.sameModel(seen), accept(ctx, seen))
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// sameModel refuses replicas that were started from folders of one name, as the
// checkpoints of two runs are, with other weights in them.
func (r *Rig) sameModel(seen []replicas.Snapshot) error {
	for _, s := range seen {
		for _, m := range s.Models {
			if m.ID != r.Model.ID || m.Root == r.Model.Root {
				continue
			}
			if differ, _ := weights.Differ(m.Root, r.Model.Root); differ {
				return fault.Inputf("%s loaded %s, and another replica %s; replicas must hold the same weights", s.URL, m.Root, r.Model.Root)
			}
		}
	}
	return nil
}

// holdWeights notes which weights the replicas serve. From then on the pool
// returns no reply that others wrote.
func (r *Rig) holdWeights(ctx context.Context, seen []replicas.Snapshot) error {
	r.Weights = seen[0].Weights(r.Model.ID)
	for _, s := range seen {
		switch w := s.Weights(r.Model.ID); {
		case replicas.IsLoading(w.Label):
			return fault.Inputf("%s is part-way through loading weights; wait for the command that loads them, or restart the server", s.URL)
		case w != r.Weights:
			return fault.Inputf("%s serves %v but %s serves %v; replicas must hold the same weights, so update or restart them, or leave one out of --policy",
				seen[0].URL, r.Weights, s.URL, w)
		}
	}
	if r.Weights.Label != "" {
		r.Log.Info(fmt.Sprintf("%s holds weights labelled %.100q in place of those that it was started with", seen[0].URL, r.Weights.Label))
	}
	if r.Model.Root != "" {
		server := r.Servers[slices.Index(r.Down, nil)].With(startUp)
		// A server that lacks the routes keeps its weights, which is no fault here.
		if warning, _ := weights.CheckRoutes(ctx, server, false, false); warning != "" {
			r.Log.Warn(warning)
		}
	}
	r.Policy.Expect(r.Weights)
	return nil
}

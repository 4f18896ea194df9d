package policy

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/platform/fault"
)

// checkWeights refuses replicas that were started from folders of one name, as
// the checkpoints of two runs are, with other weights in them.
func (r *Replicas) checkWeights(ctx context.Context, o Options) error {
	seen, err := r.Pool.Inspect(ctx, nil)
	if err != nil {
		return err
	}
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
	if o.AnyWeights {
		return nil
	}
	return r.holdWeights(ctx, seen, o)
}

// holdWeights notes which weights the replicas serve. From then on the pool
// returns no reply that others wrote.
func (r *Replicas) holdWeights(ctx context.Context, seen []replicas.Snapshot, o Options) error {
	r.Weights = seen[0].Weights(r.Model.ID)
	for _, s := range seen {
		w := s.Weights(r.Model.ID)
		if replicas.IsLoading(w.Label) {
			return fault.Inputf("%s is part-way through loading weights; wait for the command that loads them, or restart the server", s.URL)
		}
		if w != r.Weights {
			return fault.Inputf("%s serves %v but %s serves %v; replicas must hold the same weights, so update or restart them, or leave one out of --policy",
				seen[0].URL, r.Weights, s.URL, w)
		}
	}
	if r.Weights.Label != "" {
		o.Log.Info(fmt.Sprintf("%s holds weights labelled %.100q in place of those that it was started with", seen[0].URL, r.Weights.Label))
	}
	if r.Model.Root != "" && seen[0].Label == "" {
		// A server that lacks the routes keeps its weights, which is no fault here.
		if warning, _ := weights.Check(client.Limit(ctx, remote.StartUp), r.Up()[0], weights.Needs{}); warning != "" {
			o.Log.Warn(warning)
		}
	}
	r.Pool.Expect(r.Weights)
	return nil
}

// Recover readies servers that a killed process left asleep, paused or half
// loaded, and closes them. One that is down is an error only with needAll;
// otherwise [Open] reports it, and decides whether the run can do without.
func Recover(ctx context.Context, servers []*llm.Server, model string, needAll bool) error {
	errs := make([]error, len(servers))
	var all sync.WaitGroup
	for i, s := range servers {
		all.Go(func() {
			defer s.Close()
			err := reach(client.Limit(ctx, client.Options{Timeout: 20 * time.Second, Attempts: 3}), s)
			if err == nil {
				errs[i] = weights.Recover(ctx, s, model)
			} else if needAll {
				errs[i] = err
			}
		})
	}
	all.Wait()
	if err := cmp.Or(errs...); err != nil {
		return fmt.Errorf("the policy: %w", err)
	}
	return nil
}

// reach returns nil if a server is up. One that is paused may fail its own check of health.
func reach(ctx context.Context, s *llm.Server) error {
	c, err := s.Controls(ctx)
	if err != nil {
		return err
	}
	if paused, _ := c.Paused(ctx); paused {
		return nil
	}
	return s.Health(ctx)
}

package replicas

import (
	"cmp"
	"context"
	"crypto/rand"
	"path"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// Snapshot is what a replica said that it serves.
type Snapshot struct {
	URL    string
	Label  string
	Models client.Models // nil if it did not list them
}

// Weights describes what the replica serves under a name. Of a base model's
// place only the last part counts, which lets its folder move.
func (s Snapshot) Weights(name string) Weights {
	w := Weights{Model: name, Label: Label(s.Label)}
	m, _ := s.Models.Find(name)
	parent, _ := s.Models.Find(m.Parent)
	switch {
	case m.Parent != "":
		w.Origin, w.Adapter = AdapterOrigin(m.Root, cmp.Or(parent.Root, m.Parent)), true
	case m.Root != "":
		w.Origin = path.Base(m.Root)
	}
	return w
}

// AdapterOrigin is the [Weights.Origin] of an adapter on a base model, from the places of both.
func AdapterOrigin(adapter, base string) string { return adapter + " on " + path.Base(base) }

// A labelRoute says whether a server has a route that gives its label.
type labelRoute int

const (
	untried labelRoute = iota
	present
	absent
)

// An observation is what the pool last saw of a replica, under the pool's lock.
type observation struct {
	observed      bool // since its weights were last loaded
	label         string
	models        client.Models
	route         labelRoute
	sampled       bool // so that labelsReplies is known
	labelsReplies bool
	everLabelled  bool // a reply has named other weights than the starting ones
	// changes counts the observations that found another label than the one before,
	// and the breaks of the heartbeat.
	changes int

	observing   *semaphore.Weighted
	begun, done int // the numbers of the last observation begun, and of the last that succeeded
}

func (r *replica) snapshot() Snapshot {
	return Snapshot{URL: r.URL(), Label: r.label, Models: r.models}
}

// observeLimits keep a replica that hangs from holding up those who wait for all.
var observeLimits = client.Options{Timeout: 10 * time.Second, Attempts: 3, Backoff: 100 * time.Millisecond}

// observe asks a replica what it serves. Callers share an observation that began after they came.
func (p *Pool) observe(ctx context.Context, r *replica) error {
	p.mu.Lock()
	stale := r.begun
	p.mu.Unlock()
	if err := r.observing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.observing.Release(1)
	p.mu.Lock()
	if r.done > stale {
		p.mu.Unlock()
		return nil
	}
	r.begun++
	freezes := r.freezes
	askLabel, askModels := r.route != absent, p.LikeVLLM || p.current.Any
	p.mu.Unlock()

	var label string
	var models client.Models
	var labelErr, modelsErr error
	limited := client.Limit(ctx, observeLimits)
	var asking sync.WaitGroup
	if askLabel {
		asking.Go(func() { label, labelErr = r.Label(limited) })
	}
	if askModels {
		models, modelsErr = r.Models(limited)
	}
	asking.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	if r.frozen || r.freezes != freezes { // it may show our own load half done
		return ctx.Err()
	}
	// Other makers' servers answer a route that they lack in any way.
	strict := p.LikeVLLM || r.route == present
	for _, err := range []error{labelErr, modelsErr} {
		if err != nil && (ctx.Err() != nil || strict && fault.IsTransient(err)) {
			return err
		}
	}
	if label == "" && r.route != present {
		r.route = absent
	} else {
		if r.observed && label != r.label {
			r.changes++
		}
		r.route, r.label = present, label
	}
	r.observed, r.models, r.done = true, models, r.begun
	return nil
}

// Inspect returns what each replica that answers serves now, and waits if none
// does. Where only a reply shows the label, one is asked for, unless the
// replica's last was from the expected weights, which may be nil.
func (p *Pool) Inspect(ctx context.Context, expected *Weights) ([]Snapshot, error) {
	for repeats := 0; ; repeats++ {
		if err := p.awaitAny(ctx); err != nil {
			return nil, err
		}
		errs := make([]error, len(p.replicas))
		var all sync.WaitGroup
		for i, r := range p.replicas {
			all.Go(func() { errs[i] = p.inspect(ctx, r, expected) })
		}
		all.Wait()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		var seen []Snapshot
		p.mu.Change(func() {
			for i, r := range p.replicas {
				if errs[i] != nil {
					p.markDown(r, errs[i])
				} else if r.up && r.observed {
					seen = append(seen, r.snapshot())
				}
			}
		})
		if seen != nil {
			return seen, nil
		}
		if err := cmp.Or(errs...); err != nil && repeats >= outage.MostRepeats {
			return nil, err
		}
	}
}

func (p *Pool) inspect(ctx context.Context, r *replica, expected *Weights) error {
	p.mu.Lock()
	up, first := r.up, !r.observed
	p.mu.Unlock()
	if !up {
		return nil
	}
	if err := p.observe(ctx, r); err != nil {
		return err
	}
	p.mu.Lock()
	ask := r.route == absent && (first && p.LikeVLLM || r.labelsReplies && (expected == nil || !r.holds(*expected)))
	l := &lease{replica: r, weights: Weights{Model: p.Weights.Model, Any: true}, salt: rand.Text()}
	p.mu.Unlock()
	if !ask {
		return nil
	}
	return p.probe(ctx, l)
}

// Expect says which weights the replicas hold, for a pool that has not been used yet.
func (p *Pool) Expect(w Weights) {
	p.mu.Change(func() {
		p.current = w
		for _, r := range p.replicas {
			r.weights = w
		}
	})
}

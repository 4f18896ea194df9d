package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// sampler samples groups from weights that its callers manage.
type sampler struct {
	base     client.Model
	pool     *replicas.Pool
	engine   *rollout.Engine
	metadata trainer_bridge.Metadata
	versions versions
	// warnUnlabelled warns once.
	warnUnlabelled func()
}

func newSampler(p wire.Policy, e *env.Env, scorer reward.Scorer) (*sampler, error) {
	if err := cmp.Or(p.Down...); err != nil {
		return nil, fmt.Errorf("the policy: %w; start that replica, or leave it out of --policy", err)
	}
	o := p.EngineOptions(e)
	o.Scorer = scorer
	return &sampler{
		base: p.Model, pool: p.Pool, engine: rollout.New(o), metadata: p.Metadata(),
		versions: versions{served: map[versionKey]replicas.Weights{}},
		warnUnlabelled: sync.OnceFunc(func() {
			o.Log.Warn("the replicas' weights have no label, so one that restarts would pass for the present version; label each update with POST /update_weight_version")
		}),
	}, nil
}

// group samples from the named model, or the base model for "".
func (s *sampler) group(ctx context.Context, job rollout.Job, model string, version *int64) (trajectory.Group, trainer_bridge.Metadata, error) {
	m := s.metadata
	m.Model = cmp.Or(model, s.base.ID)
	claim, err := s.claim(ctx, m.Model, version)
	if err != nil {
		return trajectory.Group{}, m, err
	}
	g, err := s.engine.Group(replicas.WithPin(ctx, claim), job)
	return g, m, err
}

// claim looks at the replicas, and returns the weights that a group must come
// from. With no version they may be any, so the group shares no cache with another.
func (s *sampler) claim(ctx context.Context, model string, version *int64) (c replicas.Pin, err error) {
	var known *replicas.Weights
	c.Salt = rand.Text()
	if version != nil {
		known, c.Salt = s.versions.known(model, *version), "p"+strconv.FormatInt(*version, 10)
	}
	seen, err := s.pool.Inspect(ctx, known)
	if err != nil {
		return c, err
	}
	if known != nil {
		c.Weights = *known
		return c, nil
	}
	// A name is not sent before every replica lists it, since vLLM can be set
	// to look an unknown one up as a folder or on the hub.
	for _, replica := range seen {
		if model != s.base.ID && !s.offers(replica.Models, model) {
			return c, refuse(http.StatusUnprocessableEntity, "unknown_model", "%s lists no adapter %.100q of %s; load it on every replica first", replica.URL, model, s.base.ID)
		}
	}
	if version == nil {
		c.Weights = replicas.Weights{Model: model, Any: true}
		return c, nil
	}
	c.Weights, err = s.versions.bind(model, *version, seen)
	if c.Version > 0 && c.Label == "" && !c.Adapter {
		s.warnUnlabelled()
	}
	return c, err
}

func (s *sampler) offers(list []client.Model, name string) bool {
	isBase := func(id string) bool {
		return id == s.base.ID || slices.ContainsFunc(list, func(m client.Model) bool {
			return m.ID == id && m.Root != "" && m.Root == s.base.Root
		})
	}
	return slices.ContainsFunc(list, func(m client.Model) bool { return m.ID == name && isBase(cmp.Or(m.Parent, m.ID)) })
}

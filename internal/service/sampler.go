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
	"time"

	"github.com/hashicorp/golang-lru/v2/expirable"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/engine"
	"github.com/memroll/memroll/internal/replicas"
	"github.com/memroll/memroll/internal/rig"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// sampler samples groups from weights that its callers manage. Its pool knows
// only the base model, which is what probes use; each group's own calls are
// readdressed on their way out.
type sampler struct {
	servers  []*client.Server
	base     client.Model
	pool     *replicas.Pool
	engine   *engine.Engine
	metadata trainer_bridge.Metadata
	// listed has the names that the replicas offered a moment ago.
	listed *expirable.LRU[string, struct{}]
}

// address is how a group's calls name their weights.
type address struct{ model, salt string }

type addressKey struct{}

func newSampler(r *rig.Rig) (*sampler, error) {
	// This pool would take a latecomer in without the checks that the others passed.
	if err := cmp.Or(r.Down...); err != nil {
		return nil, fmt.Errorf("the policy: %w; start that replica, or leave it out of --policy", err)
	}
	servers := make([]replicas.Server, len(r.Servers))
	for i, s := range r.Servers {
		sample := s.Complete
		if r.Config.Policy.API == config.APIChat {
			sample = s.Chat
		}
		servers[i] = replicas.Server{URL: s.URL(), Sample: func(ctx context.Context, req client.Request) (client.Reply, error) {
			if a, ok := ctx.Value(addressKey{}).(address); ok {
				req.Model, req.CacheSalt = a.model, a.salt+"-"+req.CacheSalt
			}
			return sample(ctx, req)
		}}
	}
	o := r.EngineOptions()
	o.Policy = replicas.New(servers, r.Policy.Options)
	return &sampler{
		servers: r.Servers, base: r.Model, pool: o.Policy, engine: engine.New(o), metadata: r.Metadata(),
		listed: expirable.NewLRU[string, struct{}](64, nil, time.Minute),
	}, nil
}

// group samples from the named model, or the base model for "". With no
// version the weights may be any, so the group shares no cache with another.
func (s *sampler) group(ctx context.Context, job engine.Job, model string, version *int64) (trajectory.Group, trainer_bridge.Metadata, error) {
	m := s.metadata
	m.Model = cmp.Or(model, s.base.ID)
	if err := s.checkListed(ctx, m.Model); err != nil {
		return trajectory.Group{}, m, err
	}
	a, recorded := address{m.Model, rand.Text()}, int64(0)
	if version != nil {
		a.salt, recorded = "p"+strconv.FormatInt(*version, 10), *version
	}
	g, err := s.engine.Group(context.WithValue(ctx, addressKey{}, a), job)
	if err != nil {
		s.listed.Remove(m.Model)
	}
	for _, member := range g.Members {
		for i := range member.Steps {
			member.Steps[i].PolicyVersion = recorded
		}
	}
	return g, m, err
}

// checkListed requires every replica that answers to offer name as the base
// model or an adapter of it. The name is not sent before then, since vLLM can
// be set to look an unknown one up as a folder or on the hub.
func (s *sampler) checkListed(ctx context.Context, name string) error {
	if _, ok := s.listed.Get(name); ok || name == s.base.ID {
		return nil
	}
	lists, failures := make([][]client.Model, len(s.servers)), make([]error, len(s.servers))
	var calls sync.WaitGroup
	for i, server := range s.servers {
		calls.Go(func() {
			lists[i], failures[i] = server.With(client.Options{Timeout: 5 * time.Second, Attempts: 2, Backoff: 100 * time.Millisecond}).Models(ctx)
		})
	}
	calls.Wait()
	if !slices.Contains(failures, nil) {
		return serverFailed(fmt.Errorf("cannot list the policy's models: %w", failures[0]))
	}
	for i, list := range lists {
		if failures[i] == nil && !s.offers(list, name) {
			return refuse(http.StatusUnprocessableEntity, "unknown_model", "%s lists no adapter %.100q of %s; load it on every replica first", s.servers[i], name, s.base.ID)
		}
	}
	s.listed.Add(name, struct{}{})
	return nil
}

func (s *sampler) offers(list []client.Model, name string) bool {
	isBase := func(id string) bool {
		return id == s.base.ID || slices.ContainsFunc(list, func(m client.Model) bool {
			return m.ID == id && m.Root != "" && m.Root == s.base.Root
		})
	}
	return slices.ContainsFunc(list, func(m client.Model) bool { return m.ID == name && isBase(cmp.Or(m.Parent, m.ID)) })
}

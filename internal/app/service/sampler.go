package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/trainer_bridge"
)

// sampler samples groups from weights that its callers manage.
type sampler struct {
	base       client.Model
	pool       *replicas.Pool
	engine     *rollout.Engine
	metadata   trainer_bridge.Metadata
	unlabelled sync.Once // the warning

	mu sync.Mutex
	// served has the weights that each policy version of each model was first served from.
	served map[versionKey]replicas.Weights
}

// pin looks at the replicas, and returns the weights that a group must come
// from. With no version they may be any, so the group shares no cache with another.
func (s *sampler) pin(ctx context.Context, model string, version *int64) (c replicas.Pin, err error) {
	var known *replicas.Weights
	c.Salt = rand.Text()
	if version != nil {
		known, c.Salt = s.known(model, *version), "p"+strconv.FormatInt(*version, 10)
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
	c.Weights, err = s.bind(model, *version, seen)
	if c.Version > 0 && c.Label == "" && !c.Adapter {
		s.unlabelled.Do(func() {
			s.pool.Log.Warn("the replicas' weights have no label, so one that restarts would pass for the present version; label each update with POST /update_weight_version")
		})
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

type versionKey struct {
	model   string
	version int64
}

// known returns a version's weights, or nil if it is new.
func (s *sampler) known(model string, version int64) *replicas.Weights {
	s.mu.Lock()
	defer s.mu.Unlock()
	w, ok := s.served[versionKey{model, version}]
	if !ok {
		return nil
	}
	return &w
}

// bind gives a new version the weights that the replicas hold. Once the
// caller uses labels, a replica with none has restarted. Where replicas differ,
// one with another version's label has not been updated.
func (s *sampler) bind(model string, version int64, seen []replicas.Snapshot) (replicas.Weights, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w, ok := s.served[versionKey{model, version}]; ok {
		return w, nil
	}
	var held []replicas.Weights
	for _, replica := range seen {
		if w := replica.Weights(model); !slices.Contains(held, w) && !replicas.IsLoading(w.Label) {
			held = append(held, w)
		}
	}
	taken, labelled := map[replicas.Weights]bool{}, map[string]bool{} // the latter by origin
	for key, w := range s.served {
		if key.model == model {
			w.Version = 0
			taken[w] = true
		}
	}
	for _, w := range slices.AppendSeq(slices.Clone(held), maps.Keys(taken)) {
		labelled[w.Origin] = labelled[w.Origin] || w.Label != ""
	}
	several := len(held) > 1
	held = slices.DeleteFunc(held, func(w replicas.Weights) bool {
		restarted := version > 0 && w.Label == "" && labelled[w.Origin]
		return restarted || several && taken[w]
	})
	if len(held) != 1 {
		return replicas.Weights{}, refuse(http.StatusConflict, "other_weights",
			"it is not clear that any replica holds policy version %d: %s; load and label that version on every replica", version, describe(model, seen))
	}
	held[0].Version = version
	s.served[versionKey{model, version}] = held[0]
	return held[0], nil
}

func describe(model string, seen []replicas.Snapshot) string {
	var each []string
	for _, s := range seen {
		each = append(each, s.URL+" serves "+s.Weights(model).String())
	}
	return strings.Join(each, ", ")
}

package service

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/inference/replicas"
)

// versions remembers the weights that each policy version of each model was
// first served from. It is safe for concurrent use.
type versions struct {
	mu     sync.Mutex
	served map[versionKey]replicas.Weights
}

type versionKey struct {
	model   string
	version int64
}

// known returns a version's weights, or nil if it is new.
func (v *versions) known(model string, version int64) *replicas.Weights {
	v.mu.Lock()
	defer v.mu.Unlock()
	w, ok := v.served[versionKey{model, version}]
	if !ok {
		return nil
	}
	return &w
}

// bind gives a new version the weights that the replicas hold. Once the
// caller uses labels, a replica with none has restarted. Where replicas differ,
// one with another version's label has not been updated.
func (v *versions) bind(model string, version int64, seen []replicas.Snapshot) (replicas.Weights, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if w, ok := v.served[versionKey{model, version}]; ok {
		return w, nil
	}
	var held []replicas.Weights
	for _, s := range seen {
		if w := s.Weights(model); !slices.Contains(held, w) && !replicas.IsLoading(w.Label) {
			held = append(held, w)
		}
	}
	taken, labelled := map[replicas.Weights]bool{}, map[string]bool{} // the latter by origin
	for key, w := range v.served {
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
	v.served[versionKey{model, version}] = held[0]
	return held[0], nil
}

func describe(model string, seen []replicas.Snapshot) string {
	var each []string
	for _, s := range seen {
		each = append(each, s.URL+" serves "+s.Weights(model).String())
	}
	return strings.Join(each, ", ")
}

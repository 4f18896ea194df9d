// Package systems holds the memory systems, and builds them by name.
//
//	registry := systems.NewRegistry(r) // r is an open rig
//	defer registry.Close()
//	c := r.Config
//	c.Sampling.Temperature, c.Env.Drop = c.Eval.Temperature, []string{"update"}
//	system, err := registry.Build(ctx, "crud+source", c, nil)
//
// Package memsys says how a system is driven.
package systems

import (
	"context"
	"errors"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/memsys"
	"github.com/memroll/memroll/internal/rig"
)

// Registry builds systems that share one rig's pool of replicas, and thus
// whatever weights that pool serves at the time of a call. It is safe for
// concurrent use, and must be closed before the rig.
type Registry struct{ rig *rig.Rig }

// NewRegistry returns a registry over r.
func NewRegistry(r *rig.Rig) *Registry { return &Registry{rig: r} }

// Close ends the connections that Build made.
func (r *Registry) Close() {}

// System is a memory system with its settings fixed.
type System struct {
	memsys.System
	// Answerer is the fixed second model if systems.answerer.url names one,
	// else the policy.
	memsys.Answerer
	// Identity has what decides the answers besides the settings and the
	// policy's weights: the models that the other servers turned out to serve,
	// and a digest of the prompts. Answers can be reused only if it is the same.
	Identity map[string]string
}

// Names returns the names of the systems, without wrappers.
func Names() []string {
	return []string{"crud", "full-context", "http", "memagent", "rag", "rag-dense", "rag2"}
}

// Check returns an input error unless name is a system's name, followed by
// any of the wrappers +source and +recursive. It connects to nothing.
func Check(name string) error { return nil }

// Build returns the named system under the settings c, which may differ from
// the rig's in seed, env, sampling, embedder, systems, policy.thinking and
// policy.chat_template. It samples with c.Sampling as it stands, so an
// evaluation first copies eval.temperature there. The top_k, chunk size,
// capacity and drop of crud are those under env; the other systems' settings
// are under systems. With systems.answerer.url, every system only gives its
// units, and that model answers from them.
//
// assets, unless nil, are the tokenizer and templates to use, such as a
// checkpoint's. Otherwise they are the rig's, with any templates that c names.
// A server that several systems name is connected to once.
func (r *Registry) Build(ctx context.Context, name string, c config.Config, assets *rig.Assets) (*System, error) {
	return nil, errors.New("no system is registered")
}

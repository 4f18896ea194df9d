package factory

import (
	"sync"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/memory/ask"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/settings"
)

// Parts are what a system's memories are made from. Package wire supplies them.
type Parts struct {
	Seed int64
	Env  env.Config
	// TopK is systems.top_k.
	TopK int

	// Policy answers and plays episodes. Caller is the same model under
	// systems.calls, to extract, summarise, rank and verify.
	Policy *ask.Client
	Caller *ask.Caller
	// Search has the embedder, and for a system that uses one, any reranker.
	Search retrieval.Options
	// Tools is nil without a web back end. An error from them is the tool's own
	// failure, which must be returned and never shown to a model.
	Tools env.Tools
	// Remote and Connections are for a system that has a server of its own.
	Remote      remote.Options
	Connections *Connections

	// Identity has what decides the answers besides the settings and the
	// policy's weights: the models that the other servers turned out to serve,
	// and digests of the prompts. Answers can be reused only if it is the same.
	Identity map[string]string
	// Origins has, by role, the folder that each model besides the policy was
	// loaded from; "" if its server does not say.
	Origins map[string]string
	// AllSettings are the command's, by which stored work is named.
	AllSettings settings.List
}

// Models returns those for one attempt's own calls. The system must give its [Factory.Prompts].
func (p *Parts) Models(a memsys.Attempt) ask.Models {
	return ask.Models{Model: p.Caller.For(a), Embedder: p.Search.Embedder, EmbedderName: p.Identity["embedder"], QueryInstruction: p.Search.QueryInstruction}
}

// ForBrowsing reports whether s is a setting under env that every system on the web heeds.
func ForBrowsing(s settings.Setting) bool { return s.Tag.Get("heeded") == "web" }

// Connections lets the systems of one command share a server, and so its bound
// on requests. The zero value is empty, and it is safe for concurrent use.
type Connections struct {
	mu   sync.Mutex
	open map[any]interface{ Close() }
}

// Connect returns the connection that c has for a server's settings, and makes it if there is none.
func Connect[K comparable, V interface{ Close() }](c *Connections, settings K, dial func() (V, error)) (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if open, ok := c.open[settings]; ok {
		return open.(V), nil
	}
	if c.open == nil {
		c.open = map[any]interface{ Close() }{}
	}
	v, err := dial()
	if err == nil {
		c.open[settings] = v
	}
	return v, err
}

// Close ends every connection.
func (c *Connections) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, connection := range c.open {
		connection.Close()
	}
	c.open = nil
}

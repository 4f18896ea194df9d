package simtest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// Labels says how a server tells which weights it holds.
type Labels string

// The kinds of server.
const (
	InReplies Labels = "labels in replies"
	OnlyInfo  Labels = "only weight_info"
	NoLabels  Labels = "no labels"
)

// Apply returns o for a server of this kind.
func (l Labels) Apply(o simvllm.Options) simvllm.Options {
	o.UnlabelledReplies = l != InReplies
	if l == NoLabels {
		o.Missing = append(o.Missing, "/weight_info", "/update_weight_version")
	}
	return o
}

// Replica is a simulated server whose weights can change behind its clients' backs.
type Replica struct {
	atomic.Pointer[simvllm.Server]
	*httptest.Server
	options    simvllm.Options
	restarting atomic.Bool
}

// NewReplica is [Serve] for a [Replica].
func NewReplica(t testing.TB, o simvllm.Options) *Replica {
	o.Tokenizer = tokenizertest.New(t)
	r := &Replica{options: o}
	r.Store(simvllm.New(o))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		sim := r.Load()
		if r.restarting.Load() { // a new process never answers on the old one's connections
			panic(http.ErrAbortHandler)
		}
		sim.ServeHTTP(w, q)
	}))
	t.Cleanup(r.Close)
	return r
}

// Restart drops the connections, and starts again with the model at weights,
// or for "" with the same one.
func (r *Replica) Restart(weights string) {
	o := r.options
	if weights != "" {
		o.Weights = weights
	}
	sim := simvllm.New(o)
	r.restarting.Store(true)
	defer r.restarting.Store(false)
	r.Store(sim)
	r.CloseClientConnections()
}

// Put replaces the weights and their label in one step, as another process would.
func (r *Replica) Put(weights, label string) {
	sim := simvllm.New(r.options)
	post(sim, "/collective_rpc", `{"method": "reload_weights", "kwargs": {"weights_path": %q}}`, weights)
	post(sim, "/update_weight_version", `{"new_version": %q}`, label)
	r.Store(sim)
}

// PutAdapter serves the adapter at path under name, in place of all others.
func (r *Replica) PutAdapter(name, path string) {
	sim := simvllm.New(r.options)
	post(sim, "/v1/load_lora_adapter", `{"lora_name": %q, "lora_path": %q}`, name, path)
	r.Store(sim)
}

func post(h http.Handler, route, format string, args ...any) {
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, route, strings.NewReader(fmt.Sprintf(format, args...))))
}

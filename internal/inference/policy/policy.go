// Package policy connects to the replicas of a policy, checks that their samples
// can be used together, and puts them in a pool. It knows nothing of prompts or tasks.
package policy

import (
	"context"

	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Options say what the replicas will be asked.
type Options struct {
	remote.Options
	Settings  inference.PolicySettings
	Tokenizer *tokenizer.Tokenizer
	// Request has the fields that all of the command's requests share.
	Request llm.Request
	// OpensThinking says that the chat template ends inside a think block.
	OpensThinking bool
	// AnyWeights is for a caller that says which weights to sample from, by
	// loading or pinning them. Without it, every reply comes from the weights
	// that the replicas hold at the start.
	AnyWeights bool
}

// Info is what the probes found.
type Info struct {
	Model client.Model `json:"model"`
	// ContextTokens is the shortest context among the replicas; 0 if unknown.
	ContextTokens int    `json:"context_tokens"`
	LogprobMode   string `json:"logprob_mode"`
}

// Replicas are the servers of one policy. They must be closed.
type Replicas struct {
	Info
	Pool    *replicas.Pool
	Servers []*llm.Server
	// Down has, for each server, why it could not be reached at the start, or nil.
	Down []error
	// Weights are those that the replicas held at the start; zero with [Options.AnyWeights].
	Weights replicas.Weights
}

// Dial returns a client for each replica, with the key of the policy or the answerer.
func Dial(role remote.Role, s inference.PolicySettings, o remote.Options) ([]*llm.Server, error) {
	if len(s.URLs) == 0 {
		return nil, fault.Inputf("name a model to start servers for with --model DIR|HUB-ID, or running servers with --policy URL")
	}
	var all []*llm.Server
	seen := map[string]bool{}
	for _, url := range s.URLs {
		server, err := role.Dial(url, s.Timeout, s.Attempts, o)
		if err != nil {
			return nil, err
		}
		if seen[server.URL()] {
			return nil, fault.Inputf("the policy's server %s is named twice", server.URL())
		}
		seen[server.URL()] = true
		all = append(all, backends.Open(server, s.API))
	}
	return all, nil
}

// Join pools servers that another process has probed. It makes no request, as
// they may be asleep.
func Join(servers []*llm.Server, info Info, o Options) *Replicas {
	r := &Replicas{Info: info, Servers: servers, Down: make([]error, len(servers))}
	r.openPool(o)
	return r
}

// Close ends the pool's background work. Nil replicas have nothing to close.
func (r *Replicas) Close() {
	if r == nil {
		return
	}
	r.Pool.Close()
	for _, s := range r.Servers {
		s.Close()
	}
}

// Up returns the servers that could be reached at the start. There is at least one.
func (r *Replicas) Up() (up []*llm.Server) {
	for i, s := range r.Servers {
		if r.Down[i] == nil {
			up = append(up, s)
		}
	}
	return up
}

func (r *Replicas) openPool(o Options) {
	all := make([]replicas.Server, len(r.Servers))
	for i, s := range r.Servers {
		all[i] = replicas.Server{Server: s, Down: r.Down[i], Restart: o.Restart[s.URL()]}
		if r.Down[i] != nil {
			all[i].Check = func(ctx context.Context) error { return r.checkLate(ctx, s, o) }
		}
	}
	probe := o.Request
	probe.User, probe.PromptIDs, probe.Sampling.MaxTokens = "Hello", o.Tokenizer.Encode(nil, "Hello", nil), 1
	r.Pool = replicas.New(all, replicas.Options{
		Weights: replicas.Weights{Model: r.Model.ID, Any: true}, LikeVLLM: r.Model.Root != "", Concurrency: o.Settings.Concurrency, Probe: probe,
		Hints:        llm.Hints{CountTokens: o.Tokenizer.Count, OpensThinking: o.OpensThinking},
		StallTimeout: o.Settings.StallTimeout, OutageTimeout: o.OutageTimeout, Clock: o.Clock, Log: o.Log,
	})
}

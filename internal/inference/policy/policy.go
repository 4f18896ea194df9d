// Package policy connects to the replicas of a policy, checks that their samples
// can be used together, and puts them in a pool. It knows nothing of prompts or tasks.
package policy

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trajectory"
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
	Servers []*client.Server
	// Down has, for each server, why it could not be reached at the start, or nil.
	Down []error
	// Weights are those that the replicas held at the start; zero with [Options.AnyWeights].
	Weights replicas.Weights

	end context.CancelFunc
}

// Dial returns a client for each replica, with the key of the policy or the answerer.
func Dial(role remote.Role, s inference.PolicySettings, o remote.Options) ([]*client.Server, error) {
	if len(s.URLs) == 0 {
		return nil, fault.Inputf("name the policy's server with --policy URL; `memroll-trainer serve` is one for a machine without vLLM")
	}
	var servers []*client.Server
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
		servers = append(servers, server)
	}
	return servers, nil
}

// Open probes the servers and pools them.
func Open(ctx context.Context, servers []*client.Server, o Options) (*Replicas, error) {
	r := &Replicas{Servers: servers, Down: make([]error, len(servers))}
	if err := r.check(ctx, o); err != nil {
		return nil, err
	}
	r.openPool(o, func(ctx context.Context, i int) error {
		if r.Down[i] == nil {
			return nil
		}
		return r.checkLate(ctx, servers[i], o)
	})
	if err := r.checkWeights(ctx, o); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Join pools servers that another process has probed. It makes no request, as
// they may be asleep.
func Join(servers []*client.Server, info Info, o Options) *Replicas {
	r := &Replicas{Info: info, Servers: servers, Down: make([]error, len(servers))}
	r.openPool(o, func(ctx context.Context, i int) error {
		// From the list of models the client learns what kind of server this is.
		if _, err := servers[i].With(remote.StartUp).Models(ctx); remote.IsDown(err) {
			return err
		}
		return nil
	})
	return r
}

// Close ends the pool's background work. Nil replicas have nothing to close.
func (r *Replicas) Close() {
	if r == nil {
		return
	}
	r.end()
	r.Pool.Close()
	for _, s := range r.Servers {
		s.Close()
	}
}

// Up returns the servers that could be reached at the start. There is at least one.
func (r *Replicas) Up() (up []*client.Server) {
	for i, s := range r.Servers {
		if r.Down[i] == nil {
			up = append(up, s)
		}
	}
	return up
}

// openPool has each replica pass prepare before its first sample.
func (r *Replicas) openPool(o Options, prepare func(ctx context.Context, replica int) error) {
	life, end := context.WithCancel(context.Background())
	servers := make([]replicas.Server, len(r.Servers))
	for i, s := range r.Servers {
		sample := s.Complete
		if o.Settings.API == inference.APIChat {
			sample = o.chat(s)
		}
		sample = after(func() error { return prepare(life, i) }, sample)
		servers[i] = replicas.Server{URL: s.URL(), Client: s, Sample: sample, Down: r.Down[i]}
	}
	probe := o.Request
	probe.User, probe.PromptIDs, probe.Sampling.MaxTokens = "Hello", o.Tokenizer.Encode(nil, "Hello", nil), 1
	r.end = end
	r.Pool = replicas.New(servers, replicas.Options{
		Weights: replicas.Weights{Model: r.Model.ID, Any: true}, LikeVLLM: r.Model.Root != "", Concurrency: o.Settings.Concurrency, Probe: probe,
		StallTimeout: o.Settings.StallTimeout, OutageTimeout: o.OutageTimeout, Clock: o.Clock, Log: o.Log,
	})
}

type sampleFunc = func(context.Context, llm.Request) (llm.Reply, error)

// chat marks as thinking a reply that was cut off inside a block which the
// server's template opened, and of which the reply therefore shows no sign.
func (o Options) chat(s *client.Server) sampleFunc {
	return func(ctx context.Context, req llm.Request) (llm.Reply, error) {
		req.PromptTokens = o.Tokenizer.Count(req.System) + o.Tokenizer.Count(req.User)
		reply, err := s.Chat(ctx, req)
		if o.OpensThinking && reply.FinishReason == trajectory.FinishLength && !thinking.Ends(reply.Text) {
			reply.Text = "<think>" + reply.Text
		}
		return reply, err
	}
}

// after makes sample fail until prepare has succeeded once.
func after(prepare func() error, sample sampleFunc) sampleFunc {
	var prepared atomic.Bool
	var shared singleflight.Group
	return func(ctx context.Context, req llm.Request) (llm.Reply, error) {
		if !prepared.Load() {
			select {
			case result := <-shared.DoChan("", func() (any, error) { return nil, prepare() }):
				if result.Err != nil {
					return llm.Reply{}, result.Err
				}
				prepared.Store(true)
			case <-ctx.Done():
				return llm.Reply{}, ctx.Err()
			}
		}
		return sample(ctx, req)
	}
}

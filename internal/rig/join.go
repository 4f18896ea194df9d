package rig

import (
	"context"
	"log/slog"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/client"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/fault"
	"github.com/memroll/memroll/internal/replicas"
)

// Blueprint is all that another machine needs to build the same rig. It holds no secret.
type Blueprint struct {
	Config []byte `json:"config"`
	Assets Assets `json:"assets"`
	// What the probes found. They are not made again, as the policy may be asleep.
	Model         client.Model `json:"model"`
	ContextTokens int          `json:"context_tokens"`
	LogprobMode   string       `json:"logprob_mode"`
	Identity      string       `json:"identity"`
}

// Blueprint describes r.
func (r *Rig) Blueprint() (Blueprint, error) {
	c := r.Config
	c.Policy.URLs, c.Embedder.URL = nil, r.embedderURL
	for _, s := range r.Servers {
		c.Policy.URLs = append(c.Policy.URLs, s.URL())
	}
	text, err := c.YAML()
	return Blueprint{
		Config: text, Assets: r.Assets, Model: r.Model, ContextTokens: r.ContextTokens, LogprobMode: r.LogprobMode, Identity: r.Identity(),
	}, err
}

// Join builds the rig that b describes, reading no file. concurrency, unless
// 0, replaces the blueprint's.
func Join(ctx context.Context, b Blueprint, concurrency int, log *slog.Logger) (*Rig, error) {
	c, err := config.Parse("the fleet's settings", b.Config)
	if err != nil {
		return nil, err
	}
	if concurrency > 0 {
		c.Policy.Concurrency = concurrency
	}
	r, err := open(ctx, c, log, func(r *Rig) error {
		r.Model, r.ContextTokens, r.LogprobMode = b.Model, b.ContextTokens, b.LogprobMode
		return r.openPrompts(b.Assets)
	})
	if err != nil {
		return nil, err
	}
	if r.Identity() != b.Identity {
		r.Close()
		return nil, fault.Inputf("this worker's prompts, embedder or judge differ from the coordinator's; use the same build on both, and addresses that mean the same servers on every machine")
	}
	return r, nil
}

// introduced returns a replica whose first call lists the server's models,
// from which the client learns what kind of server it is talking to.
func introduced(s *client.Server, sample func(context.Context, client.Request) (client.Reply, error)) replicas.Server {
	var known atomic.Bool
	var first singleflight.Group
	return replicas.Server{URL: s.URL(), Sample: func(ctx context.Context, req client.Request) (client.Reply, error) {
		if !known.Load() {
			select {
			case r := <-first.DoChan("", func() (any, error) { return s.With(startUp).Models(context.WithoutCancel(ctx)) }):
				if r.Err != nil && client.KindOf(r.Err) == client.Transient {
					return client.Reply{}, r.Err
				}
				known.Store(true)
			case <-ctx.Done():
				return client.Reply{}, ctx.Err()
			}
		}
		return sample(ctx, req)
	}}
}

package wire

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// Blueprint is all that another machine needs to build the same rig. It holds no secret.
type Blueprint struct {
	Config string `json:"config"`
	Assets Assets `json:"assets"`
	// What the probes found. They are not made again, as the policy may be asleep.
	Model         client.Model `json:"model"`
	ContextTokens int          `json:"context_tokens"`
	LogprobMode   string       `json:"logprob_mode"`
	WebName       string       `json:"web_name,omitempty"`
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
		Config: string(text), Assets: r.Assets, Model: r.Model, ContextTokens: r.ContextTokens, LogprobMode: r.LogprobMode,
		WebName: r.WebName, Identity: r.Identity(),
	}, err
}

// Join builds the rig that b describes, reading no file. concurrency, unless
// 0, replaces the blueprint's. tools stand for those of the rig described.
func Join(ctx context.Context, b Blueprint, concurrency int, tools env.Tools, log *slog.Logger) (*Rig, error) {
	c, err := config.Parse("the fleet's settings", []byte(b.Config))
	if err != nil {
		return nil, err
	}
	if concurrency > 0 {
		c.Policy.Concurrency = concurrency
	}
	takeWeb := func(r *Rig, _ context.Context) error {
		r.Web, r.WebName = tools, b.WebName
		return nil
	}
	var r *Rig
	for n, began := 0, time.Now(); r == nil; n++ {
		r, err = open(ctx, RolePolicy, c, log, takeWeb, func(r *Rig) error {
			r.joined, r.Model, r.ContextTokens, r.LogprobMode = true, b.Model, b.ContextTokens, b.LogprobMode
			return r.openPrompts(b.Assets)
		})
		if isDown(err) && n == 0 && ctx.Err() == nil {
			log.Warn(fmt.Sprintf("waiting up to %v: %v", c.Rollout.OutageTimeout, err))
		}
		if err != nil && (!isDown(err) || time.Since(began) > c.Rollout.OutageTimeout || !outage.Pause(ctx, n)) {
			return nil, err
		}
	}
	if r.Identity() != b.Identity {
		r.Close()
		return nil, fault.Inputf("this worker's prompts, embedder or judge differ from the coordinator's; use the same build on both, and addresses that mean the same servers on every machine")
	}
	return r, nil
}

package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// Relay stands, on a fleet's worker, for the coordinator's web tools and hooks.
type Relay interface {
	env.Tools
	hooks.Function
	Class(python.About) hooks.Class
}

// workerSetup is all that another machine needs to build the same engine. It holds no secret.
type workerSetup struct {
	Config string `json:"config"`
	Assets Assets `json:"assets"`
	policy.Info
	WebName  string `json:"web_name,omitempty"`
	Identity string `json:"identity"`
	// Digests are those of [Hooks]. The paths and the address in Config are never used.
	Digests map[string]string `json:"digests,omitempty"`
	Class   python.About      `json:"class"`

	Answerer *answererSetup `json:"answerer,omitempty"`
}

// Hooks returns the run's, which a coordinator runs for its workers.
func (s *Spec) Hooks() *Hooks { return &s.Prompts.hooks }

// WorkerSetup returns what [JoinEngine] reads.
func (s *Spec) WorkerSetup() ([]byte, error) {
	c := s.Config
	c.Policy.URLs, c.Embedder.URL = s.PolicyURLs, s.embedderURL
	if c.Launched.Restart != nil { // a worker cannot see that a server is loading
		c.Rollout.OutageTimeout += c.Launch.StartTimeout
	}
	text, err := c.YAML()
	if err != nil {
		return nil, err
	}
	h := s.Hooks()
	setup := workerSetup{Config: string(text), Assets: s.Prompts.Assets, Info: s.Info, WebName: s.web, Identity: s.Identity(), Digests: h.Digests}
	setup.Answerer = s.answerer.setup()
	if h.Class != nil {
		setup.Class = h.Class.About()
	}
	return json.Marshal(setup)
}

// hooks returns the run's hooks: the worker's own, and the coordinator's for the rest.
func (s *workerSetup) hooks(own *Hooks, relay Relay) (*Hooks, error) {
	for _, key := range slices.Sorted(maps.Keys(own.Digests)) {
		switch ours, runs := own.Digests[key], s.Digests[key]; {
		case runs == "":
			return nil, fault.Inputf("this worker is given %s, and the run has none; leave it out", key)
		case ours != runs:
			return nil, fault.Inputf("this worker's %s has the digest %.*s, and the run's has %.*s; copy the run's file and those that it imports, or leave it out and the coordinator runs it",
				key, pinnedDigits, ours, pinnedDigits, runs)
		}
	}
	h := &Hooks{Function: own.Function, Class: own.Class, Digests: s.Digests}
	if h.Function == nil && s.Digests[FunctionKey]+s.Digests[URLKey] != "" {
		h.Function = relay
	}
	if h.Class == nil && s.Digests[ClassKey] != "" {
		h.Class = relay.Class(s.Class)
	}
	return h, nil
}

// JoinEngine builds the engine of a [Spec.WorkerSetup], reading no file.
// concurrency, unless 0, replaces the setup's. own are the hooks that the worker's user named.
func JoinEngine(ctx context.Context, data []byte, concurrency int, own *Hooks, relay Relay, log *slog.Logger) (*Engine, error) {
	var setup workerSetup
	if err := json.Unmarshal(data, &setup); err != nil {
		return nil, fmt.Errorf("the fleet's settings cannot be read: %w", err)
	}
	c, err := config.Parse("the fleet's settings", []byte(setup.Config))
	if err != nil {
		return nil, err
	}
	if concurrency > 0 {
		c.Policy.Concurrency = concurrency
	}
	servers, err := DialPolicy(&c)
	if err != nil {
		return nil, err
	}
	prompts, err := NewPrompts(&c, setup.Assets)
	if err != nil {
		return nil, err
	}
	h, err := setup.hooks(own, relay)
	if err != nil {
		return nil, err
	}
	prompts.Use(h)
	parts := Want{Embedder: new(embed.Model), Judge: new(judge.Model)}
	o := Remote(&c, log)
	o.Clock = timeuse.Start()
	if err := openWhenUp(ctx, &c, o, parts); err != nil {
		return nil, err
	}
	answerer, err := setup.Answerer.join(&c, o)
	if err != nil {
		parts.close()
		return nil, err
	}
	parts.Answerer = &answerer
	parts.Policy = &Policy{policy.Join(servers, setup.Info, PolicyOptions(&c, prompts, o)), prompts}
	parts.Tools = &Tools{Web: relay, Name: setup.WebName}
	e := newEngine(parts, o.Clock)
	if e.Spec.Identity() != setup.Identity {
		e.Close()
		return nil, fault.Inputf("this worker's prompts, embedder or judge differ from the coordinator's; use the same build on both, and addresses that mean the same servers on every machine")
	}
	return e, nil
}

// openWhenUp is [Open] that waits for servers which are down.
func openWhenUp(ctx context.Context, c *config.Config, o remote.Options, want Want) error {
	began := time.Now()
	for n := 0; ; n++ {
		_, err := Open(ctx, c, o, want)
		if !remote.IsDown(err) {
			return err
		}
		if n == 0 && ctx.Err() == nil {
			o.Log.Warn(fmt.Sprintf("waiting up to %v: %v", o.OutageTimeout, err))
		}
		if time.Since(began) > o.OutageTimeout || !outage.Pause(ctx, n) {
			return err
		}
	}
}

package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/platform/timeuse"
)

// workerSetup is all that another machine needs to build the same engine. It holds no secret.
type workerSetup struct {
	Config string `json:"config"`
	Assets Assets `json:"assets"`
	policy.Info
	WebName  string `json:"web_name,omitempty"`
	Identity string `json:"identity"`
}

// WorkerSetup returns what [JoinEngine] reads.
func (s *Spec) WorkerSetup() ([]byte, error) {
	c := s.Config
	c.Policy.URLs, c.Embedder.URL = s.PolicyURLs, s.embedderURL
	text, err := c.YAML()
	if err != nil {
		return nil, err
	}
	return json.Marshal(workerSetup{Config: string(text), Assets: s.Prompts.Assets, Info: s.Info, WebName: s.web, Identity: s.Identity()})
}

// JoinEngine builds the engine of a [Spec.WorkerSetup], reading no file.
// concurrency, unless 0, replaces the setup's. tools stand for the coordinator's.
func JoinEngine(ctx context.Context, data []byte, concurrency int, tools env.Tools, log *slog.Logger) (*Engine, error) {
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
	var embedder embed.Model
	var j judge.Model
	o := Remote(&c, log)
	o.Clock = timeuse.Start()
	closeOthers, err := openWhenUp(ctx, &c, o, Want{Embedder: &embedder, Judge: &j})
	if err != nil {
		return nil, err
	}
	replicas := policy.Join(servers, setup.Info, PolicyOptions(&c, prompts, o))
	e, err := newEngine(Policy{replicas, prompts}, embedder, Tools{Web: tools, Name: setup.WebName}, j, o.Clock, func() {
		closeOthers()
		replicas.Close()
	})
	if err == nil && e.Spec.Identity() != setup.Identity {
		e.Close()
		return nil, fault.Inputf("this worker's prompts, embedder or judge differ from the coordinator's; use the same build on both, and addresses that mean the same servers on every machine")
	}
	return e, err
}

// openWhenUp is [Open] that waits for servers which are down.
func openWhenUp(ctx context.Context, c *config.Config, o remote.Options, want Want) (closeAll func(), err error) {
	began := time.Now()
	for n := 0; ; n++ {
		closeAll, err = Open(ctx, c, o, want)
		if !remote.IsDown(err) {
			return closeAll, err
		}
		if n == 0 && ctx.Err() == nil {
			o.Log.Warn(fmt.Sprintf("waiting up to %v: %v", o.OutageTimeout, err))
		}
		if time.Since(began) > o.OutageTimeout || !outage.Pause(ctx, n) {
			return nil, err
		}
	}
}

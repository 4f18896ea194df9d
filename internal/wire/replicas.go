package wire

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// isDown reports whether err is that of a server which may yet come up, and
// not of one that is set up wrongly.
func isDown(err error) bool {
	return err != nil && !fault.IsInput(err) && fault.KindOf(err) == fault.Transient
}

func (r *Rig) examine(ctx context.Context, s *client.Server) (probe.PolicyReport, []probe.Check) {
	c := &r.Config
	return probe.Policy(ctx, s, probe.PolicyOptions{
		Model: c.Policy.Model, API: c.Policy.API, Tokenizer: r.Tokenizer, Sampling: trainer_bridge.Sampling(c.Sampling),
		TemplateArgs: r.TemplateArgs, StopTokenIDs: c.Policy.StopTokenIDs,
	})
}

// checkReplicas probes each replica and requires them to be alike. Some may be
// down, as after a resume on a cluster that has lost a node, but not all.
func (r *Rig) checkReplicas(ctx context.Context) error {
	all, checks := make([]probe.PolicyReport, len(r.Servers)), make([][]probe.Check, len(r.Servers))
	var probes sync.WaitGroup
	for i, s := range r.Servers {
		probes.Go(func() { all[i], checks[i] = r.examine(ctx, s) })
	}
	probes.Wait()
	first := slices.IndexFunc(all, func(report probe.PolicyReport) bool { return report.Err == nil })
	var up []*client.Server
	var reports []probe.PolicyReport
	for i, report := range all {
		switch r.Down[i] = report.Err; {
		case report.Err == nil:
			up, reports = append(up, r.Servers[i]), append(reports, report)
		case first < 0 || !isDown(report.Err):
			return fmt.Errorf("the policy: %w", report.Err)
		}
	}
	if err := Alike(up, reports); err != nil {
		return err
	}
	r.Model, r.LogprobMode, r.ContextTokens = reports[0].Model, reports[0].LogprobMode, Context(&r.Config, reports)
	for _, check := range checks[first] {
		if check.Status == probe.Warn {
			r.Log.Warn(check.Detail)
		}
	}
	return nil
}

// checkLatecomer holds a replica that was down at the start to what the others gave.
func (r *Rig) checkLatecomer(ctx context.Context, s *client.Server) error {
	report, _ := r.examine(ctx, s)
	switch n := report.Model.MaxLen; {
	case report.Err != nil:
		return report.Err
	case report.Model.ID != r.Model.ID || origin(report.Model) != origin(r.Model) || report.LogprobMode != r.LogprobMode || n > 0 && n < r.ContextTokens:
		return fmt.Errorf("%s has another model, logprob mode or a shorter context than the other replicas", s)
	}
	return nil
}

func (r *Rig) openPool() {
	c := &r.Config
	servers := make([]replicas.Server, len(r.Servers))
	for i, s := range r.Servers {
		sample := s.Complete
		if c.Policy.API == inference.APIChat {
			sample = r.chat(s)
		}
		servers[i] = replicas.Server{URL: s.URL(), Client: s, Sample: sample, Down: r.Down[i]}
		if r.Down[i] != nil {
			servers[i].Sample = after(func() error { return r.checkLatecomer(r.life, s) }, sample)
		} else if r.joined {
			// From the list of models the client learns what kind of server this is.
			servers[i].Sample = after(func() error {
				if _, err := s.With(startUp).Models(r.life); isDown(err) {
					return err
				}
				return nil
			}, sample)
		}
	}
	probe := r.request(c)
	probe.User, probe.PromptIDs, probe.Sampling.MaxTokens = "Hello", r.Tokenizer.Encode(nil, "Hello", nil), 1
	r.Policy = replicas.New(servers, replicas.Options{
		Weights: replicas.Weights{Model: r.Model.ID, Any: true}, LikeVLLM: r.Model.Root != "", Concurrency: c.Policy.Concurrency, Probe: probe,
		StallTimeout: c.Policy.StallTimeout, OutageTimeout: c.Rollout.OutageTimeout, Clock: r.Clock, Log: r.Log,
	})
}

type sampleFunc = func(context.Context, llm.Request) (llm.Reply, error)

// chat marks as thinking a reply that was cut off inside a block which the
// server's template opened, and of which the reply therefore shows no sign.
func (r *Rig) chat(s *client.Server) sampleFunc {
	return func(ctx context.Context, req llm.Request) (llm.Reply, error) {
		req.PromptTokens = r.Tokenizer.Count(req.System) + r.Tokenizer.Count(req.User)
		reply, err := s.Chat(ctx, req)
		if r.chatOpensThinking && reply.FinishReason == trajectory.FinishLength && !thinking.Ends(reply.Text) {
			reply.Text = "<think>" + reply.Text
		}
		return reply, err
	}
}

// origin is the last part of the place that a model was loaded from. It tells
// checkpoints apart that are served under one name, and lets a folder move.
func origin(m client.Model) string { return path.Base(cmp.Or(m.Root, m.ID)) }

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

// Alike refuses replicas whose samples could not be trained on together.
func Alike(servers []*client.Server, reports []probe.PolicyReport) error {
	first := reports[0]
	for i, other := range reports {
		switch {
		case other.Model.ID != first.Model.ID:
			return fault.Inputf("%s serves %s but %s serves %s; replicas must serve one model under one name", servers[0], first.Model.ID, servers[i], other.Model.ID)
		case origin(other.Model) != origin(first.Model):
			return fault.Inputf("%s loaded %s but %s loaded %s; replicas must hold the same weights, from folders of one name", servers[0], first.Model.Root, servers[i], other.Model.Root)
		case other.LogprobMode != first.LogprobMode:
			return fault.Inputf("%s gives %s logprobs but %s gives %s ones; start them with the same --logprobs-mode", servers[0], first.LogprobMode, servers[i], other.LogprobMode)
		}
	}
	return nil
}

// Context returns the tightest of the replicas' contexts and the setting, or 0
// if none is known.
func Context(c *config.Config, reports []probe.PolicyReport) int {
	tokens := c.Policy.ContextTokens
	for _, report := range reports {
		if n := report.Model.MaxLen; n > 0 && (tokens == 0 || n < tokens) {
			tokens = n
		}
	}
	return tokens
}

package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/wire"
)

// thorough describes the requests of c's run to all of the probes. prompts may be nil.
func thorough(c *config.Config, prompts *wire.Prompts) probe.PolicyOptions {
	o := wire.PolicyOptions(c, prompts, remote.Options{}).Probes()
	o.Thorough = true
	return o
}

// otherUses are the requests that evaluations put to the policy's servers.
func otherUses(c *config.Config, o probe.PolicyOptions) []probe.Use {
	eval := llm.Request{Sampling: o.Sampling, TemplateArgs: o.TemplateArgs, StopTokenIDs: o.StopTokenIDs}
	eval.Sampling.Temperature = c.Eval.Temperature

	calls := llm.Request{AnyTemperature: true, TemplateArgs: llm.ThinkingArgs(c.Systems.Calls.Thinking)}
	calls.Sampling.Temperature = c.Systems.Calls.Temperature
	if c.Systems.Calls.Schema != "off" && c.Systems.Calls.Thinking != "on" {
		calls.Schema = json.RawMessage(llm.PlainSchema)
	}
	return []probe.Use{
		{Name: "an evaluation", Setting: "eval.temperature", Request: eval},
		{Name: "a memory system's own calls", Setting: "systems.calls", Request: calls},
	}
}

func (r *Report) answerer(ctx context.Context, own *config.Config) {
	if own.Systems.Answerer.URL == "" {
		return
	}
	c := wire.AsAnswerer(*own, own.Systems.Answerer)
	servers, err := policy.Dial(remote.Answerer, c.Policy, wire.Remote(&c, nil))
	if r.failed("answerer", err) {
		return
	}
	var local Report
	prompts := local.prompts(ctx, &c, servers)
	report, checks := probe.Policy(ctx, servers[0], thorough(&c, prompts))
	for _, check := range checks {
		if name := strings.TrimPrefix(check.Name, "policy "); name != "importance weights" { // it is never trained
			r.add("answerer "+name, check.Status, check.Detail)
		}
	}
	if report.Err != nil {
		r.Err = cmp.Or(r.Err, fmt.Errorf("the answerer: %w", report.Err))
		return
	}
	r.failed("answerer prompts", local.Err)
}

func (r *Report) reranker(ctx context.Context, c *config.Config) {
	if c.Systems.Reranker.URL == "" {
		return
	}
	settings := c.Systems.Reranker
	s, err := remote.Reranker.Dial(settings.URL, settings.Timeout, settings.Attempts, wire.Remote(c, nil))
	if r.failed("reranker", err) {
		return
	}
	_, check, err := probe.Reranker(ctx, s, settings.Model)
	if !r.failed("reranker", err) {
		r.Checks = append(r.Checks, check)
	}
}

func (r *Report) embedder(ctx context.Context, c *config.Config) {
	s, err := embed.Dial(c.Embedder, wire.Remote(c, nil))
	if r.failed("embedder", err) {
		return
	}
	if s == nil {
		r.add("embedder", probe.Skip, "no --embedder is given, so the built-in lexical embedder would serve")
		return
	}
	report, checks := probe.Embedder(ctx, s, c.Embedder.Model)
	r.include(checks, report.Err)
}

func (r *Report) judge(ctx context.Context, c *config.Config) {
	if c.Judge.URL != "" {
		r.include(probe.Judge(ctx, c.Judge, wire.Remote(c, nil)))
	}
}

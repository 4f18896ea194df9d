package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/trainer_bridge"
)

// policyOptions describe the requests of c's run. prompts may be nil.
func policyOptions(c *config.Config, prompts *wire.Prompts) probe.PolicyOptions {
	o := probe.PolicyOptions{
		Model: c.Policy.Model, API: c.Policy.API, Thorough: true,
		Sampling: trainer_bridge.Sampling(c.Sampling), StopTokenIDs: c.Policy.StopTokenIDs,
	}
	if prompts != nil {
		o.Tokenizer, o.TemplateArgs = prompts.Tokenizer, prompts.TemplateArgs
	}
	return o
}

// otherUses are the requests that evaluations put to the policy's servers.
func otherUses(c *config.Config, o probe.PolicyOptions) []probe.Use {
	eval := llm.Request{Sampling: o.Sampling, TemplateArgs: o.TemplateArgs, StopTokenIDs: o.StopTokenIDs}
	eval.Sampling.Temperature = c.Eval.Temperature

	calls := llm.Request{AnyTemperature: true}
	calls.Sampling.Temperature = c.Systems.Calls.Temperature
	if c.Systems.Calls.Thinking != "auto" {
		calls.TemplateArgs = map[string]any{"enable_thinking": c.Systems.Calls.Thinking == "on"}
	}
	if c.Systems.Calls.Schema != "off" && c.Systems.Calls.Thinking != "on" {
		calls.Schema = json.RawMessage(client.PlainSchema)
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
	servers, err := wire.ConnectReplicas(&c, wire.RoleAnswerer)
	if r.failed("answerer", err) {
		return
	}
	var local Report
	prompts := local.prompts(ctx, &c, servers)
	report, checks := probe.Policy(ctx, servers[0], policyOptions(&c, prompts))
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
	s, err := wire.Connect(c, wire.RoleReranker)
	if r.failed("reranker", err) {
		return
	}
	_, check, err := probe.Reranker(ctx, s, c.Systems.Reranker.Model)
	if !r.failed("reranker", err) {
		r.Checks = append(r.Checks, check)
	}
}

func (r *Report) embedder(ctx context.Context, c *config.Config) {
	if r.failed("embedder", wire.CheckEmbedder(c.Embedder)) {
		return
	}
	if c.Embedder.URL == "" {
		r.add("embedder", probe.Skip, "no --embedder is given, so the built-in lexical embedder would serve")
		return
	}
	s, err := wire.Connect(c, wire.RoleEmbedder)
	if r.failed("embedder", err) {
		return
	}
	report, checks := probe.Embedder(ctx, s, c.Embedder.Model)
	r.Checks, r.Err = append(r.Checks, checks...), cmp.Or(r.Err, report.Err)
}

func (r *Report) judge(ctx context.Context, c *config.Config) {
	if c.Judge.URL == "" {
		return
	}
	s, err := wire.Connect(c, wire.RoleJudge)
	if r.failed("judge", err) {
		return
	}
	checks, err := probe.Judge(ctx, s, c.Judge.Model)
	r.Checks = append(r.Checks, checks...)
	if err != nil {
		r.Err = cmp.Or(r.Err, fmt.Errorf("the judge: %w", err))
	}
}

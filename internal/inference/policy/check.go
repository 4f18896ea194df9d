package policy

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Probes describes o's requests to the probes. o.Tokenizer may be nil.
func (o Options) Probes() probe.PolicyOptions {
	o.Request.Model = o.Settings.Model
	return probe.PolicyOptions{Request: o.Request, Tokenizer: o.Tokenizer}
}

// probes are the checks of all replicas, under way side by side.
type probes struct {
	servers []*llm.Server
	// listed is done once each server has named its model or failed, and done once it has a report.
	listed, done sync.WaitGroup
	models       []*client.Model
	reports      []probe.PolicyReport
	checks       [][]probe.Check
}

func startProbes(ctx context.Context, servers []*llm.Server, o probe.PolicyOptions) *probes {
	n := len(servers)
	p := &probes{servers: servers, models: make([]*client.Model, n), reports: make([]probe.PolicyReport, n), checks: make([][]probe.Check, n)}
	p.listed.Add(n)
	for i, s := range servers {
		p.done.Go(func() {
			o, listed := o, sync.OnceFunc(p.listed.Done)
			defer listed()
			o.Listed = func(m client.Model) {
				p.models[i] = &m
				listed()
			}
			p.reports[i], p.checks[i] = probe.Policy(ctx, s, o)
		})
	}
	return p
}

// model returns the first server's, as soon as all have named theirs; nil if one has not.
func (p *probes) model() *client.Model {
	p.listed.Wait()
	if slices.Contains(p.models, nil) {
		return nil
	}
	return p.models[0]
}

// result waits for the probes and requires the replicas to be alike. Some may be
// down, as after a resume on a cluster that has lost a node, but not all.
func (p *probes) result(o Options) (_ *Replicas, err error) {
	p.done.Wait()
	r := &Replicas{Servers: p.servers}
	for _, report := range p.reports {
		r.Down = append(r.Down, report.Err)
	}
	first := slices.Index(r.Down, nil)
	for _, err := range r.Down {
		if err != nil && (first < 0 || !remote.IsDown(err)) {
			return nil, fmt.Errorf("the policy: %w", err)
		}
	}
	passed := slices.DeleteFunc(p.reports, func(report probe.PolicyReport) bool { return report.Err != nil })
	r.Info, err = Agree(r.Up(), passed, o.Settings.ContextTokens)
	if err != nil {
		return nil, err
	}
	for _, check := range p.checks[first] {
		if check.Status == probe.Warn {
			o.Log.Warn(check.Detail)
		}
	}
	return r, nil
}

// checkLate holds a replica that was down at the start to what the others gave.
func (r *Replicas) checkLate(ctx context.Context, s *llm.Server, o Options) error {
	report, _ := probe.Policy(ctx, s, o.Probes())
	if report.Err != nil {
		return report.Err
	}
	shorter := report.Model.MaxLen > 0 && report.Model.MaxLen < r.ContextTokens
	if report.Model.ID != r.Model.ID || Origin(report.Model) != Origin(r.Model) || report.LogprobMode != r.LogprobMode || shorter {
		return fmt.Errorf("%s has another model, logprob mode or a shorter context than the other replicas", s)
	}
	return nil
}

// Agree returns what the servers' reports have in common, and refuses replicas
// whose samples could not be trained on together. contextTokens, unless 0, is a
// further bound on their contexts.
func Agree(servers []*llm.Server, reports []probe.PolicyReport, contextTokens int) (Info, error) {
	first := reports[0]
	for i, other := range reports {
		switch {
		case other.Model.ID != first.Model.ID:
			return Info{}, fault.Inputf("%s serves %s but %s serves %s; replicas must serve one model under one name", servers[0], first.Model.ID, servers[i], other.Model.ID)
		case Origin(other.Model) != Origin(first.Model):
			return Info{}, fault.Inputf("%s loaded %s but %s loaded %s; replicas must hold the same weights, from folders of one name", servers[0], first.Model.Root, servers[i], other.Model.Root)
		case other.LogprobMode != first.LogprobMode:
			return Info{}, fault.Inputf("%s gives %s logprobs but %s gives %s ones; start them with the same --logprobs-mode, or SGLANG_RETURN_ORIGINAL_LOGPROB", servers[0], first.LogprobMode, servers[i], other.LogprobMode)
		}
		contextTokens = Shorter(contextTokens, other.Model.MaxLen)
	}
	return Info{Model: first.Model, ContextTokens: contextTokens, LogprobMode: first.LogprobMode}, nil
}

// Shorter returns the shorter of two contexts, of which 0 is an unknown one.
func Shorter(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// Origin is the last part of the place that a model was loaded from. It tells
// checkpoints apart that are served under one name, and lets a folder move.
func Origin(m client.Model) string { return path.Base(cmp.Or(m.Root, m.ID)) }

package probe

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

// refusalTime is how long a server takes, at most, to refuse a request.
const refusalTime = 10 * time.Second

// A Use is a request that only some commands send.
type Use struct {
	// Name says who sends it, and Setting what decides its sampling.
	Name, Setting string
	Request       llm.Request
}

// replies sends the run's own request around a short prompt, so that the client
// learns now what the server takes.
func (p *policy) replies(ctx context.Context) (Check, error) {
	_, err := p.send(ctx, p.Request)
	if err == nil && p.Thorough && p.model.MaxLen == 0 {
		err = p.takesBudget(ctx)
	}
	ids := p.server.API.HasIDs()
	switch {
	case err == nil && ids:
		return result(OK, "token ids and logprobs come back"), nil
	case err == nil:
		return result(OK, "chat completions come back"), nil
	case ids && p.model.MaxLen == 0 && fault.IsIsolated(err):
		err = fmt.Errorf("%w; for a server that takes no token ids, use --api chat", err)
	}
	return Check{}, err
}

// filled returns r as a run would address it, with a seed as long as a run's.
func (p *policy) filled(r llm.Request) llm.Request {
	r.Model, r.Seed, r.CacheSalt = p.model.ID, math.MaxInt64/3, ownSalt()
	r.PromptIDs, r.User = p.prompt(), probeText
	return r
}

func (p *policy) send(ctx context.Context, r llm.Request) (llm.Reply, error) {
	r = p.filled(r)
	r.Sampling.MaxTokens = 1
	reply, err := p.server.Sample(ctx, r)
	if err != nil && fault.IsIsolated(err) {
		r.Sampling.MaxTokens = 64 // hosted reasoning models refuse a budget that they cannot think in
		return p.server.Sample(ctx, r)
	}
	return reply, err
}

// takesBudget asks for all of max_tokens, which a hosted model may refuse. It
// does not wait for a long reply.
func (p *policy) takesBudget(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, refusalTime)
	defer cancel()
	r := p.filled(p.Request)
	r.User = "Reply with the one word OK."
	_, err := p.server.Sample(ctx, r)
	if err != nil && fault.IsIsolated(err) {
		return fmt.Errorf("with max_tokens %d: %w", r.Sampling.MaxTokens, err)
	}
	return nil
}

// uses sends the other requests, and says what the server does not take.
func (p *policy) uses(ctx context.Context) Check {
	for _, use := range p.Uses {
		reply, err := p.send(ctx, use.Request)
		switch {
		case err != nil:
			return result(Warn, "%s would fail under %s: %v", use.Name, use.Setting, err)
		case reply.Notice != "":
			return result(Warn, "%s", reply.Notice)
		}
	}
	if fields := p.server.LeftOut(); fields != "" {
		return result(OK, "the server refuses %s, and requests go without", fields)
	}
	return result(OK, "the server takes every field")
}

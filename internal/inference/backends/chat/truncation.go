package chat

// A server may cut a prompt short and still answer 200. Scoring such a reply
// would blame the model for the server's settings.

import (
	"context"
	"fmt"
	"strings"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	// leastContext is below that of any server. A smaller count was not cut.
	leastContext = 128
	// paddingWords are added to a prompt to see whether the server's count grows.
	paddingWords = 64
)

// wholePrompts are the extremes among a model's prompts that proved to be read whole.
type wholePrompts struct {
	tokens int
	ratio  float64 // of our count to the server's
}

// suspects reports whether the server's count may be that of a prompt that it
// cut. Its tokenizer may differ from ours, so no count alone proves that.
func (w wholePrompts) suspects(ours, theirs int) bool {
	// Ollama keeps as much as its context holds, or half of that, give or take a few tokens.
	round := (theirs+4)%256 <= 8 || (theirs+4)%500 <= 8
	return theirs >= leastContext && (float64(ours) > 1.03*max(w.ratio, 1)*float64(theirs) || round && theirs > w.tokens)
}

// checkReadWhole fails if the server dropped a part of r's prompt. In doubt it
// sends a longer prompt: a server that cuts reads no more of that.
func (s *sampler) checkReadWhole(ctx context.Context, r llm.Request, reply countedReply) error {
	if length, ok := s.lengths.Load(r.Model); ok && reply.PromptTokens+reply.written > length.(int)+1 {
		return s.tooShort("prompt and reply outgrew the server's context of %d tokens, so it dropped a part of the prompt", length)
	}
	if models, err := s.conn.KnownModels(ctx); err != nil || models.OwnedBy("vllm") { // vLLM refuses what does not fit
		return err
	}
	ours := len(r.System+r.User) / 5
	if r.CountTokens != nil {
		ours = r.CountTokens(r.System) + r.CountTokens(r.User)
	}
	if !(wholePrompts{}).suspects(ours, reply.PromptTokens) {
		return nil
	}
	if s.checking.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.checking.Release(1)
	w := s.whole[r.Model]
	if !w.suspects(ours, reply.PromptTokens) {
		return nil
	}
	r.User, r.Schema, r.Sampling.MaxTokens = r.User+strings.Repeat(" a", paddingWords), nil, min(r.Sampling.MaxTokens, 16)
	longer, err := s.negotiate(ctx, r)
	grown := longer.PromptTokens - reply.PromptTokens
	switch {
	case err != nil && !client.Refused(err):
		return err
	case err == nil && max(grown, -grown) < paddingWords/4:
		size := ""
		if r.CountTokens != nil && ours > reply.PromptTokens {
			size = fmt.Sprintf(", which has about %d", ours)
		}
		return s.tooShort("the server's context is too short: it read only %d tokens of the prompt%s", reply.PromptTokens, size)
	}
	s.whole[r.Model] = wholePrompts{max(w.tokens, reply.PromptTokens), max(w.ratio, float64(ours)/float64(reply.PromptTokens))}
	return nil
}

func (s *sampler) tooShort(format string, args ...any) error {
	return s.conn.At(route, fault.Errorf(fault.Isolated, "%s; %s", fmt.Sprintf(format, args...), llm.NeedsContext))
}

// FindContext returns the context length that Ollama gave a model when a request loaded it.
func (s *sampler) FindContext(ctx context.Context, model string) int {
	var loaded struct {
		Models []struct {
			Name   string
			Length int `json:"context_length"`
		}
	}
	if models, err := s.conn.KnownModels(ctx); err != nil || likeVLLM(models) {
		return 0
	}
	once := client.Limit(ctx, client.Options{Attempts: 1})
	_ = s.conn.Do(once, client.Call{Route: "/api/ps", Lookup: true, Read: client.Into(&loaded)}) // other servers lack the route
	for _, m := range loaded.Models {
		if m.Length > 0 && (m.Name == model || m.Name == model+":latest") {
			s.lengths.Store(model, m.Length)
			return m.Length
		}
	}
	return 0
}

package client

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/memroll/memroll/internal/platform/fault"
)

// A server may cut a prompt or a reply short and still answer 200. Scoring such
// a reply would blame the model for the server's settings.

const (
	longerContext = "give the server a longer context (vLLM's --max-model-len, llama.cpp's --ctx-size, Ollama's OLLAMA_CONTEXT_LENGTH)"

	// leastContext is below that of any server. A smaller count was not cut.
	leastContext = 128
	// paddingWords are added to a prompt to see whether the server's count grows.
	paddingWords = 64
)

func cappedReply(written, allowed int) *Error {
	return failure(fault.Isolated, "the server's own cap ended the reply at %d tokens, short of the %d that max_tokens allows; "+
		"lift its limit on output (vLLM's --generation-config vllm, llama.cpp's --n-predict), or %s", written, allowed, longerContext)
}

// usage is a chat server's own count of tokens. Both are 0 if it gives none.
type usage struct{ prompt, written int }

// contexts is what a server has shown of how much it reads.
type contexts struct {
	lengths  sync.Map            // model → its context length, where only [Server.LoadedContext] tells
	checking *semaphore.Weighted // guards whole
	whole    map[string]wholePrompts
}

// wholePrompts are the extremes among a model's prompts that proved to be read whole.
type wholePrompts struct {
	tokens int
	ratio  float64 // of our count to the server's
}

// doubts reports whether the server's count may be that of a prompt that it
// cut. Its tokenizer may differ from ours, so no count alone proves that.
func (w wholePrompts) doubts(ours, theirs int) bool {
	// Ollama keeps as much as its context holds, or half of that, give or take a few tokens.
	round := (theirs+4)%256 <= 8 || (theirs+4)%500 <= 8
	return theirs >= leastContext && (float64(ours) > 1.03*max(w.ratio, 1)*float64(theirs) || round && theirs > w.tokens)
}

// checkReadWhole fails if the server dropped a part of r's prompt. In doubt it
// has count send a longer prompt: a server that cuts reads no more of that.
func (s *Server) checkReadWhole(ctx context.Context, r Request, u usage, count func(Request) (usage, error)) error {
	if length, ok := s.contexts.lengths.Load(r.Model); ok && u.prompt+u.written > length.(int)+1 {
		return s.at(chatRoute, failure(fault.Isolated, "prompt and reply outgrew the server's context of %d tokens, so it dropped a part of the prompt; %s", length, longerContext))
	}
	ours := r.PromptTokens
	if ours == 0 {
		ours = len(r.System+r.User) / 5
	}
	if s.family.Load() == familyVLLM || !(wholePrompts{}).doubts(ours, u.prompt) { // vLLM refuses what does not fit
		return nil
	}
	if s.contexts.checking.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.contexts.checking.Release(1)
	w := s.contexts.whole[r.Model]
	if !w.doubts(ours, u.prompt) {
		return nil
	}
	r.User, r.Schema, r.Sampling.MaxTokens = r.User+strings.Repeat(" a", paddingWords), nil, min(r.Sampling.MaxTokens, 16)
	longer, err := count(r)
	grown := longer.prompt - u.prompt
	switch {
	case err != nil && !refused(err):
		return err
	case err == nil && max(grown, -grown) < paddingWords/4:
		size := ""
		if r.PromptTokens > u.prompt {
			size = fmt.Sprintf(", which has about %d", r.PromptTokens)
		}
		return s.at(chatRoute, failure(fault.Isolated, "the server's context is too short: it read only %d tokens of the prompt%s; %s", u.prompt, size, longerContext))
	}
	s.contexts.whole[r.Model] = wholePrompts{max(w.tokens, u.prompt), max(w.ratio, float64(ours)/float64(u.prompt))}
	return nil
}

// LoadedContext returns the context length that Ollama gave a model when a
// request loaded it, or 0. Its list of models does not say.
func (s *Server) LoadedContext(ctx context.Context, model string) int {
	var loaded struct {
		Models []struct {
			Name   string
			Length int `json:"context_length"`
		}
	}
	if s.family.Load() != familyOpenAI || s.attempt(ctx, call{route: "/api/ps", lookup: true, read: into(&loaded)}) != nil {
		return 0
	}
	for _, m := range loaded.Models {
		if m.Length > 0 && (m.Name == model || m.Name == model+":latest") {
			s.contexts.lengths.Store(model, m.Length)
			return m.Length
		}
	}
	return 0
}

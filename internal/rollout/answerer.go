package rollout

import (
	"context"
	"fmt"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/thinking"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

// Answerer is a fixed second model that writes the answering steps. It is shown
// the text of the policy's prompts, in its own tokens and chat frame.
type Answerer struct {
	Pool *replicas.Pool
	// Request has the fields that all requests share.
	Request llm.Request
	// Chat sends prompts as text.
	Chat      bool
	Tokenizer *tokenizer.Tokenizer
	Frame     env.Frame
	// ContextTokens bounds prompt plus completion; 0 is no known bound.
	ContextTokens int

	Dialect ops.Dialect
	// EndThinking closes the think block that the policy's prompts open, if they do.
	EndThinking string
}

// answer has the answerer take a turn. The reply has no ids or logprobs, so
// nothing can take it for a sample of the policy's.
func (m member) answer(ctx context.Context, t Turn) (llm.Reply, error) {
	a := m.Answerer
	req, tokens := a.request(t)
	req.Seed = m.seed(t)
	tooLong := func() error {
		return fmt.Errorf("%w: the answerer's prompt has %d tokens, its reply may take %d and its context has %d; %s",
			fault.ErrTooLong, tokens, a.Request.Sampling.MaxTokens, a.ContextTokens, LongerContext)
	}
	if req.Sampling.MaxTokens <= 0 {
		return llm.Reply{}, tooLong()
	}
	session := a.Pool.NewSession(1)
	defer session.Leave()
	reply, err := m.Sample(replicas.WithoutPin(ctx), session, req)
	if err != nil {
		return llm.Reply{}, fmt.Errorf("the answerer: %w", err)
	}
	text, acted := a.completion(reply.Reply)
	if !acted && reply.FinishReason == trajectory.FinishLength && req.Sampling.MaxTokens < a.Request.Sampling.MaxTokens {
		return llm.Reply{}, tooLong()
	}
	return llm.Reply{Text: a.EndThinking + text, FinishReason: reply.FinishReason}, nil
}

// request returns the request for a turn, with no seed, and its prompt's length.
func (a *Answerer) request(t Turn) (req llm.Request, tokens int) {
	system, user := t.Messages(a.Tokenizer.Defuse)
	if a.Frame.Trims {
		user = strings.TrimFunc(user, tokenizer.IsTrimmed)
	}
	ids := a.Tokenizer.Encode(nil, a.Frame.Before+user+a.Frame.After, nil)
	req = a.Request
	if a.Chat {
		req.System, req.User = system, user
	} else {
		req.PromptIDs = ids
	}
	if a.ContextTokens > 0 {
		req.Sampling.MaxTokens = min(req.Sampling.MaxTokens, a.ContextTokens-len(ids))
	}
	return req, len(ids)
}

// completion returns a reply as it reads outside any think block. It adds the
// tags that a bare answer lacks, as the memory must not pay for the answerer's form.
func (a *Answerer) completion(reply llm.Reply) (text string, acted bool) {
	text = reply.Text
	if a.Frame.OpensThinking {
		_, text, _ = thinking.Block{}.Cut(text)
	}
	if len(ops.Parse(text, a.Dialect, false)) > 0 {
		return text, true
	}
	bare := ops.UntaggedAnswer(text, false)
	if bare == "" || reply.FinishReason != trajectory.FinishStop {
		return text, false
	}
	return fmt.Sprintf("<%[1]s>%s</%[1]s>", a.Dialect.Tag(trajectory.Answer), bare), true
}

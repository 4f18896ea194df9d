package ask

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/platform/clip"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/rollout"
	"github.com/memroll/memroll/ops"
	"github.com/memroll/memroll/trajectory"
)

// Client is the policy or a fixed answerer, under one system's settings.
type Client struct {
	rollout.Options
	Tokenizer *tokenizer.Tokenizer
	// Frame goes around a prompt that is not the environment's, and so has no
	// system message.
	Frame   env.Frame
	Dialect ops.Dialect
	// Digest names the tokenizer, the chat frame and the templates.
	Digest string
}

// Send sends a request whose prompt has that many tokens, and charges it.
func (m *Client) Send(ctx context.Context, session *replicas.Session, req llm.Request, tokens int) (llm.Reply, error) {
	reply, err := m.Sample(ctx, session, req)
	if err != nil {
		return llm.Reply{}, err
	}
	u := memsys.Usage{Calls: 1, PromptTokens: tokens, CompletionTokens: len(reply.IDs), InCalls: reply.Took}
	if m.Chat != nil {
		u.CompletionTokens = m.Tokenizer.Count(reply.Text)
	}
	if reply.FinishReason == trajectory.FinishLength {
		u.Cut = 1
	}
	Charge(ctx, u)
	if reply.Notice != "" {
		m.Log.Warn(reply.Notice)
	}
	return reply.Reply, nil
}

// request returns the request for p, with no seed, and its prompt's length.
func (m *Client) request(p Prompt) (req llm.Request, tokens int) {
	var user strings.Builder
	var plain [][2]int
	for _, piece := range tidy(p) {
		if piece.Data && m.Chat != nil {
			piece.Text = m.Chat(piece.Text)
		}
		if piece.Data {
			at := len(m.Frame.Before) + user.Len()
			plain = append(plain, [2]int{at, at + len(piece.Text)})
		}
		user.WriteString(piece.Text)
	}
	ids := m.Tokenizer.Encode(nil, m.Frame.Before+user.String()+m.Frame.After, plain)
	req = m.Request
	if m.Chat != nil {
		req.User = user.String()
	} else {
		req.PromptIDs = ids
	}
	return req, len(ids)
}

// tidy joins data that touch, which could spell a control token between them,
// and trims the prompt, so that a template which trims changes nothing.
func tidy(p Prompt) (tidied Prompt) {
	for _, piece := range p {
		if len(tidied) == 0 {
			piece.Text = strings.TrimLeftFunc(piece.Text, tokenizer.IsTrimmed)
		}
		if last := len(tidied) - 1; last >= 0 && piece.Data && tidied[last].Data {
			tidied[last].Text += piece.Text
		} else if piece.Text != "" {
			tidied = append(tidied, piece)
		}
	}
	for ; len(tidied) > 0; tidied = tidied[:len(tidied)-1] {
		last := &tidied[len(tidied)-1]
		last.Text = strings.TrimRightFunc(last.Text, tokenizer.IsTrimmed)
		if last.Text != "" {
			break
		}
	}
	return tidied
}

// Complete returns the reply to a prompt. With the attempt, step decides the
// seed; the steps of episodes count from 0, and [AnswerStep] is negative.
func (m *Client) Complete(ctx context.Context, a memsys.Attempt, step int, p Prompt) (llm.Reply, error) {
	reply, _, err := m.completeAbout(ctx, a, step, func([]memsys.Unit) Prompt { return p }, memsys.Answer{})
	return reply, err
}

// completeAbout is Complete for a prompt about the units that were found. It also returns those that were shown.
func (m *Client) completeAbout(ctx context.Context, a memsys.Attempt, step int, p UnitsPrompt, found memsys.Answer) (reply llm.Reply, shown []memsys.Unit, err error) {
	req, tokens, shown, err := m.fit(p, found)
	if err != nil {
		return reply, nil, err
	}
	req.Seed = rollout.Seed(m.Seed, a.Place, a.Repeat, step)
	err = m.Solo(a.Place, a.Repeat).Do(ctx, func(ctx context.Context, session *replicas.Session) error {
		reply, err = m.Send(ctx, session, req, tokens)
		return err
	})
	if err != nil {
		return reply, nil, err
	}
	// A reply that the context cut off before an answer may well have needed the rest of its budget.
	if reply.FinishReason == trajectory.FinishLength && req.Sampling.MaxTokens < m.Request.Sampling.MaxTokens && m.AnswerIn(reply) == "" {
		return reply, nil, m.tooLong(tokens, m.Request.Sampling.MaxTokens)
	}
	if !slices.EqualFunc(shown, found.Units, func(a, b memsys.Unit) bool { return a.Text == b.Text }) {
		Charge(ctx, memsys.Usage{Trimmed: 1})
	}
	return reply, shown, nil
}

func (m *Client) tooLong(prompt, reply int) error {
	return fmt.Errorf("%w: the prompt has %d tokens, the reply needs %d and the context has %d; %s, with YaRN if the model needs it",
		fault.ErrTooLong, prompt, reply, m.ContextTokens, rollout.LongerContext)
}

// fit cuts the units from their end until the reply has room: all of its
// budget, or a quarter of the context if that is less. The first unit is never
// cut, as an answer without it would say nothing of the system.
func (m *Client) fit(p UnitsPrompt, found memsys.Answer) (req llm.Request, tokens int, shown []memsys.Unit, err error) {
	reserve := max(min(m.Request.Sampling.MaxTokens, m.ContextTokens/4), 1)
	shown = slices.Clone(found.Units)
	for {
		req, tokens = m.request(p(shown))
		if m.ContextTokens == 0 {
			return req, tokens, shown, nil
		}
		excess := tokens + reserve - m.ContextTokens
		if excess <= 0 {
			req.Sampling.MaxTokens = min(req.Sampling.MaxTokens, m.ContextTokens-tokens)
			return req, tokens, shown, nil
		}
		if found.Whole || len(shown) <= 1 {
			return req, 0, nil, m.tooLong(tokens, reserve)
		}
		for excess > 0 && len(shown) > 1 {
			last := &shown[len(shown)-1]
			size := m.Tokenizer.Count(last.Text)
			last.Text, _ = clip.Start(m.Tokenizer, last.Text, max(size-excess, 0))
			if last.Text == "" {
				shown = shown[:len(shown)-1]
			}
			excess -= size + headingTokens
		}
	}
}

// headingTokens is about what a unit adds to a prompt besides its text.
const headingTokens = 6

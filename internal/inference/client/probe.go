package client

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
)

// Tokenize returns the server's ids for text, with nothing added around it. The
// error wraps [ErrNoRoute] if the server has no /tokenize like vLLM's.
func (s *Server) Tokenize(ctx context.Context, model, text string) ([]int32, error) {
	var result struct {
		Tokens []int32 `json:"tokens"`
	}
	body := object(map[string]any{"model": model, "prompt": text, "add_special_tokens": false})
	err := s.do(ctx, call{route: "/tokenize", post: true, body: body, lookup: true, read: func(reply []byte) *Error {
		if err := into(&result)(reply); err != nil {
			return err
		}
		// llama.cpp has a route of this name that reads another field, and so finds no text.
		if len(result.Tokens) == 0 && text != "" {
			return &Error{Kind: fault.Fatal, cause: "the reply has no tokens", wrapped: ErrNoRoute}
		}
		return nil
	}})
	return result.Tokens, err
}

// The results of [Server.LogprobMode].
const (
	RawLogprobs       = "raw"       // of the model, whatever the sampling settings
	ProcessedLogprobs = "processed" // of the distribution that was sampled from
	UnknownLogprobs   = "unknown"
)

const (
	coldProbe, warmProbe = 0.125, 2.0
	probeAlternatives    = 5
)

// LogprobMode finds out whether the server's logprobs reflect the temperature,
// from two concurrent calls for one token after prompt. Both are checked like
// any reply of Complete. A server that returns logits is a Fatal error.
func (s *Server) LogprobMode(ctx context.Context, model string, prompt []int32) (string, error) {
	cold, warm, err := s.probe(ctx, model, prompt, probeAlternatives, 0)
	if err != nil && !fault.IsIsolated(err) {
		return "", err
	}
	if n := min(len(cold.top), len(warm.top), probeAlternatives); err == nil && n > 1 {
		// A temperature divides the distance between two tokens' logprobs, however
		// peaked the distribution is and whichever token was drawn.
		coldGap, warmGap := cold.top[0]-cold.top[n-1], warm.top[0]-warm.top[n-1]
		switch ratio := coldGap / warmGap; {
		case warmGap < 1e-5:
		case ratio > 0.5 && ratio < 2:
			return RawLogprobs, nil
		case ratio > warmProbe/coldProbe/4:
			return ProcessedLogprobs, nil
		}
		return UnknownLogprobs, nil
	}

	// The server shows no alternatives. With a top_k of 1 the cold call draws
	// the likeliest token, whose processed logprob is exactly 0.
	if cold, warm, err = s.probe(ctx, model, prompt, 0, 1); err != nil {
		return "", err
	}
	switch {
	case cold.id == warm.id && math.Abs(cold.logprob-warm.logprob) > 0.01-warm.logprob/2:
		return ProcessedLogprobs, nil
	case cold.logprob < 0:
		return RawLogprobs, nil
	case cold.id != warm.id && warm.logprob > -12: // too likely beside a token that is certain
		return ProcessedLogprobs, nil
	}
	return UnknownLogprobs, nil
}

// A draw is one sampled token, and the logprobs of the likeliest, descending.
type draw struct {
	id      int32
	logprob float64
	top     []float64
}

func (s *Server) probe(ctx context.Context, model string, prompt []int32, alternatives, coldTopK int) (cold, warm draw, err error) {
	// A salt of its own keeps a probe out of the cache of any version of the weights.
	r := Request{Model: model, PromptIDs: prompt, Seed: 1, CacheSalt: "probe-" + rand.Text()}
	group, ctx := errgroup.WithContext(ctx)
	start := func(d *draw, r Request, sampling trainer_bridge.Sampling) {
		r.Sampling = sampling
		group.Go(func() error { return s.complete(ctx, &r, alternatives, d.read) })
	}
	start(&cold, r, trainer_bridge.Sampling{MaxTokens: 1, Temperature: coldProbe, TopK: coldTopK})
	start(&warm, r, trainer_bridge.Sampling{MaxTokens: 1, Temperature: warmProbe})
	err = group.Wait()
	return cold, warm, err
}

func (d *draw) read(c *completion, reply []byte) *Error {
	*d = draw{id: c.ids[0], logprob: float64(c.logprobs[0])}
	var full struct {
		Choices []struct {
			Logprobs struct {
				Top []map[string]float64 `json:"top_logprobs"`
			} `json:"logprobs"`
		} `json:"choices"`
	}
	_ = json.Unmarshal(reply, &full) // alternatives in another shape count as none
	if len(full.Choices) != 1 || len(full.Choices[0].Logprobs.Top) != 1 {
		return nil
	}
	d.top = slices.Sorted(maps.Values(full.Choices[0].Logprobs.Top[0]))
	slices.Reverse(d.top)
	total := 0.0
	for _, p := range d.top {
		total += math.Exp(p)
	}
	// Logits may all be negative. But probabilities sum to 1 at most, and the
	// largest is at least one over the size of any vocabulary.
	if total > 1.05 || len(d.top) > 1 && d.top[0] < -15 {
		return logitsError()
	}
	return nil
}

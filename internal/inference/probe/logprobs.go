package probe

import (
	"context"
	"crypto/rand"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
)

// The results of [LogprobMode].
const (
	RawLogprobs       = "raw"       // of the model, whatever the sampling settings
	ProcessedLogprobs = "processed" // of the distribution that was sampled from
	UnknownLogprobs   = "unknown"
)

const (
	coldTemperature, warmTemperature = 0.125, 2.0
	alternatives                     = 5
)

// LogprobMode finds out whether the server's logprobs reflect the temperature,
// from two concurrent calls for one token after prompt. A server that returns
// logits is a Fatal error.
func LogprobMode(ctx context.Context, s *llm.Server, model string, prompt []int32) (string, error) {
	r := llm.Request{Model: model, PromptIDs: prompt, Seed: 1, Alternatives: alternatives}
	cold, warm, err := drawColdAndWarm(ctx, s, r, 0)
	if err != nil && !fault.IsIsolated(err) {
		return "", err
	}
	if n := min(len(cold.top), len(warm.top), alternatives); err == nil && n > 1 {
		// A temperature divides the distance between two tokens' logprobs, however
		// peaked the distribution is and whichever token was drawn.
		coldGap, warmGap := cold.top[0]-cold.top[n-1], warm.top[0]-warm.top[n-1]
		ratio := coldGap / warmGap
		switch {
		case warmGap < 1e-5:
		case ratio > 0.5 && ratio < 2:
			return RawLogprobs, nil
		case ratio > warmTemperature/coldTemperature/4:
			return ProcessedLogprobs, nil
		}
		return UnknownLogprobs, nil
	}

	// The server shows no alternatives. With a top_k of 1 the cold call draws
	// the likeliest token, whose processed logprob is exactly 0.
	r.Alternatives = 0
	cold, warm, err = drawColdAndWarm(ctx, s, r, 1)
	switch {
	case err != nil:
		return "", err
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

func drawColdAndWarm(ctx context.Context, s *llm.Server, r llm.Request, coldTopK int) (cold, warm draw, err error) {
	r.CacheSalt = ownSalt()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return cold.sample(ctx, s, r, trainer_bridge.Sampling{MaxTokens: 1, Temperature: coldTemperature, TopK: coldTopK})
	})
	group.Go(func() error {
		return warm.sample(ctx, s, r, trainer_bridge.Sampling{MaxTokens: 1, Temperature: warmTemperature})
	})
	err = group.Wait()
	return cold, warm, err
}

// ownSalt keeps a probe out of the cache of any version of the weights.
func ownSalt() string { return "probe-" + rand.Text() }

func (d *draw) sample(ctx context.Context, s *llm.Server, r llm.Request, sampling trainer_bridge.Sampling) error {
	r.Sampling = sampling
	reply, err := s.Sample(ctx, r)
	if err != nil {
		return err
	}
	*d = draw{id: reply.IDs[0], logprob: float64(reply.Logprobs[0]), top: reply.Alternatives}
	slices.Sort(d.top)
	slices.Reverse(d.top)
	total := 0.0
	for _, p := range d.top {
		total += math.Exp(p)
	}
	// Logits may all be negative. But probabilities sum to 1 at most, and the
	// largest is at least one over the size of any vocabulary.
	if total > 1.05 || len(d.top) > 1 && d.top[0] < -15 {
		return s.At("", llm.ErrLogits)
	}
	return nil
}

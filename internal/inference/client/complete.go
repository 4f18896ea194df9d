package client

import (
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
)

const (
	completionsRoute = "/v1/completions"

	// vLLM writes this for a token that had no chance.
	logprobFloor = -9999
)

// Complete samples a continuation of r.PromptIDs. The ids and logprobs of the
// reply are the server's own, and the prompt that it read is the one sent.
func (s *Server) Complete(ctx context.Context, r Request) (Reply, error) {
	if len(r.Schema) > 0 {
		return s.constrained(ctx, r, s.completeAsIs)
	}
	return s.completeAsIs(ctx, r)
}

func (s *Server) completeAsIs(ctx context.Context, r Request) (Reply, error) {
	var reply Reply
	err := s.complete(ctx, &r, 0, func(c *completion, _ []byte) *Error {
		reply = Reply{Text: c.text, FinishReason: c.finishReason, IDs: c.ids, Logprobs: c.logprobs, CachedTokens: c.cachedTokens, Labels: c.labels}
		return nil
	})
	return reply, err
}

// complete calls use with a reply that has passed every check, and its bytes.
func (s *Server) complete(ctx context.Context, r *Request, alternatives int, use func(*completion, []byte) *Error) error {
	if err := r.check(); err != nil {
		return s.at(completionsRoute, err)
	}
	if len(r.PromptIDs) == 0 || slices.Min(r.PromptIDs) < 0 {
		return s.at(completionsRoute, failure(fault.Isolated, "the prompt is empty or holds a negative token id"))
	}
	// All else is what makes a sample fit to train on.
	return s.negotiate(ctx, offer{form: form{route: completionsRoute}, optional: labelsField, send: func(without []string, probe bool) error {
		if !probe {
			return s.sendCompletion(ctx, r, alternatives, len(without) == 0, use)
		}
		tiny := *r
		tiny.PromptIDs, tiny.Schema, tiny.Sampling.MaxTokens = r.PromptIDs[:1], nil, 1
		return s.sendCompletion(ctx, &tiny, alternatives, len(without) == 0, func(*completion, []byte) *Error { return nil })
	}})
}

var labelsField = []string{"return_weight_versions"}

func (s *Server) sendCompletion(ctx context.Context, r *Request, alternatives int, labels bool, use func(*completion, []byte) *Error) error {
	buffer := requestBuffers.get()
	buffer.Grow(7*len(r.PromptIDs) + 1024)
	body, prompt := encodeCompletion(buffer.AvailableBuffer(), r, alternatives, labels, s.family.Load() == familyVLLM)

	c := call{route: completionsRoute, post: true, body: body, hint: "check the URL, or use --api chat"}
	c.read = func(reply []byte) *Error {
		decoded, err := decodeCompletion(reply, r.PromptIDs, prompt)
		if err != nil {
			return unreadable(err)
		}
		if err := decoded.check(r); err != nil {
			return err
		}
		return use(&decoded, reply)
	}
	attempts := 0
	err := s.retry(ctx, c.route, func() *Error {
		return s.authorized(func(authorization string) *Error { attempts++; return s.exchange(ctx, c, authorization) })
	})
	// net/http may still be reading the body of a failed attempt. An echoed
	// prompt proves that it has finished with this one.
	if err == nil && attempts == 1 {
		requestBuffers.put(buffer)
	}
	return err
}

// encodeCompletion appends the request to b. prompt is the part of body that
// holds the array of ids.
func encodeCompletion(b []byte, r *Request, alternatives int, labels, vllm bool) (body, prompt []byte) {
	b = appendString(append(b, `{"model":`...), r.Model)
	b = strconv.AppendInt(append(b, `,"max_tokens":`...), int64(r.Sampling.MaxTokens), 10)
	for _, s := range r.settings() {
		b = append(append(append(b, `,"`...), s.name...), `":`...)
		b = strconv.AppendFloat(b, s.value, 'f', -1, 64)
	}
	b = strconv.AppendInt(append(b, `,"seed":`...), r.seed(), 10)
	b = strconv.AppendInt(append(b, `,"logprobs":`...), int64(alternatives), 10)
	b = append(b, `,"return_token_ids":true,"skip_special_tokens":false`...)
	if labels {
		b = append(b, `,"return_weight_versions":true`...)
	}
	if vllm {
		// A watermark would bias the sample away from the logprobs reported.
		b = append(b, `,"watermarking":false`...)
	}
	if r.CacheSalt != "" {
		b = appendString(append(b, `,"cache_salt":`...), r.salt())
	}
	if len(r.StopTokenIDs) > 0 {
		b = appendIDs(append(b, `,"stop_token_ids":`...), r.StopTokenIDs)
	}
	if len(r.Schema) > 0 {
		b = append(append(b, `,"response_format":`...), responseFormat(r.Schema)...)
	}
	b = append(b, `,"prompt":`...)
	start := len(b)
	b = append(appendIDs(b, r.PromptIDs), '}')
	return b, b[start : len(b)-1]
}

func appendString(b []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return append(b, quoted...)
}

// A completion is what matters in a reply of /v1/completions. The fields of a
// choice are the last one's.
type completion struct {
	choices int
	choice
	cachedTokens int
}

type choice struct {
	text, finishReason string
	hasText            bool
	ids                []int32   // nil if absent
	logprobs           []float32 // nil if absent; NaN stands for null
	labels             []string
	hasEcho, echoEqual bool
}

// decodeCompletion reads a reply. sent and sentJSON are the request's prompt.
func decodeCompletion(reply []byte, sent []int32, sentJSON []byte) (completion, error) {
	var c completion
	s := &scanner{data: reply}
	s.object(func(key []byte) {
		switch string(key) {
		case "choices":
			c.choices, c.choice = 0, choice{}
			s.array(func() {
				c.choices++
				c.choice = decodeChoice(s, sent, sentJSON)
			})
		case "usage":
			c.cachedTokens = 0
			s.field("prompt_tokens_details", func() {
				c.cachedTokens = 0
				s.field("cached_tokens", func() {
					if c.cachedTokens = 0; !s.null() {
						c.cachedTokens = int(s.int32())
					}
				})
			})
		default:
			s.skip()
		}
	})
	return c, s.end()
}

func decodeChoice(s *scanner, sent []int32, sentJSON []byte) choice {
	var c choice
	s.object(func(key []byte) {
		switch string(key) {
		case "text":
			c.hasText = s.peek() == '"'
			c.text = s.text()
		case "finish_reason":
			c.finishReason = s.text()
		case "token_ids":
			c.ids = s.int32s()
		case "prompt_token_ids":
			// vLLM writes the array as we do, so comparing bytes nearly always settles it.
			if c.hasEcho, c.echoEqual = true, s.literal(sentJSON); !c.echoEqual {
				echo := s.int32s()
				c.hasEcho, c.echoEqual = echo != nil, slices.Equal(echo, sent)
			}
		case "weight_versions":
			c.labels = nil
			s.array(func() { s.field("version", func() { c.labels = append(c.labels, s.text()) }) })
		case "logprobs":
			c.logprobs = nil
			s.field("token_logprobs", func() { c.logprobs = s.float32s() })
		default:
			s.skip()
		}
	})
	return c
}

func (c *completion) check(r *Request) *Error {
	const instead = "training needs vLLM or `memroll-trainer serve`; for evaluation, use --api chat"
	switch {
	case c.choices != 1:
		return failure(fault.Transient, "the reply has %d choices, not 1", c.choices)
	case c.finishReason != "stop" && c.finishReason != "length":
		return unfinished(c.finishReason)
	case c.ids == nil || !c.hasEcho:
		return failure(fault.Fatal, "the reply has no token ids, so the server ignores return_token_ids; %s", instead)
	case c.logprobs == nil:
		return failure(fault.Fatal, "the reply has no logprobs; %s", instead)
	case !c.hasText:
		return failure(fault.Transient, "the reply has no text")
	case !c.echoEqual:
		return failure(fault.Transient, "the prompt ids in the reply are not the %d that were sent", len(r.PromptIDs))
	case len(c.ids) != len(c.logprobs):
		return failure(fault.Transient, "the reply has %d token ids but %d logprobs", len(c.ids), len(c.logprobs))
	case len(c.ids) == 0:
		return failure(fault.Transient, "the reply has no tokens, not even the one that ended it")
	case len(c.ids) > r.Sampling.MaxTokens:
		return failure(fault.Transient, "the reply has %d tokens, and at most %d were asked for", len(c.ids), r.Sampling.MaxTokens)
	case c.finishReason == "length" && len(c.ids) < r.Sampling.MaxTokens:
		return cappedReply(len(c.ids), r.Sampling.MaxTokens)
	}
	for i, p := range c.logprobs {
		switch {
		case c.ids[i] < 0:
			return failure(fault.Transient, "token %d of the reply has the negative id %d", i, c.ids[i])
		case math.IsNaN(float64(p)):
			return failure(fault.Transient, "token %d of the reply has a null logprob", i)
		case p <= logprobFloor:
			return failure(fault.Transient, "token %d of the reply has the logprob %v, so it could not have been sampled", i, p)
		case p > trainer_bridge.MaxLogprob:
			return logitsError()
		}
	}
	return nil
}

func unfinished(reason string) *Error {
	return failure(fault.Transient, "the server did not finish the completion (finish_reason %q)", reason)
}

func logitsError() *Error {
	return failure(fault.Fatal, "the server returns logits in place of logprobs; start it with --logprobs-mode processed_logprobs")
}

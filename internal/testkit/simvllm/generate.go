package simvllm

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// sampling holds the fields that completions and chats share.
type sampling struct {
	Model             string   `json:"model"`
	MaxTokens         *int     `json:"max_tokens"`
	Temperature       *float64 `json:"temperature"`
	TopP              *float64 `json:"top_p"`
	TopK              int      `json:"top_k"`
	RepetitionPenalty *float64 `json:"repetition_penalty"`
	Seed              int64    `json:"seed"`
	CacheSalt         *string  `json:"cache_salt"`
	StopTokenIDs      []int32  `json:"stop_token_ids"`
	WeightVersions    bool     `json:"return_weight_versions"`
	ResponseFormat    struct {
		JSONSchema struct{ Schema json.RawMessage } `json:"json_schema"`
	} `json:"response_format"`
}

func or[T any](p *T, otherwise T) T {
	if p == nil {
		return otherwise
	}
	return *p
}

// invalid names the first field that vLLM would refuse, or is "".
func (r *sampling) invalid(c Call, maxLen int) string {
	switch salt := or(r.CacheSalt, "none"); {
	case len(c.PromptIDs) == 0 || slices.Min(c.PromptIDs) < 0:
		return "prompt"
	case len(c.PromptIDs) >= maxLen:
		return "input_tokens"
	case c.MaxTokens < 1 || c.MaxTokens > maxLen:
		return "max_tokens"
	case c.Temperature < 0 || c.Temperature > 2:
		return "temperature"
	case or(r.TopP, 1) <= 0 || or(r.TopP, 1) > 1:
		return "top_p"
	case or(r.RepetitionPenalty, 1) <= 0:
		return "repetition_penalty"
	case salt == "" || len(salt) > 128 || strings.ContainsAny(salt, "@/\\\x00"):
		return "cache_salt"
	}
	return ""
}

// An output is a finished generation.
type output struct {
	Call
	ids          []int32
	text         string
	finishReason string
	stopReason   any
	// weightVersions is nil unless the request asks for it.
	weightVersions []span
}

type usage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func (o *output) usage() usage {
	u := usage{Prompt: len(o.PromptIDs), Completion: len(o.ids), Total: len(o.PromptIDs) + len(o.ids)}
	u.Details.Cached = o.CachedTokens
	return u
}

// A span is the tokens that one label's weights wrote.
type span struct {
	Version string `json:"version"`
	Start   int    `json:"start"`
	End     int    `json:"end"`
}

// generate takes c, which has its prompt and MaxTokens, from admission to the
// reply that render writes. The generation ends before that reply is sent, so a
// client that has all its replies has nothing in flight.
func (s *Server) generate(x *exchange, r *sampling, c Call, render func(*output) reply) reply {
	c.Path, c.Model, c.Seed = x.URL.Path, cmp.Or(r.Model, s.o.Model), r.Seed
	c.Temperature, c.CacheSalt = or(r.Temperature, 1), or(r.CacheSalt, "")
	if field := r.invalid(c, s.o.MaxLen); field != "" {
		return refuse(http.StatusBadRequest, field, "%s is out of range: the prompt has %d tokens and the context %d", field, len(c.PromptIDs), s.o.MaxLen)
	}
	c.Schema = string(r.ResponseFormat.JSONSchema.Schema)
	if c.Schema != "" && s.o.RefusesSchema != nil && s.o.RefusesSchema(c.Schema) {
		return refuse(http.StatusBadRequest, nil, "this schema is not supported")
	}
	g, refusal := s.admit(&c)
	if g == nil {
		return refusal
	}
	defer func() { s.release(g, x.Context().Err() != nil) }()
	if answer, ended := s.inject(x, c); ended {
		return answer
	}

	if s.slots != nil {
		select {
		case s.slots <- struct{}{}:
			defer func() { <-s.slots }()
		case <-x.Context().Done():
			return reply{}
		}
	}
	first, refusal := s.proceed(x, g, c.CacheSalt)
	if first == nil {
		return refusal
	}
	c.Weights, c.CachedTokens = first.weights, s.cache.prefill(c)
	busy, refusal, finished := s.work(x, g, c, first)
	if !finished {
		return refusal
	}
	o := s.sample(c, r.StopTokenIDs, x.fault)
	// The policy can take time too, in which the server may have been paused or labelled.
	if last, refusal := s.proceed(x, g, c.CacheSalt); last == nil {
		return refusal
	}

	s.mu.Lock()
	if r.WeightVersions && !s.o.UnlabelledReplies {
		o.weightVersions = spans(g.labels, len(o.ids))
	}
	s.stats.PromptTokens += len(c.PromptIDs)
	s.stats.CachedTokens += c.CachedTokens
	s.stats.CompletionTokens += len(o.ids)
	s.stats.Busy += busy
	s.mu.Unlock()
	return render(o)
}

// spans gives one of a reply's last tokens to each label after the first.
func spans(labels []string, tokens int) (all []span) {
	labels = labels[:min(len(labels), max(tokens, 1))]
	start := 0
	for i, label := range labels {
		end := tokens - (len(labels) - 1 - i)
		all, start = append(all, span{label, start, end}), end
	}
	return all
}

// sample ends the policy's text as vLLM would: the token that stops it is in
// the ids and not in the text, and a budget that does not fit shrinks silently.
func (s *Server) sample(c Call, stops []int32, fault Fault) *output {
	o := &output{Call: c, finishReason: "stop"}
	o.ids = s.o.Tokenizer.Encode(nil, s.o.Policy(c), nil)
	if i := slices.IndexFunc(o.ids, func(id int32) bool { return slices.Contains(stops, id) }); i >= 0 {
		o.ids, o.stopReason = o.ids[:i+1], o.ids[i]
	} else if len(stops) > 0 {
		o.ids = append(o.ids, stops[0])
	} else {
		o.ids = append(o.ids, s.o.EOS)
	}
	shown := len(o.ids) - 1

	budget := min(c.MaxTokens, s.o.MaxLen-len(c.PromptIDs), cmp.Or(s.o.OutputCeiling, c.MaxTokens))
	if len(o.ids) > budget {
		o.ids, shown, o.finishReason, o.stopReason = o.ids[:budget], budget, "length", nil
	}
	if fault == Abort {
		shown = len(o.ids) / 2
		o.ids, o.finishReason, o.stopReason = o.ids[:shown], "abort", nil
	}
	o.text = s.o.Tokenizer.Decode(o.ids[:shown])
	return o
}

type chatRequest struct {
	sampling
	MaxCompletionTokens *int `json:"max_completion_tokens"`
	Messages            []struct{ Content string }
}

func (s *Server) chat(x *exchange, r chatRequest) reply {
	var contents []string
	for _, m := range r.Messages {
		contents = append(contents, m.Content)
	}
	c := Call{Prompt: strings.Join(contents, "\n\n"), MaxTokens: or(r.MaxCompletionTokens, or(r.MaxTokens, s.o.MaxLen))}
	c.PromptIDs = s.o.Tokenizer.Encode(nil, c.Prompt, nil)
	return s.generate(x, &r.sampling, c, func(o *output) reply {
		message := fields{"role": "assistant", "content": o.text, "refusal": nil, "reasoning": nil}
		if thinking, found := strings.CutPrefix(o.text, "<think>"); found && s.o.Reasoning {
			reasoning, content, _ := strings.Cut(thinking, "</think>")
			message["reasoning"], message["content"] = reasoning, content
			if content == "" {
				message["content"] = nil
			}
		}
		return ok(fields{
			"id": "chatcmpl-sim", "object": "chat.completion", "created": time.Now().Unix(), "model": o.Model, "usage": o.usage(),
			"choices": []fields{{
				"index": 0, "message": message, "logprobs": nil, "finish_reason": o.finishReason, "stop_reason": o.stopReason,
				"weight_versions": o.weightVersions,
			}},
		})
	})
}

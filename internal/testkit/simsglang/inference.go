package simsglang

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A choice has SGLang's order of fields, for a completion and for a chat.
type choice struct {
	Index    int     `json:"index"`
	Text     *string `json:"text,omitempty"`
	Message  fields  `json:"message,omitempty"`
	Logprobs *struct {
		Offsets []int             `json:"text_offset"`
		Sampled json.RawMessage   `json:"token_logprobs"`
		Tokens  json.RawMessage   `json:"tokens"`
		Top     []json.RawMessage `json:"top_logprobs"`
	} `json:"logprobs"`
	FinishReason string  `json:"finish_reason"`
	MatchedStop  any     `json:"matched_stop"`
	IDs          []int32 `json:"token_ids,omitempty"`
	Echo         []int32 `json:"prompt_token_ids,omitempty"`
}

func (s *Server) completions(r *request) reply {
	prompt := field(r, "prompt", []int32{})
	if total := len(prompt) + field(r, "max_tokens", 16); total > s.start.MaxLen {
		return refuse(http.StatusBadRequest, "prompt and completion have %d tokens, and the context %d", total, s.start.MaxLen)
	}
	return s.generate(r, "text_completion", func(c *choice) {
		if c.Logprobs == nil {
			return
		}
		c.Logprobs.Offsets = slices.Repeat([]int{-1}, len(c.Logprobs.Offsets))
		if field(r, "logprobs", 0) == 0 {
			c.Logprobs.Top = []json.RawMessage{}
		}
		if c.FinishReason == "stop" && len(c.IDs) > 0 {
			c.MatchedStop = c.IDs[len(c.IDs)-1]
		}
	})
}

func (s *Server) chat(r *request) reply {
	return s.generate(r, "chat.completion", func(c *choice) {
		c.Message = fields{"role": "assistant", "content": c.Message["content"], "reasoning_content": c.Message["reasoning"]}
	})
}

// generate answers from the base weights, whatever the model's name, unless
// that names an adapter after a colon.
func (s *Server) generate(r *request, object string, reshape func(*choice)) reply {
	if k := field(r, "top_k", -1); k < 1 && k != -1 {
		return refuse(http.StatusBadRequest, "top_k must be -1 or at least 1")
	}
	model := field(r, "model", "default")
	_, adapter, _ := strings.Cut(model, ":")
	if name, _ := s.present(); model == name {
		adapter = ""
	}
	r.body["model"], _ = json.Marshal(adapter)
	r.body["return_weight_versions"] = []byte("true")
	delete(r.body, "top_k") // which SGLang's logprobs do not reflect
	s.admit(r)
	defer s.leave()

	var result struct {
		Choices [1]struct {
			choice
			Spans []fields `json:"weight_versions"`
		}
		Usage json.RawMessage
	}
	if failure := s.ask(r.Context(), r.URL.Path, r.body, &result); failure != nil {
		return *failure
	}
	c, spans := result.Choices[0].choice, result.Choices[0].Spans
	reshape(&c)
	metadata := fields{}
	if len(spans) > 0 {
		metadata = fields{"weight_version": spans[len(spans)-1]["version"], "weight_versions": spans}
	}
	return ok(fields{
		"id": "sim", "object": object, "created": time.Now().Unix(), "model": model,
		"choices": []choice{c}, "usage": result.Usage, "metadata": metadata,
	})
}

// admit waits for the end of any pause.
func (s *Server) admit(r *request) {
	for resumed := s.paused(); resumed != nil; resumed = s.paused() {
		select {
		case <-resumed:
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open++
}

func (s *Server) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
}

func (s *Server) embeddings(r *request) reply {
	texts := field(r, "input", []string{})
	switch {
	case slices.ContainsFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "" }):
		return refuse(http.StatusBadRequest, "an input is only white space")
	case !s.o.Embedding:
		return refuse(http.StatusBadRequest, "this is no embedding model; add --is-embedding")
	}
	body := fields{"input": texts, "encoding_format": field(r, "encoding_format", "float")}
	if s.o.AutoTruncate {
		body["truncate_prompt_tokens"] = -1
	}
	var result struct{ Data json.RawMessage }
	failure := s.ask(r.Context(), r.URL.Path, body, &result)
	_, path := s.present()
	return either(failure, fields{"object": "list", "model": path, "data": result.Data})
}

func (s *Server) tokenize(r *request) reply {
	var result struct{ Tokens []int32 }
	failure := s.ask(r.Context(), "/tokenize", fields{"prompt": field(r, "prompt", "")}, &result)
	return either(failure, fields{"tokens": result.Tokens, "count": len(result.Tokens)})
}

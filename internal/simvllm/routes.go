package simvllm

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

func (s *Server) chat(x *exchange) reply {
	var r struct {
		sampling
		MaxCompletionTokens *int `json:"max_completion_tokens"`
		Messages            []struct{ Content string }
	}
	if err := json.Unmarshal(x.body, &r); err != nil {
		return badBody(err)
	}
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
			if message["reasoning"], message["content"] = reasoning, content; content == "" {
				message["content"] = nil
			}
		}
		return ok(fields{
			"id": "chatcmpl-sim", "object": "chat.completion", "created": time.Now().Unix(), "model": o.Model, "usage": o.usage(),
			"choices": []fields{{"index": 0, "message": message, "logprobs": nil, "finish_reason": o.finishReason, "stop_reason": o.stopReason}},
		})
	})
}

// texts is one string, or an array of them.
type texts []string

func (t *texts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(t))
}

func (s *Server) embeddings(x *exchange) reply {
	var r struct {
		Model    string
		Input    texts
		Format   string `json:"encoding_format"`
		Truncate *int   `json:"truncate_prompt_tokens"`
	}
	if err := json.Unmarshal(x.body, &r); err != nil {
		return badBody(err)
	}
	served := cmp.Or(s.o.EmbedModel, s.o.Model)
	c := Call{Path: x.URL.Path, Model: cmp.Or(r.Model, served), Prompt: strings.Join(r.Input, "\n")}
	switch {
	case c.Model != served && c.Model == s.o.Model:
		return refuse(http.StatusNotImplemented, nil, "this model gives no embeddings")
	case c.Model != served:
		return unknownModel(c.Model)
	case len(r.Input) == 0 || slices.Contains(r.Input, ""):
		return refuse(http.StatusBadRequest, "input", "an input is empty")
	}
	tokens := 0
	for i, text := range r.Input {
		if len(text) <= s.o.MaxLen { // cannot be too long, and an estimate will do for usage
			tokens += len(text)/4 + 1
			continue
		}
		ids := s.o.Tokenizer.Encode(nil, text, nil)
		if len(ids) > s.o.MaxLen && r.Truncate == nil {
			return refuse(http.StatusBadRequest, "input_tokens", "an input has %d tokens, and the context %d", len(ids), s.o.MaxLen)
		}
		ids = ids[:min(len(ids), s.o.MaxLen)]
		r.Input[i], tokens = s.o.Tokenizer.Decode(ids), tokens+len(ids)
	}
	if answer, settled := s.inject(x, c); settled || !s.delay(x, c) {
		return answer
	}
	s.mu.Lock()
	s.stats.EmbeddedTexts += len(r.Input)
	s.mu.Unlock()

	b := fmt.Appendf(room(len(r.Input)*6*1024), `{"id":"embd-sim","object":"list","created":%d,"model":`, time.Now().Unix())
	b = appendArray(append(appendJSON(b, c.Model), `,"data":`...), len(r.Input), func(b []byte, i int) []byte {
		b = fmt.Appendf(b, `{"index":%d,"object":"embedding","embedding":`, i)
		vector := s.o.Embed(r.Input[i])
		if r.Format != "base64" {
			return append(appendJSON(b, vector), '}')
		}
		raw, _ := binary.Append(room(4*len(vector)), binary.LittleEndian, vector) // cannot fail for floats
		defer reuse(raw)
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), raw), `"}`...)
	})
	b = fmt.Appendf(b, `,"usage":{"prompt_tokens":%d,"total_tokens":%[1]d,"completion_tokens":0}}`, tokens)
	return reply{status: http.StatusOK, body: b}
}

func (s *Server) models(*exchange) reply {
	var cards []fields
	add := func(id, root string, parent, maxLen any) {
		cards = append(cards, fields{
			"id": id, "object": "model", "created": time.Now().Unix(), "owned_by": "vllm",
			"root": root, "parent": parent, "max_model_len": maxLen, "permission": []any{},
		})
	}
	add(s.o.Model, s.o.Weights, nil, s.o.MaxLen) // a reload does not change root
	if s.o.EmbedModel != "" {
		add(s.o.EmbedModel, s.o.EmbedModel, nil, s.o.MaxLen)
	}
	adapters := s.Adapters()
	for _, name := range slices.Sorted(maps.Keys(adapters)) {
		add(name, adapters[name], s.o.Model, nil)
	}
	return ok(fields{"object": "list", "data": cards})
}

func (s *Server) tokenize(x *exchange) reply {
	var r struct{ Model, Prompt string }
	if err := json.Unmarshal(x.body, &r); err != nil {
		return badBody(err)
	}
	if r.Model != "" && r.Model != s.o.Model && s.Adapters()[r.Model] == "" {
		return unknownModel(r.Model)
	}
	ids := s.o.Tokenizer.Encode([]int32{}, r.Prompt, nil)
	return ok(fields{"count": len(ids), "max_model_len": s.o.MaxLen, "tokens": ids, "token_strs": nil})
}

// serverInfo has only the part of vLLM's configuration that a client reads.
func (s *Server) serverInfo(*exchange) reply {
	override := fields{}
	if s.o.OutputCeiling > 0 {
		override["max_new_tokens"] = s.o.OutputCeiling
	}
	return ok(fields{"vllm_config": fields{"model_config": fields{"override_generation_config": override}}, "vllm_env": fields{}, "system_env": fields{}})
}

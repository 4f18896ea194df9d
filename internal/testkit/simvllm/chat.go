package simvllm

import (
	"strings"
	"time"
)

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

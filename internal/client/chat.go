package client

import (
	"bytes"
	"cmp"
	"context"
	"regexp"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

const chatRoute = "/v1/chat/completions"

// Chat samples a reply to r.System and r.User on any OpenAI-compatible server.
// Reasoning that the server returns apart comes first in Text, as a closed
// <think> block.
func (s *Server) Chat(ctx context.Context, r Request) (Reply, error) {
	return s.constrained(ctx, r, func(ctx context.Context, r Request) (Reply, error) {
		return s.chat(ctx, r, []string{"max_tokens", "seed", "chat_template_kwargs"})
	})
}

func (s *Server) chat(ctx context.Context, r Request, optional []string) (Reply, error) {
	if err := r.check(); err != nil {
		return Reply{}, s.at(chatRoute, err)
	}
	vllm, err := s.likeVLLM(ctx)
	if err != nil {
		return Reply{}, err
	}
	request := openai.ChatCompletionRequest{Model: r.Model}
	if r.System != "" {
		request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleSystem, Content: r.System})
	}
	request.Messages = append(request.Messages, openai.ChatCompletionMessage{Role: openai.ChatMessageRoleUser, Content: r.User})

	// go-openai knows reasoning only by its older name.
	var newer struct {
		Choices []struct {
			Message struct {
				Reasoning any `json:"reasoning"`
			} `json:"message"`
			Weights []struct {
				Version string `json:"version"`
			} `json:"weight_versions"`
		} `json:"choices"`
	}
	via := &relay{server: s, call: call{route: chatRoute}, extra: chatFields(&r, vllm)}
	via.read = func(reply []byte) ([]byte, *Error) { return bytes.Clone(reply), into(&newer)(reply) }

	var reply Reply
	err = via.send(ctx, r.Model, optional, func(library *openai.Client) error {
		response, err := library.CreateChatCompletion(ctx, request)
		if err != nil {
			return err
		}
		if len(response.Choices) != 1 {
			return failure(Transient, "the reply has %d choices, not 1", len(response.Choices))
		}
		choice := response.Choices[0]
		switch choice.FinishReason {
		case "length":
			reply.FinishReason = trajectory.FinishLength
		case "stop", "eos", "eos_token", "end_turn", "stop_sequence":
			reply.FinishReason = trajectory.FinishStop
		case "content_filter":
			return failure(Rejected, "the server's content filter withheld the completion")
		default:
			return unfinished(string(choice.FinishReason))
		}
		reasoning, _ := newer.Choices[0].Message.Reasoning.(string)
		reply.Text = thinkBlock(cmp.Or(reasoning, choice.Message.ReasoningContent)) + content(choice.Message)
		reply.Labels = nil
		for _, w := range newer.Choices[0].Weights {
			reply.Labels = append(reply.Labels, w.Version)
		}
		if details := response.Usage.PromptTokensDetails; details != nil {
			reply.CachedTokens = details.CachedTokens
		}
		return nil
	})
	return reply, err
}

// chatFields leaves neutral values out unless the server is like vLLM: other
// servers refuse fields that they do not know.
func chatFields(r *Request, vllm bool) map[string]any {
	fields := map[string]any{"max_tokens": r.Sampling.MaxTokens, "seed": r.seed()}
	for _, s := range r.settings() {
		if vllm || s.value != s.neutral || s.name == "temperature" {
			fields[s.name] = s.value
		}
	}
	if len(r.TemplateArgs) > 0 {
		fields["chat_template_kwargs"] = r.TemplateArgs
	}
	if len(r.Schema) > 0 {
		fields["response_format"] = responseFormat(r.Schema)
	}
	if vllm {
		fields["skip_special_tokens"] = false // action and think tags may be special tokens
		fields["return_weight_versions"] = true
		if r.CacheSalt != "" {
			fields["cache_salt"] = r.salt()
		}
	}
	return fields
}

func content(m openai.ChatCompletionMessage) string {
	parts := []string{m.Content}
	for _, part := range m.MultiContent {
		if part.Type == openai.ChatMessagePartTypeText {
			parts = append(parts, part.Text)
		}
	}
	return cmp.Or(strings.Join(parts, ""), m.Refusal)
}

var thinkTag = regexp.MustCompile(`(?i)<(\s*/?\s*think)`)

// thinkBlock wraps reasoning so that nothing in it can end the block early and
// have the rest executed.
func thinkBlock(reasoning string) string {
	if reasoning == "" {
		return ""
	}
	return "<think>" + thinkTag.ReplaceAllString(reasoning, "&lt;$1") + "</think>"
}

// judgeTokens leaves room for a model that cannot be told not to think.
const judgeTokens = 4096

// Asker returns a function that puts one question to a chat model, greedily,
// and returns its answer without any thinking. Model "" is the one served.
func (s *Server) Asker(ctx context.Context, model string) (func(ctx context.Context, prompt string) (string, error), error) {
	m, err := s.Model(ctx, model)
	if err != nil {
		return nil, err
	}
	request := Request{Model: m.ID, Sampling: trainer_bridge.Sampling{MaxTokens: judgeTokens}}
	if m.MaxLen > 0 {
		request.Sampling.MaxTokens = min(judgeTokens, max(m.MaxLen/4, 1))
	}
	if s.family.Load() >= familyLikeVLLM {
		request.TemplateArgs = map[string]any{"enable_thinking": false}
	}
	return func(ctx context.Context, prompt string) (string, error) {
		r := request
		r.User = prompt
		// Hosted reasoning models take no temperature, and can judge all the same.
		reply, err := s.chat(ctx, r, []string{"max_tokens", "seed", "chat_template_kwargs", "temperature"})
		if err != nil {
			return "", err
		}
		answer := reply.Text
		if i := strings.LastIndex(answer, "</think>"); i >= 0 {
			answer = answer[i+len("</think>"):]
		} else if reply.FinishReason == trajectory.FinishLength {
			answer = "" // it may all be thinking, in a block that the chat template opened
		}
		answer, _, _ = strings.Cut(answer, "<think>")
		if answer = strings.TrimSpace(answer); answer == "" {
			return "", s.at(chatRoute, failure(Transient, "the model gave no answer within %d tokens", r.Sampling.MaxTokens))
		}
		return answer, nil
	}, nil
}

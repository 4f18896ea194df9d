package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	openai "github.com/sashabaranov/go-openai"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

const chatRoute = "/v1/chat/completions"

// Chat samples a reply to r.System and r.User on any OpenAI-compatible server.
// Reasoning that the server returns apart comes first in Text, as a closed
// <think> block.
func (s *Server) Chat(ctx context.Context, r Request) (Reply, error) {
	return s.constrained(ctx, r, func(ctx context.Context, r Request) (Reply, error) {
		reply, u, err := s.chat(ctx, r)
		// The prompt alone filled the context. A judge's empty reply has rules of its own.
		if reply.FinishReason == trajectory.FinishLength && reply.Text == "" && u.prompt > 0 && u.written == 0 {
			return Reply{}, s.at(chatRoute, cappedReply(0, r.Sampling.MaxTokens))
		}
		return reply, err
	})
}

// chat returns a reply that no limit of the server's has touched.
func (s *Server) chat(ctx context.Context, r Request) (Reply, usage, error) {
	reply, u, err := s.chatAsTaken(ctx, r)
	if err == nil {
		err = s.checkReadWhole(ctx, r, u, func(longer Request) (usage, error) {
			_, u, err := s.chatAsTaken(ctx, longer)
			return u, err
		})
	}
	if err != nil {
		return Reply{}, u, err
	}
	// Without a count, no token is shorter than a byte. Servers' counts differ by a few markers.
	written, allowed := cmp.Or(u.written, len(reply.Text)), r.Sampling.MaxTokens
	if reply.FinishReason == trajectory.FinishLength && written > 0 && written < allowed-min(8, allowed/4) {
		return Reply{}, u, s.at(chatRoute, cappedReply(written, allowed))
	}
	return reply, u, nil
}

// chatAsTaken sends r with the fields that the server takes.
func (s *Server) chatAsTaken(ctx context.Context, r Request) (reply Reply, u usage, err error) {
	if err := r.check(); err != nil {
		return reply, u, s.at(chatRoute, err)
	}
	vllm, err := s.likeVLLM(ctx)
	if err != nil {
		return reply, u, err
	}
	o := chatOffer(&r, chatFields(&r, vllm))
	o.send = func(without []string, probe bool) (err error) {
		r := r
		if probe {
			r.System, r.User, r.Schema, r.Sampling.MaxTokens = "", "Say OK.", nil, min(r.Sampling.MaxTokens, 64)
		}
		fields := chatFields(&r, vllm)
		if slices.Contains(without, "max_tokens") {
			fields["max_completion_tokens"] = r.Sampling.MaxTokens
		}
		for _, field := range without {
			delete(fields, field)
		}
		reply, u, err = s.sendChat(ctx, &r, fields)
		return err
	}
	err = s.negotiate(ctx, o)
	return reply, u, err
}

// chatOffer sorts fields. A sampling setting is needed, unless it is neutral.
// A schema has its own rules; see [Server.constrained].
func chatOffer(r *Request, fields map[string]any) offer {
	o := offer{renamed: "max_tokens"}
	for _, s := range r.settings() {
		if s.value != s.neutral && (s.name != "temperature" || !r.AnyTemperature) {
			o.needed = append(o.needed, s.name)
		}
	}
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if field != o.renamed && field != "response_format" && !slices.Contains(o.needed, field) {
			o.optional = append(o.optional, field)
		}
	}
	// Some servers take a field, but not each of its values.
	o.form = form{chatRoute, r.Model, fmt.Sprint(o.needed, o.optional, r.settings(), r.TemplateArgs, r.seed() > math.MaxInt32)}
	return o
}

func (s *Server) sendChat(ctx context.Context, r *Request, fields map[string]any) (reply Reply, u usage, err error) {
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
	via := &relay{server: s, call: call{route: chatRoute}, extra: fields}
	via.read = func(reply []byte) ([]byte, *Error) { return bytes.Clone(reply), into(&newer)(reply) }

	err = via.send(ctx, r.Model, func(library *openai.Client) error {
		response, err := library.CreateChatCompletion(ctx, request)
		if err != nil {
			return err
		}
		if len(response.Choices) != 1 {
			return failure(fault.Transient, "the reply has %d choices, not 1", len(response.Choices))
		}
		choice := response.Choices[0]
		switch choice.FinishReason {
		case "length":
			reply.FinishReason = trajectory.FinishLength
		case "stop", "eos", "eos_token", "end_turn", "stop_sequence":
			reply.FinishReason = trajectory.FinishStop
		case "content_filter":
			return failure(fault.Isolated, "the server's content filter withheld the completion")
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
		// Some servers count hidden thinking only in the total.
		counts := response.Usage
		u = usage{counts.PromptTokens, max(counts.CompletionTokens, counts.TotalTokens-counts.PromptTokens)}
		return nil
	})
	return reply, u, err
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

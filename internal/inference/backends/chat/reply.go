package chat

import (
	"cmp"
	"encoding/json"
	"regexp"

	openai "github.com/sashabaranov/go-openai"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trajectory"
)

// A countedReply also has the server's count of the completion's tokens, or 0.
type countedReply struct {
	llm.Reply
	written int
}

// A response is go-openai's, with vLLM's labels.
type response struct {
	Usage   openai.Usage
	Choices []struct {
		Message      message
		FinishReason string                     `json:"finish_reason"`
		Weights      []struct{ Version string } `json:"weight_versions"`
	}
}

// A message is the text of go-openai's, which knows reasoning only by its older name.
type message string

func (m *message) UnmarshalJSON(data []byte) error {
	var known openai.ChatCompletionMessage
	var newer struct{ Reasoning any }
	err := cmp.Or(json.Unmarshal(data, &known), json.Unmarshal(data, &newer))
	content := known.Content
	for _, part := range known.MultiContent {
		if part.Type == openai.ChatMessagePartTypeText {
			content += part.Text
		}
	}
	reasoning, _ := newer.Reasoning.(string)
	*m = message(thinkBlock(cmp.Or(reasoning, known.ReasoningContent)) + cmp.Or(content, known.Refusal))
	return err
}

func decodeReply(data []byte) (reply countedReply, err error) {
	var r response
	if err := json.Unmarshal(data, &r); err != nil {
		return reply, client.Unreadable(err)
	}
	if len(r.Choices) != 1 {
		return reply, fault.Errorf(fault.Transient, "the reply has %d choices, not 1", len(r.Choices))
	}
	choice := r.Choices[0]
	switch choice.FinishReason {
	case "length":
		reply.FinishReason = trajectory.FinishLength
	case "stop", "eos", "eos_token", "end_turn", "stop_sequence":
		reply.FinishReason = trajectory.FinishStop
	case "content_filter":
		return reply, fault.Errorf(fault.Isolated, "the server's content filter withheld the completion")
	default:
		return reply, llm.Unfinished(choice.FinishReason)
	}
	reply.Text = string(choice.Message)
	for _, w := range choice.Weights {
		reply.Labels = append(reply.Labels, w.Version)
	}
	if details := r.Usage.PromptTokensDetails; details != nil {
		reply.CachedTokens = &details.CachedTokens
	}
	// Some servers count hidden thinking only in the total.
	reply.PromptTokens, reply.written = r.Usage.PromptTokens, max(r.Usage.CompletionTokens, r.Usage.TotalTokens-r.Usage.PromptTokens)
	return reply, nil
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

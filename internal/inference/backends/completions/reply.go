package completions

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

// A completion is what matters in a reply of /v1/completions.
type completion struct {
	Choices []struct {
		Text         *string    `json:"text"`
		FinishReason string     `json:"finish_reason"`
		IDs          client.IDs `json:"token_ids"`
		Echo         client.IDs `json:"prompt_token_ids"`
		Logprobs     struct {
			Sampled client.Floats  `json:"token_logprobs"`
			Top     jsontext.Value `json:"top_logprobs"`
		} `json:"logprobs"`
		Weights []struct {
			Label string `json:"version"`
		} `json:"weight_versions"`
	} `json:"choices"`
	Usage struct {
		Details struct {
			Cached *int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	} `json:"usage"`
}

// decodeReply reads and checks the reply to r, and overwrites data. prompt is
// r's prompt as it was sent.
//
// Four fifths of a reply are the echo of the prompt, and the names and offsets of
// tokens. Cutting them out first makes decoding 6 times as fast (BenchmarkDecode).
// No mark that the cuts look for can lie within a JSON string, which would escape
// its quotes. A reply in another layout is left whole.
func decodeReply(data []byte, r *llm.Request, prompt []byte, dialect llm.Dialect) (llm.Reply, error) {
	if r.Alternatives == 0 {
		data = cutUnread(data)
	}
	data, echo := cutEcho(data, prompt, r.PromptIDs)
	reply, err := parseReply(data, r, echo)
	if err != nil {
		return reply, err
	}
	return dialect.Finish(data, reply)
}

// cutUnread keeps only token_logprobs of the arrays in logprobs.
func cutUnread(data []byte) []byte {
	head, rest, _ := bytes.Cut(data, []byte(`{"text_offset":[`))
	_, rest, _ = bytes.Cut(rest, []byte(`],`))
	kept, rest, _ := bytes.Cut(rest, []byte(`]`))
	end := bytes.Index(rest, []byte(`finish_reason":`)) - len(`},"`)
	if !bytes.HasPrefix(kept, []byte(`"token_logprobs":[`)) || !bytes.HasPrefix(rest, []byte(`,"tokens":[`)) ||
		end < 0 || !bytes.HasPrefix(rest[end:], []byte(`},"`)) {
		return data
	}
	return append(append(append(append(head, '{'), kept...), ']'), rest[end:]...)
}

// cutEcho shortens an echo that is byte for byte the prompt, and returns the
// ids that the echo must then have.
func cutEcho(data, prompt []byte, ids []int32) ([]byte, []int32) {
	_, rest, _ := bytes.Cut(data, []byte(`prompt_token_ids":`))
	if !bytes.HasPrefix(rest, prompt) {
		return data, ids
	}
	start := len(data) - len(rest)
	return slices.Replace(data, start, start+len(prompt), []byte("[-1]")...), []int32{-1}
}

func parseReply(data []byte, r *llm.Request, echo []int32) (llm.Reply, error) {
	var c completion
	if err := json.Unmarshal(data, &c, client.Lenient); err != nil {
		return llm.Reply{}, client.Unreadable(err)
	}
	if len(c.Choices) != 1 {
		return llm.Reply{}, fault.Errorf(fault.Transient, "the reply has %d choices, not 1", len(c.Choices))
	}
	choice := c.Choices[0]
	reply := llm.Reply{FinishReason: choice.FinishReason, Logprobs: choice.Logprobs.Sampled, CachedTokens: c.Usage.Details.Cached}
	if choice.Echo != nil { // without it, nothing shows which prompt the ids continue
		reply.IDs = choice.IDs
	}
	err := reply.Check(r)
	switch {
	case reply.IDs != nil && !slices.Equal(choice.Echo, echo):
		return llm.Reply{}, fault.Errorf(fault.Transient, "the prompt ids in the reply are not the %d that were sent", len(r.PromptIDs))
	case err != nil:
		return llm.Reply{}, err
	case choice.Text == nil:
		return llm.Reply{}, fault.Errorf(fault.Transient, "the reply has no text")
	}
	reply.Text = *choice.Text
	for _, w := range choice.Weights {
		reply.Labels = append(reply.Labels, w.Label)
	}
	var top []map[string]*float64
	// Alternatives in another shape count as none.
	if r.Alternatives > 0 && json.Unmarshal(choice.Logprobs.Top, &top, client.Lenient) == nil && len(top) > 0 {
		for _, p := range top[0] {
			if p != nil { // null stands for no chance
				reply.Alternatives = append(reply.Alternatives, *p)
			}
		}
	}
	return reply, nil
}

package llm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
)

// A Request asks for one completion.
type Request struct {
	Model    string
	Sampling trainer_bridge.Sampling
	Seed     int64
	// CacheSalt keeps the server's prefix cache of other weights from matching.
	CacheSalt string
	// Schema, unless empty, is a JSON Schema for the completion. It is left out
	// for a server that refuses it. Nothing sampled under one can be trained on.
	Schema json.RawMessage

	// These are for an API with ids.
	PromptIDs    []int32
	StopTokenIDs []int32
	// Alternatives asks for that many [Reply.Alternatives].
	Alternatives int

	// These are for an API with messages.
	System, User string
	TemplateArgs map[string]any
	Hints
	// AnyTemperature accepts the server's own temperature if it refuses ours.
	AnyTemperature bool
}

// Hints are what our copies of the tokenizer and the chat template say about
// the prompt that a server will make of messages.
type Hints struct {
	// CountTokens may be nil.
	CountTokens func(text string) int
	// OpensThinking says that the prompt ends inside a thinking block.
	OpensThinking bool
}

// A Param is one sampling field of a request.
type Param struct {
	Name  string
	Value float64
	// Neutral is the value at which it does nothing.
	Neutral float64
}

// Params lists every sampling field, because a server may fill one that is left
// out from the checkpoint's generation_config.json. Where 0 is no valid value, it
// stands for neutral.
func (r *Request) Params() [7]Param {
	s := r.Sampling
	return [...]Param{
		{"temperature", s.Temperature, 1},
		{"top_p", cmp.Or(s.TopP, 1), 1},
		{"top_k", float64(max(s.TopK, 0)), 0},
		{"min_p", s.MinP, 0},
		{"repetition_penalty", cmp.Or(s.RepetitionPenalty, 1), 1},
		{"presence_penalty", s.PresencePenalty, 0},
		{"frequency_penalty", s.FrequencyPenalty, 0},
	}
}

func (r *Request) check(api API) error {
	switch {
	case r.Sampling.MaxTokens < 1:
		return fault.Errorf(fault.Isolated, "max_tokens is %d, which leaves no room for a completion", r.Sampling.MaxTokens)
	case len(r.Schema) > 0 && !json.Valid(r.Schema):
		return fault.Errorf(fault.Isolated, "the schema is not valid JSON")
	case api.HasIDs() && (len(r.PromptIDs) == 0 || slices.ContainsFunc(r.PromptIDs, func(id int32) bool { return id < 0 })):
		return fault.Errorf(fault.Isolated, "the prompt is empty or holds a negative token id")
	}
	for _, p := range r.Params() {
		if math.IsNaN(p.Value) || math.IsInf(p.Value, 0) {
			return fault.Errorf(fault.Isolated, "%s is %v; set it to a finite number", p.Name, p.Value)
		}
	}
	return nil
}

// Fields returns r, but for its prompt, in the fields that vLLM takes on both of
// its routes, and that most other servers have taken over. A kind adds to them,
// and deletes those that its servers refuse.
func (r *Request) Fields() map[string]any {
	fields := make(map[string]any, 20)
	fields["model"], fields["max_tokens"], fields["seed"] = r.Model, r.Sampling.MaxTokens, r.Seed
	fields["skip_special_tokens"] = false // action and think tags may be special tokens
	fields["return_weight_versions"] = true
	for _, p := range r.Params() {
		fields[p.Name] = p.Value
	}
	if r.Seed == -1 { // which would mean no seed
		fields["seed"] = int64(math.MaxInt64)
	}
	if len(r.CacheSalt) > 128 || strings.ContainsAny(r.CacheSalt, "@/\\\x00") { // which vLLM would refuse
		fields["cache_salt"] = fmt.Sprintf("%x", sha256.Sum256([]byte(r.CacheSalt)))
	} else if r.CacheSalt != "" {
		fields["cache_salt"] = r.CacheSalt
	}
	if len(r.Schema) > 0 {
		// The schema's bytes are kept, as the order of its properties is the order of writing.
		schema := map[string]any{"name": "reply", "strict": true, "schema": r.Schema}
		fields["response_format"] = map[string]any{"type": "json_schema", "json_schema": schema}
	}
	return fields
}

// ThinkingArgs returns the [Request.TemplateArgs] that turn thinking on or off, and none for auto.
func ThinkingArgs(mode string) map[string]any {
	if mode == "auto" {
		return nil
	}
	return map[string]any{"enable_thinking": mode == "on"}
}

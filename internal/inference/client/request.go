package client

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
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

	// For Complete.
	PromptIDs    []int32
	StopTokenIDs []int32

	// For Chat.
	System, User string
	TemplateArgs map[string]any
	// PromptTokens is our own count of System and User, if we have one.
	PromptTokens int
	// AnyTemperature accepts the server's own temperature if it refuses ours.
	AnyTemperature bool
}

// A Reply is one completion. Chat leaves IDs and Logprobs empty.
type Reply struct {
	Text         string
	FinishReason string // "stop" or "length"
	IDs          []int32
	Logprobs     []float32
	CachedTokens int // of the prompt; 0 also if the server does not say
	// Labels are those of the weights that wrote it, in order: more than one if
	// they changed meanwhile, and none if the server does not say.
	Labels []string
	// Notice is for the user. The first reply after a schema was refused has one.
	Notice string
}

// A setting is one sampling field of a request.
type setting struct {
	name           string
	value, neutral float64
}

// settings lists every sampling field, because vLLM fills one that is left out
// from the checkpoint's generation_config.json. Where 0 is no valid value, it
// stands for neutral.
func (r *Request) settings() [7]setting {
	s := r.Sampling
	return [...]setting{
		{"temperature", s.Temperature, 1},
		{"top_p", cmp.Or(s.TopP, 1), 1},
		{"top_k", float64(max(s.TopK, 0)), 0},
		{"min_p", s.MinP, 0},
		{"repetition_penalty", cmp.Or(s.RepetitionPenalty, 1), 1},
		{"presence_penalty", s.PresencePenalty, 0},
		{"frequency_penalty", s.FrequencyPenalty, 0},
	}
}

// neutralOf returns the value at which a sampling setting does nothing.
func neutralOf(name string) float64 {
	all := new(Request).settings()
	return all[slices.IndexFunc(all[:], func(s setting) bool { return s.name == name })].neutral
}

func (r *Request) check() *Error {
	if r.Sampling.MaxTokens < 1 {
		return failure(fault.Isolated, "max_tokens is %d, which leaves no room for a completion", r.Sampling.MaxTokens)
	}
	if len(r.Schema) > 0 && !json.Valid(r.Schema) {
		return failure(fault.Isolated, "the schema is not valid JSON")
	}
	for _, s := range r.settings() {
		if math.IsNaN(s.value) || math.IsInf(s.value, 0) {
			return failure(fault.Isolated, "%s is %v; set it to a finite number", s.name, s.value)
		}
	}
	return nil
}

// seed avoids -1, which vLLM reads as no seed.
func (r *Request) seed() int64 {
	if r.Seed == -1 {
		return math.MaxInt64
	}
	return r.Seed
}

// salt returns CacheSalt, or its hash if vLLM would refuse it.
func (r *Request) salt() string {
	if len(r.CacheSalt) <= 128 && !strings.ContainsAny(r.CacheSalt, "@/\\\x00") {
		return r.CacheSalt
	}
	sum := sha256.Sum256([]byte(r.CacheSalt))
	return hex.EncodeToString(sum[:])
}

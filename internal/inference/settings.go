// Package inference declares the settings of the policy's servers and of
// sampling, which the packages below it share. It calls no server.
package inference

import (
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/trainer_bridge"
)

// PolicySettings is the section policy.
type PolicySettings struct {
	URLs          []string      `yaml:"urls" kind:"address" help:"replicas of one model, with or without /v1"`
	Model         string        `yaml:"model" kind:"name" help:"empty is the one served"`
	API           llm.API       `yaml:"api" default:"tokens" in:"tokens chat" fixed:"run eval" help:"training needs tokens; chat suits any OpenAI-compatible server" v1:""`
	Tokenizer     string        `yaml:"tokenizer" kind:"path" help:"folder or hub id; empty is the served model's"`
	ChatTemplate  string        `yaml:"chat_template" kind:"path" fixed:"checkpoint" help:"a Jinja file in place of the tokenizer's, or none for bare prompts"`
	Thinking      string        `yaml:"thinking" default:"auto" in:"on off auto" fixed:"run eval checkpoint" help:"auto is the chat template's own choice" v1:""`
	StopTokenIDs  []int32       `yaml:"stop_token_ids" min:"0" fixed:"run eval checkpoint memory" help:"besides the model's own end tokens" v1:""`
	ContextTokens int           `yaml:"context_tokens" min:"0" help:"prompt plus completion; 0 asks the server"`
	Concurrency   int           `yaml:"concurrency" min:"0" max:"1000000" help:"requests in flight, over all replicas; 0 is 96 for each and at least 256, or 256 for each of a fleet's workers"`
	Timeout       time.Duration `yaml:"timeout" default:"15m" help:"for one attempt"`
	Attempts      int           `yaml:"attempts" default:"5" min:"1" help:"at one request"`
	StallTimeout  time.Duration `yaml:"stall_timeout" default:"3m" help:"probe a replica that finishes nothing for this long; the probe gets as long"`
}

// Sampling is the section sampling. The bounds are vLLM's.
type Sampling struct {
	Temperature       float64 `yaml:"temperature" default:"1" min:"0" max:"2" help:"0 is greedy" v1:""`
	TopP              float64 `yaml:"top_p" default:"1" above:"0" max:"1" help:"1 is off" v1:""`
	TopK              int     `yaml:"top_k" min:"0" help:"0 is off" v1:""`
	MinP              float64 `yaml:"min_p" min:"0" max:"1" help:"0 is off" v1:""`
	RepetitionPenalty float64 `yaml:"repetition_penalty" default:"1" above:"0" help:"1 is off" v1:""`
	PresencePenalty   float64 `yaml:"presence_penalty" min:"-2" max:"2" help:"0 is off" v1:""`
	FrequencyPenalty  float64 `yaml:"frequency_penalty" min:"-2" max:"2" help:"0 is off" v1:""`
	MaxTokens         int     `yaml:"max_tokens" default:"4096" min:"1" help:"in one completion" v1:""`
}

// Stored returns the fields that a batch file records and a request sends.
func (s Sampling) Stored() trainer_bridge.Sampling { return trainer_bridge.Sampling(s) }

// Check refuses a temperature at which the trainer would divide logits by one
// number and the server by another.
func (s Sampling) Check() error {
	if s.Temperature > 0 && s.Temperature < 0.01 {
		return fault.Inputf("sampling.temperature is %v, which vLLM raises to 0.01; use 0 or at least 0.01", s.Temperature)
	}
	return nil
}

package vllm

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
)

// flags are how a server was started. What it does not tell is nil or 0.
type flags struct {
	Model struct {
		SleepMode *bool `json:"enable_sleep_mode"`
		Override  struct {
			MaxNewTokens int `json:"max_new_tokens"`
		} `json:"override_generation_config"`
	} `json:"model_config"`
	LoRA struct {
		MaxRank int `json:"max_lora_rank"`
	} `json:"lora_config"`
	Parallel struct {
		Tensor   int `json:"tensor_parallel_size"`
		Pipeline int `json:"pipeline_parallel_size"`
	} `json:"parallel_config"`
	Transfer struct {
		Backend string `json:"backend"`
	} `json:"weight_transfer_config"`
}

// flags asks a server in development mode. The first answer can take vLLM seconds.
func (l loader) flags(ctx context.Context) (flags, error) {
	var info struct {
		Flags flags `json:"vllm_config"`
	}
	err := l.conn.Do(ctx, client.Call{Route: "/server_info?config_format=json", Lookup: true, Hint: devHint, Read: client.Into(&info)})
	return info.Flags, err
}

func (l loader) OutputLimit(ctx context.Context) (int, error) {
	flags, err := l.flags(ctx)
	return flags.Model.Override.MaxNewTokens, err
}

func (l loader) Tokenize(ctx context.Context, model, text string) ([]int32, error) {
	return llm.Tokenize(ctx, l.conn, model, text)
}

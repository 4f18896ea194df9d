package client

import (
	"context"
	"errors"

	"github.com/memroll/memroll/internal/platform/fault"
)

// CanLoadAdapters returns an error that wraps [ErrNoRoute] if the server cannot
// load adapters while it runs. It changes nothing: it asks to load one with no name.
func (s *Server) CanLoadAdapters(ctx context.Context) error {
	err := s.do(ctx, call{route: "/v1/load_lora_adapter", post: true, hint: loraHint, body: object(map[string]any{"lora_name": "", "lora_path": ""})})
	if err != nil && fault.KindOf(err) != fault.Transient && !errors.Is(err, ErrNoRoute) {
		return nil
	}
	return err
}

// Launch is how a server was started, as far as it tells. What it does not tell is nil or 0.
type Launch struct {
	SleepMode   *bool
	MaxLoRARank int
	// OutputCeiling is the max_new_tokens that every request is held to.
	OutputCeiling int
}

// Launch asks a server in development mode for its flags; others give
// [ErrNoRoute]. The first answer can take vLLM seconds.
func (s *Server) Launch(ctx context.Context) (Launch, error) {
	var info struct {
		Config struct {
			Model struct {
				SleepMode *bool `json:"enable_sleep_mode"`
				Override  struct {
					MaxNewTokens int `json:"max_new_tokens"`
				} `json:"override_generation_config"`
			} `json:"model_config"`
			LoRA struct {
				MaxRank int `json:"max_lora_rank"`
			} `json:"lora_config"`
		} `json:"vllm_config"`
	}
	err := s.do(ctx, call{route: "/server_info?config_format=json", lookup: true, hint: devHint, read: into(&info)})
	c := &info.Config
	return Launch{SleepMode: c.Model.SleepMode, MaxLoRARank: c.LoRA.MaxRank, OutputCeiling: c.Model.Override.MaxNewTokens}, err
}

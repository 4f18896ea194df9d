package client

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"syscall"
	"time"
)

// CanLoadAdapters returns an error that wraps [ErrNoRoute] if the server cannot
// load adapters while it runs. It changes nothing: it asks to load one with no name.
func (s *Server) CanLoadAdapters(ctx context.Context) error {
	err := s.do(ctx, call{route: "/v1/load_lora_adapter", post: true, hint: loraHint, body: object(map[string]any{"lora_name": "", "lora_path": ""})})
	if err != nil && KindOf(err) != Transient && !errors.Is(err, ErrNoRoute) {
		return nil
	}
	return err
}

// Launch is how a server was started, as far as it tells. What it does not tell is nil or 0.
type Launch struct {
	SleepMode   *bool
	MaxLoRARank int
}

// Launch asks a server in development mode for its flags; others give [ErrNoRoute].
func (s *Server) Launch(ctx context.Context) (Launch, error) {
	var info struct {
		Config struct {
			Model struct {
				SleepMode *bool `json:"enable_sleep_mode"`
			} `json:"model_config"`
			LoRA struct {
				MaxRank int `json:"max_lora_rank"`
			} `json:"lora_config"`
		} `json:"vllm_config"`
	}
	err := s.do(ctx, call{route: "/server_info?config_format=json", lookup: true, hint: devHint, read: into(&info)})
	return Launch{SleepMode: info.Config.Model.SleepMode, MaxLoRARank: info.Config.LoRA.MaxRank}, err
}

// Gone reports whether nothing listens at the server's address, so that its
// process has ended. A server that hangs, or cannot be reached, is not gone.
func (s *Server) Gone(ctx context.Context) bool {
	u, err := url.Parse(s.URL())
	if err != nil {
		return false
	}
	conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)))
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}

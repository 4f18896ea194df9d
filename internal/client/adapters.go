package client

import (
	"context"
	"errors"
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

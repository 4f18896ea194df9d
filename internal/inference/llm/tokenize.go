package llm

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// Tokenize is [Inspector.Tokenize] for a server with the route /tokenize.
func Tokenize(ctx context.Context, conn *client.Server, model, text string) ([]int32, error) {
	var result struct{ Tokens []int32 }
	body := client.Object(map[string]any{"model": model, "prompt": text, "add_special_tokens": false})
	err := conn.Do(ctx, client.Call{Route: "/tokenize", Body: body, Lookup: true, Read: client.Into(&result, func() error {
		// llama.cpp has a route of this name that reads another field, and so finds no text.
		if len(result.Tokens) == 0 && text != "" {
			return fault.Errorf(fault.Fatal, "the reply has no tokens, so %w", client.ErrNoRoute)
		}
		return nil
	})})
	return result.Tokens, err
}

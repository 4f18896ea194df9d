package wire

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
)

// The settings that name a user's own code.
const (
	FunctionKey = "reward.function"
	URLKey      = "reward.url"
	ClassKey    = "env.module"
)

// Hooks are a user's own reward and environment. Either may be nil. A command
// opens them once and before any server, so that a mistake in them costs no GPU time.
type Hooks struct {
	Function hooks.Function
	Class    hooks.Class
	// Digests identify the code of those in use, by the key of their setting.
	Digests map[string]string

	closers []func()
}

// OpenHooks loads the hooks that c names. With none, it starts nothing. They must be closed.
func OpenHooks(ctx context.Context, c *config.Config, log *slog.Logger) (*Hooks, error) {
	h := &Hooks{Digests: map[string]string{}}
	if c.Reward.Function != "" {
		f, err := python.LoadFunction(ctx, c.Reward.Function, c.Hooks, log)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", FunctionKey, err)
		}
		h.Function, h.Digests[FunctionKey], h.closers = f, f.Digest(), append(h.closers, f.Close)
	}
	if c.Env.Module != "" {
		class, err := python.LoadClass(ctx, c.Env.Module, c.Hooks, log)
		if err != nil {
			h.Close()
			return nil, fmt.Errorf("%s: %w", ClassKey, err)
		}
		h.Class, h.Digests[ClassKey], h.closers = class, class.Digest(), append(h.closers, class.Close)
	}
	return h, nil
}

// Close ends the hooks' processes.
func (h *Hooks) Close() {
	for _, end := range h.closers {
		end()
	}
}

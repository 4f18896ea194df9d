package wire

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/task"
	"github.com/memroll/memroll/trainer_bridge"
)

// The settings that name a user's own code.
const (
	FunctionKey = "reward.function"
	URLKey      = "reward.url"
	ClassKey    = "env.module"
)

// A pin's name is one of these, and then its setting's key.
const codePin, serverPin = "the code of ", "the server of "

// pinnedDigits is how much of a digest a run keeps, and shows when it differs.
const pinnedDigits = 16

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
// It is the one way to run a user's code, so c must be what the user gave this
// command, and never the settings of a folder or of a fleet.
func OpenHooks(ctx context.Context, c *config.Config, log *slog.Logger) (*Hooks, error) {
	h := &Hooks{Digests: map[string]string{}}
	if c.Reward.Function != "" {
		f, err := python.LoadFunction(ctx, c.Reward.Function, c.Hooks, log)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", FunctionKey, err)
		}
		h.Function, h.Digests[FunctionKey], h.closers = f, f.Digest(), append(h.closers, f.Close)
	}
	if c.Reward.URL != "" {
		server, err := hooks.NewServer(c.Reward.URL, c.Hooks.Timeout, Remote(c, log))
		if err == nil {
			h.closers = append(h.closers, server.Close)
			err = server.Check(ctx)
		}
		if err != nil {
			h.Close()
			return nil, fmt.Errorf("%s: %w", URLKey, err)
		}
		h.Function, h.Digests[URLKey] = server, "in use"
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

// Use makes the prompts' environment play h's class, and their engines call h's function.
func (p *Prompts) Use(h *Hooks) {
	p.hooks = *h
	if h.Class != nil {
		p.offline = p.offline.WithKind(task.Module, hooks.Kind(h.Class))
	}
}

// FunctionMark returns what a batch file's metadata says of h's function.
func (h *Hooks) FunctionMark() string {
	if h.Digests[URLKey] != "" {
		return trainer_bridge.FunctionOnServer
	}
	return h.Digests[FunctionKey]
}

// pins hold a run to the hooks' code, and not to its path or to a server's address.
func (h *Hooks) pins() map[string]string {
	pins := map[string]string{}
	for key, digest := range h.Digests {
		if key == URLKey {
			pins[serverPin+key] = digest
		} else {
			pins[codePin+key] = digest[:pinnedDigits]
		}
	}
	return pins
}

// CheckResume refuses to go on with the run in dir if a hook has changed, come or gone.
func (h *Hooks) CheckResume(dir string) error {
	return runfolder.CheckPins(dir, h.pins(), func(name string) bool { return isFunctionPin(name) || name == codePin+ClassKey })
}

func isFunctionPin(name string) bool { return name == codePin+FunctionKey || name == serverPin+URLKey }

// Code says which of a user's code a checkpoint was trained with. It is never run.
type Code struct {
	// Name is FILE.py:NAME without its folder. Both are empty for reward.url.
	Name   string `json:"name,omitempty"`
	Digest string `json:"digest,omitempty"`
}

func (h *Hooks) describe(c *config.Config) map[string]Code {
	about := map[string]Code{}
	for key, digest := range h.Digests {
		about[key] = Code{}
		if key != URLKey {
			about[key] = Code{Name: filepath.Base(c.Values(key)[key]), Digest: digest}
		}
	}
	return about
}

// Close ends the hooks' processes.
func (h *Hooks) Close() {
	for _, end := range h.closers {
		end()
	}
}

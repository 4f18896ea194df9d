package client

import (
	"context"
	"errors"
	"net/url"
	"slices"
	"strconv"

	"github.com/memroll/memroll/internal/platform/fault"
)

// Every control call can be repeated after a lost reply, by us or by a resumed run.

const (
	devHint   = "start vLLM with VLLM_SERVER_DEV_MODE=1"
	sleepHint = devHint + " and --enable-sleep-mode"
	loraHint  = "the server must see the adapter's folder, and vLLM needs --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"
)

// LoadAdapter serves the LoRA adapter at path, as the server sees it, under
// name, and confirms that from the list of models. A name that is taken by
// another path is an error, because vLLM's prefix cache goes by the name.
func (s *Server) LoadAdapter(ctx context.Context, name, path string) error {
	c := call{route: "/v1/load_lora_adapter", post: true, hint: loraHint, body: object(map[string]any{"lora_name": name, "lora_path": path})}
	return s.changeAdapters(ctx, c, name, func(m *Model) *Error {
		switch {
		case m == nil:
			return failure(fault.Transient, "the adapter %q is not in the list of models after loading", name)
		case m.Root != path:
			return failure(fault.Fatal, "the name %q is already served from %s, not %s; unload it or restart the server", name, m.Root, path)
		}
		return nil
	})
}

// UnloadAdapter removes an adapter. One that is not there is no error.
func (s *Server) UnloadAdapter(ctx context.Context, name string) error {
	c := call{route: "/v1/unload_lora_adapter", post: true, hint: loraHint, body: object(map[string]any{"lora_name": name})}
	return s.changeAdapters(ctx, c, name, func(m *Model) *Error {
		if m != nil {
			return failure(fault.Transient, "the adapter %q is still in the list of models after unloading", name)
		}
		return nil
	})
}

// changeAdapters lets the list of models decide, since vLLM refuses a change
// that it has already made. done gets the entry of that name, or nil.
func (s *Server) changeAdapters(ctx context.Context, c call, name string, done func(*Model) *Error) error {
	return s.retry(ctx, c.route, func() *Error {
		sendErr := s.attempt(ctx, c)
		if sendErr != nil && sendErr.Kind == fault.Transient {
			return sendErr
		}
		var models []Model
		if err := s.attempt(ctx, s.modelsCall(&models)); err != nil {
			return err
		}
		var entry *Model
		if i := slices.IndexFunc(models, func(m Model) bool { return m.ID == name }); i >= 0 {
			entry = &models[i]
		}
		err := done(entry)
		if err != nil && err.Kind == fault.Transient && sendErr != nil {
			return sendErr
		}
		return err
	})
}

// Pause waits for the requests in flight to finish. Until [Server.Resume], vLLM
// answers new ones with 503.
func (s *Server) Pause(ctx context.Context) error {
	return s.do(ctx, call{route: "/pause?mode=wait", post: true, hint: devHint})
}

// Resume ends a pause.
func (s *Server) Resume(ctx context.Context) error {
	return s.do(ctx, call{route: "/resume", post: true, hint: devHint})
}

// IsPaused reports whether generation is paused, which it also is during sleep.
func (s *Server) IsPaused(ctx context.Context) (bool, error) { return s.flag(ctx, "is_paused") }

// IsSleeping reports whether any part of the server sleeps. vLLM also says so
// of a server that is only paused.
func (s *Server) IsSleeping(ctx context.Context) (bool, error) { return s.flag(ctx, "is_sleeping") }

func (s *Server) flag(ctx context.Context, name string) (bool, error) {
	var value bool
	err := s.do(ctx, call{route: "/" + name, lookup: true, hint: devHint, read: func(reply []byte) *Error {
		var fields map[string]any
		if err := into(&fields)(reply); err != nil {
			return err
		}
		var ok bool
		if value, ok = fields[name].(bool); !ok {
			return failure(fault.Fatal, "the reply has no %s", name)
		}
		return nil
	}})
	return value, err
}

// Sleep frees the GPU once the requests in flight have finished. Level 1 parks
// the weights in host memory. Level 2 discards them, so that it must be
// followed by Wake("weights"), ReloadWeights and Wake("kv_cache").
func (s *Server) Sleep(ctx context.Context, level int) error {
	return s.do(ctx, call{route: "/sleep?level=" + strconv.Itoa(level) + "&mode=wait", post: true, hint: sleepHint})
}

// Wake wakes the parts named, "weights" and "kv_cache", or with no tags all.
// Once every part is awake, a pause ends too.
func (s *Server) Wake(ctx context.Context, tags ...string) error {
	if len(tags) == 0 {
		return s.do(ctx, call{route: "/wake_up", post: true, hint: sleepHint})
	}
	// One at a time: vLLM ignores a whole request if one of its tags is awake.
	for _, tag := range tags {
		if err := s.do(ctx, call{route: "/wake_up?tags=" + url.QueryEscape(tag), post: true, hint: sleepHint}); err != nil {
			return err
		}
	}
	return nil
}

// ReloadWeights replaces the base model's weights by the checkpoint at path, as
// the server sees it. No request may be in flight. It leaves the prefix cache.
func (s *Server) ReloadWeights(ctx context.Context, path string) error {
	body := object(map[string]any{"method": "reload_weights", "kwargs": map[string]string{"weights_path": path}})
	return s.do(ctx, call{route: "/collective_rpc", post: true, body: body, hint: devHint})
}

// ResetPrefixCache empties the prefix cache, trying again while it is in use.
func (s *Server) ResetPrefixCache(ctx context.Context) error {
	return s.do(ctx, call{route: "/reset_prefix_cache", post: true, hint: devHint, read: func(reply []byte) *Error {
		if len(reply) == 0 { // older releases do not say how it went
			return nil
		}
		var result struct {
			Success *bool `json:"success"`
		}
		if err := into(&result)(reply); err != nil {
			return err
		}
		if result.Success != nil && !*result.Success {
			return failure(fault.Transient, "the prefix cache is still in use")
		}
		return nil
	}})
}

// SetWeightVersion labels the weights being served. A server that restarts
// forgets the label, which shows that it has lost the weights too. Older
// releases give [ErrNoRoute].
func (s *Server) SetWeightVersion(ctx context.Context, version string) error {
	body := object(map[string]any{"new_version": version})
	return s.do(ctx, call{route: "/update_weight_version", post: true, body: body, lookup: true, hint: devHint})
}

// WeightVersion returns the label that [Server.SetWeightVersion] set, or the
// server's default. SGLang has it among other facts, under another route.
func (s *Server) WeightVersion(ctx context.Context) (string, error) {
	var info struct {
		Version string `json:"weight_version"`
	}
	err := s.do(ctx, call{route: "/weight_info", lookup: true, hint: devHint, read: into(&info)})
	if errors.Is(err, ErrNoRoute) {
		other := s.do(ctx, call{route: "/model_info", lookup: true, read: into(&info)})
		if info.Version != "" || other != nil && fault.KindOf(other) == fault.Transient {
			return info.Version, other
		}
	}
	return info.Version, err
}

package sglang

import (
	"context"
	"errors"
	"net/http"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const routeHint = "memroll needs SGLang 1.0.1 or later, with no router before it"

type loader struct{ conn *client.Server }

var _ interface {
	llm.AdapterLoader
	llm.Sleeper
	llm.Freezer
	llm.Inspector
} = loader{}

type object = map[string]any

func call(route string, body object) client.Call {
	return client.Call{Route: route, Body: client.Object(body), Hint: routeHint}
}

func status(err error) int {
	if e, ok := errors.AsType[*client.Error](err); ok {
		return e.Status
	}
	return 0
}

// whenIdle repeats a call that SGLang refuses while any request runs. It may
// be a moment before it learns that a client has hung up.
func (l loader) whenIdle(ctx context.Context, c client.Call) error {
	return l.conn.Retry(ctx, c.Route, func(ctx context.Context) error {
		err := l.conn.Do(ctx, c)
		if client.Refused(err) {
			return fault.Errorf(fault.Transient, "the server is still running requests")
		}
		return err
	})
}

// usable returns the server's flags, or why its weights cannot be changed.
func (l loader) usable(ctx context.Context) (flags, error) {
	closed := func(why string) error {
		return l.conn.At("", fault.Errorf(fault.Fatal, "%w %s", client.ErrNoRoute, why))
	}
	// SGLang checks the key before the method, so a GET shows whether it fits, and changes nothing.
	err := l.conn.Do(ctx, client.Call{Route: "/pause_generation", Lookup: true, Hint: routeHint})
	if code := status(err); code == http.StatusUnauthorized || code == http.StatusForbidden {
		return flags{}, closed("that is open to memroll; start SGLang with --admin-api-key, and put that key in MEMROLL_POLICY_KEY and in any --api-key")
	} else if err != nil && code != http.StatusMethodNotAllowed {
		return flags{}, err
	}
	started, err := askFlags(ctx, l.conn)
	if err != nil {
		return started, err
	}
	if started.Workers > 1 { // each has a label and a list of adapters of its own
		return started, closed("that reaches all of its workers; start SGLang without --tokenizer-worker-num")
	}
	now, err := askPresent(ctx, l.conn)
	if now.Label == unlabelled && now.Path != started.Path { // it would be listed as another model once it had a label
		return started, fault.Inputf("%s was started with %s, and has since been given %s; restart it with the model to begin from", l.conn, started.Path, now.Path)
	}
	return started, err
}

func (l loader) Label(ctx context.Context) (string, error) {
	now, err := askPresent(ctx, l.conn)
	return now.Label, err
}

func (l loader) SetLabel(ctx context.Context, label string) error {
	return l.conn.Do(ctx, call("/update_weight_version", object{"new_version": label, "abort_all_requests": false}))
}

// Pause cannot wait for the requests of other clients, so it freezes them.
func (l loader) Pause(ctx context.Context) error { return l.Freeze(ctx) }

func (l loader) Freeze(ctx context.Context) error {
	return l.conn.Do(ctx, call("/pause_generation", object{"mode": "retract"}))
}

// Paused is also true of a server that is still warming up.
func (l loader) Paused(ctx context.Context) (paused bool, err error) {
	if _, err := l.usable(ctx); err != nil {
		return false, err
	}
	err = l.conn.Retry(ctx, "/ready", func(ctx context.Context) error {
		err := l.conn.Do(ctx, client.Call{Route: "/ready", Lookup: true, Hint: routeHint})
		paused = status(err) == http.StatusServiceUnavailable
		if paused {
			return nil
		}
		return err
	})
	return paused, err
}

func (l loader) Resume(ctx context.Context) error {
	return l.conn.Do(ctx, call("/continue_generation", object{}))
}

// Reload leaves the cache to ResetCache, since SGLang would report a cache that
// is in use as a failed reload.
func (l loader) Reload(ctx context.Context, path string) error {
	err := l.conn.Do(ctx, call("/update_weights_from_disk", object{"model_path": path, "flush_cache": false}))
	if client.Refused(err) {
		return fault.Errorf(fault.Fatal, "%v; the server must see %s, which must fit its model", err, path)
	}
	return err
}

func (l loader) ResetCache(ctx context.Context) error {
	return l.whenIdle(ctx, client.Call{Route: "/flush_cache", Post: true, Hint: routeHint})
}

func (l loader) LoadAdapter(ctx context.Context, name, path string) error {
	return llm.LoadAdapter(ctx, l.conn, call("/load_lora_adapter", object{"lora_name": name, "lora_path": path}), name, path)
}

func (l loader) UnloadAdapter(ctx context.Context, name string) error {
	return llm.UnloadAdapter(ctx, l.conn, call("/unload_lora_adapter", object{"lora_name": name}), name)
}

func (l loader) CheckAdapters(ctx context.Context, rank int) error {
	started, err := l.usable(ctx)
	switch {
	case err != nil:
		return err
	case !started.LoRA:
		return fault.Inputf("%s takes no adapters; start SGLang with --enable-lora, --max-lora-rank and --lora-target-modules all", l.conn)
	case started.DataParallel > 1:
		return fault.Inputf("%s loads no adapters under --dp-size %d; start a server for each replica", l.conn, started.DataParallel)
	case started.MaxRank > 0 && started.MaxRank < rank:
		return fault.Inputf("trainer.lora_rank is %d, but %s was started with --max-lora-rank %d", rank, l.conn, started.MaxRank)
	}
	return nil
}

func (l loader) Tokenize(ctx context.Context, model, text string) ([]int32, error) {
	return llm.Tokenize(ctx, l.conn, model, text)
}

// OutputLimit cannot see SGLang's cap, which is a variable of its environment.
func (l loader) OutputLimit(context.Context) (int, error) { return 0, client.ErrNoRoute }

package vllm

import (
	"context"
	"errors"
	"regexp"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const (
	devHint   = "start vLLM with VLLM_SERVER_DEV_MODE=1"
	sleepHint = devHint + " and --enable-sleep-mode"
)

type loader struct{ conn *client.Server }

var _ interface {
	llm.AdapterLoader
	llm.Sleeper
	llm.Freezer
	llm.Patcher
	llm.Inspector
} = loader{}

func (l loader) Label(ctx context.Context) (string, error) {
	var info struct {
		Version string `json:"weight_version"`
	}
	err := l.conn.Do(ctx, client.Call{Route: "/weight_info", Lookup: true, Hint: devHint, Read: client.Into(&info)})
	return info.Version, err
}

func (l loader) SetLabel(ctx context.Context, label string) error {
	body := client.Object(map[string]any{"new_version": label})
	return l.conn.Do(ctx, client.Call{Route: "/update_weight_version", Body: body, Lookup: true, Hint: devHint})
}

func (l loader) Pause(ctx context.Context) error {
	return l.conn.Do(ctx, client.Call{Route: "/pause?mode=wait", Post: true, Hint: devHint})
}

// Freeze clears the cache, for which vLLM takes back the blocks of the running requests.
func (l loader) Freeze(ctx context.Context) error {
	return l.conn.Do(ctx, client.Call{Route: "/pause?mode=keep&clear_cache=true", Post: true, Hint: devHint})
}

func (l loader) Paused(ctx context.Context) (bool, error) {
	asleep, err := l.flag(ctx, "is_sleeping")
	if asleep || err != nil && !errors.Is(err, client.ErrNoRoute) {
		return asleep, err
	}
	return l.flag(ctx, "is_paused")
}

func (l loader) flag(ctx context.Context, name string) (bool, error) {
	var fields map[string]any
	err := l.conn.Do(ctx, client.Call{Route: "/" + name, Lookup: true, Hint: devHint, Read: client.Into(&fields, func() error {
		if _, ok := fields[name].(bool); !ok {
			return fault.Errorf(fault.Fatal, "the reply has no %s", name)
		}
		return nil
	})})
	return fields[name] == true, err
}

func (l loader) Resume(ctx context.Context) error {
	return l.conn.Do(ctx, client.Call{Route: "/resume", Post: true, Hint: devHint})
}

// lacksTensors matches what vLLM says of a checkpoint that left some weights out.
var lacksTensors = regexp.MustCompile(`the update did not load \d+ parameters|weights were not initialized`)

func (l loader) Reload(ctx context.Context, path string) error {
	body := client.Object(map[string]any{"method": "reload_weights", "kwargs": map[string]string{"weights_path": path}})
	err := l.conn.Do(ctx, client.Call{Route: "/collective_rpc", Body: body, Hint: devHint})
	if err != nil && lacksTensors.MatchString(err.Error()) { // a 500 that waiting does not cure
		return fault.Errorf(fault.Fatal, "%s lacks tensors: %v", path, err)
	}
	return err
}

func (l loader) ResetCache(ctx context.Context) error {
	return l.conn.Do(ctx, client.Call{Route: "/reset_prefix_cache", Post: true, Hint: devHint, Read: readReset})
}

func readReset(reply []byte) error {
	if len(reply) == 0 { // older releases do not say how it went
		return nil
	}
	var result struct{ Success *bool }
	err := client.Into(&result)(reply)
	if err == nil && result.Success != nil && !*result.Success {
		return fault.Errorf(fault.Transient, "the prefix cache is still in use")
	}
	return err
}

func (l loader) Sleep(ctx context.Context, discard bool) error {
	level := "1"
	if discard {
		level = "2"
	}
	return l.conn.Do(ctx, client.Call{Route: "/sleep?level=" + level + "&mode=wait", Post: true, Hint: sleepHint})
}

// Wake also ends a pause, once every part is awake.
func (l loader) Wake(ctx context.Context, part llm.Memory) error {
	route := "/wake_up"
	if part != llm.AllMemory {
		route += "?tags=" + string(part)
	}
	return l.conn.Do(ctx, client.Call{Route: route, Post: true, Hint: sleepHint})
}

func (l loader) CheckSleep(ctx context.Context, _ bool) error {
	if _, err := l.flag(ctx, "is_sleeping"); err != nil {
		return err
	}
	flags, _ := l.flags(ctx) // a server that does not tell passes
	if mode := flags.Model.SleepMode; mode != nil && !*mode {
		return fault.Inputf("%s would keep its GPU while asleep; the colocated placement needs vLLM's --enable-sleep-mode", l.conn)
	}
	return nil
}

package vllm

import (
	"context"
	"errors"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
)

const loraHint = "the server must see the adapter's folder, and vLLM needs --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"

func loadCall(name, path string) client.Call {
	return client.Call{Route: "/v1/load_lora_adapter", Hint: loraHint, Body: client.Object(map[string]any{"lora_name": name, "lora_path": path})}
}

func (l loader) LoadAdapter(ctx context.Context, name, path string) error {
	return llm.LoadAdapter(ctx, l.conn, loadCall(name, path), name, path)
}

func (l loader) UnloadAdapter(ctx context.Context, name string) error {
	c := client.Call{Route: "/v1/unload_lora_adapter", Hint: loraHint, Body: client.Object(map[string]any{"lora_name": name})}
	return llm.UnloadAdapter(ctx, l.conn, c, name)
}

// CheckAdapters asks to load an adapter with no name, which a server that has the route refuses.
func (l loader) CheckAdapters(ctx context.Context, rank int) error {
	err := l.conn.Do(ctx, loadCall("", ""))
	if fault.IsTransient(err) || errors.Is(err, client.ErrNoRoute) {
		return err
	}
	if rank == 0 {
		return nil
	}
	flags, _ := l.flags(ctx) // a server that does not tell passes
	if most := flags.LoRA.MaxRank; most > 0 && most < rank {
		return fault.Inputf("trainer.lora_rank is %d, but %s was started with --max-lora-rank %d", rank, l.conn, most)
	}
	return nil
}

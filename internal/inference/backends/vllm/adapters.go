package vllm

import (
	"context"
	"errors"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

const loraHint = "the server must see the adapter's folder, and vLLM needs --enable-lora and VLLM_ALLOW_RUNTIME_LORA_UPDATING=1"

func loadCall(name, path string) client.Call {
	return client.Call{Route: "/v1/load_lora_adapter", Hint: loraHint, Body: client.Object(map[string]any{"lora_name": name, "lora_path": path})}
}

// LoadAdapter refuses a name that another path has taken, because vLLM's prefix cache goes by the name.
func (l loader) LoadAdapter(ctx context.Context, name, path string) error {
	return l.changeAdapters(ctx, loadCall(name, path), func(models client.Models) error {
		m, listed := models.Find(name)
		switch {
		case !listed:
			return fault.Errorf(fault.Transient, "the adapter %q is not in the list of models after loading", name)
		case m.Root != path:
			return fault.Errorf(fault.Fatal, "the name %q is already served from %s, not %s; unload it or restart the server", name, m.Root, path)
		}
		return nil
	})
}

func (l loader) UnloadAdapter(ctx context.Context, name string) error {
	c := client.Call{Route: "/v1/unload_lora_adapter", Hint: loraHint, Body: client.Object(map[string]any{"lora_name": name})}
	return l.changeAdapters(ctx, c, func(models client.Models) error {
		if _, listed := models.Find(name); listed {
			return fault.Errorf(fault.Transient, "the adapter %q is still in the list of models after unloading", name)
		}
		return nil
	})
}

// changeAdapters lets the list of models decide, since vLLM refuses a change that it has already made.
func (l loader) changeAdapters(ctx context.Context, c client.Call, check func(client.Models) error) error {
	return l.conn.Retry(ctx, c.Route, func(ctx context.Context) error {
		sendErr := l.conn.Do(ctx, c)
		if fault.IsTransient(sendErr) {
			return sendErr
		}
		models, err := l.conn.Models(ctx)
		if err != nil {
			return err
		}
		err = check(models)
		if fault.IsTransient(err) && sendErr != nil {
			return sendErr
		}
		return err
	})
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

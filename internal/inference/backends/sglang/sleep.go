package sglang

import (
	"context"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
)

// losesWeights reports whether the server wakes with whatever its GPU's memory
// then holds. It says nothing of that, and samples from it.
func (f flags) losesWeights() bool { return f.MemorySaver != nil && *f.MemorySaver && !f.Backup }

func (l loader) CheckSleep(ctx context.Context, discard bool) error {
	started, err := l.usable(ctx)
	switch {
	case err != nil:
		return err
	case started.MemorySaver != nil && !*started.MemorySaver:
		return fault.Inputf("%s would keep its GPU while asleep; the colocated placement needs SGLang's --enable-memory-saver", l.conn)
	case !discard && started.losesWeights():
		return fault.Inputf("%s would lose its weights while asleep; the colocated placement with LoRA needs SGLang's --enable-weights-cpu-backup", l.conn)
	}
	return nil
}

// Sleep pauses first. SGLang would run a request on memory that it has
// released, and only the pause shows that it sleeps.
func (l loader) Sleep(ctx context.Context, discard bool) error {
	if err := l.CheckSleep(ctx, discard); err != nil { // it may have restarted with other flags
		return err
	}
	if err := l.Pause(ctx); err != nil {
		return err
	}
	return l.whenIdle(ctx, call("/release_memory_occupation", object{}))
}

// Wake never ends a pause.
func (l loader) Wake(ctx context.Context, part llm.Memory) error {
	switch part {
	case llm.WeightMemory:
		return l.takeBack(ctx, "weights")
	case llm.CacheMemory:
		return l.takeBack(ctx, "kv_cache", "cuda_graph")
	}
	if err := l.wakeWeights(ctx); err != nil {
		return err
	}
	return l.Wake(ctx, llm.CacheMemory)
}

func (l loader) takeBack(ctx context.Context, tags ...string) error {
	return l.conn.Do(ctx, call("/resume_memory_occupation", object{"tags": tags}))
}

// wakeWeights is for weights that no Reload will follow. Nothing shows whether
// another client has released them, so it reads them again if that would have lost them.
func (l loader) wakeWeights(ctx context.Context) error {
	started, err := askFlags(ctx, l.conn)
	if err != nil {
		return err
	}
	if !started.losesWeights() {
		return l.takeBack(ctx, "weights")
	}
	now, err := askPresent(ctx, l.conn)
	if err != nil {
		return err
	}
	if replicas.Label(now.Label) != "" { // these need not have come from a folder
		return fault.Inputf("%s is paused, and has lost the weights labelled %.100q if it also sleeps; "+
			"restart it, or POST /continue_generation if it does not", l.conn, now.Label)
	}
	if err := l.takeBack(ctx, "weights"); err != nil {
		return err
	}
	return l.Reload(ctx, now.Path)
}

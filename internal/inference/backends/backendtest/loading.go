package backendtest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/inference/weights"
	"github.com/memroll/memroll/internal/runfolder"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

// A training publishes weights through a pool.
type training struct {
	*checker
	t       testing.TB
	dir     string
	loader  *weights.Loader
	pool    *replicas.Pool
	version int
	tensors map[string][]byte // of the last full weights
	served  replicas.Weights
}

func (c *checker) loading(t testing.TB, l llm.Loader) error {
	ctx, log := t.Context(), slog.New(slog.DiscardHandler)
	base, err := c.server.Model(ctx, "")
	if err != nil {
		return err
	}
	r := &training{checker: c, t: t, dir: t.TempDir()}
	r.loader = weights.New([]*llm.Server{c.server}, base, r.dir)
	r.loader.InFlight = true
	patches := filepath.Join(r.dir, "patches")
	r.loader.Patches = &weights.Patches{
		Dir: patches, Path: patches, Log: log, Has: func(int64) bool { return true },
		Whole: func(_ context.Context, version int64) (string, error) { return r.folder(int(version)), nil },
	}
	r.pool = replicas.New([]replicas.Server{{Server: c.server}}, replicas.Options{
		Weights: r.loader.Start(), Concurrency: 1, Probe: request("probe", 1), StallTimeout: time.Minute, Log: log,
	})
	defer r.pool.Close()

	steps := []string{"full", "full", "full"}
	if _, ok := l.(llm.Freezer); ok {
		steps = append(steps, "in flight")
	}
	if _, ok := l.(llm.Patcher); ok {
		steps = append(steps, "patch")
	}
	steps = append(steps, "own")
	if _, ok := l.(llm.Sleeper); ok {
		steps = append(steps, "sleep", "full", "sleep", "full", "sleep", "full")
	}
	if _, ok := l.(llm.AdapterLoader); ok {
		steps = append(steps, "adapter", "adapter", "adapter")
	}
	for i, step := range steps {
		err := r.take(ctx, step)
		if err == nil && step != "sleep" {
			err = r.check(ctx, l, base.Root)
		}
		if err != nil {
			return fmt.Errorf("loading, step %d (%s): %w", i+1, step, err)
		}
	}
	return nil
}

func (r *training) folder(version int) string {
	return filepath.Join(r.dir, runfolder.CheckpointName(version))
}

func (r *training) take(ctx context.Context, step string) (err error) {
	switch step {
	case "sleep":
		return r.pool.Suspend(ctx, r.loader)
	case "in flight":
		return r.inFlight(ctx)
	case "patch":
		reloads := r.sim.Requests("/collective_rpc")
		if err := r.take(ctx, "full"); err != nil || r.sim.Requests("/collective_rpc") > reloads {
			return errors.Join(err, errors.New("the version did not come as a patch"))
		}
		return nil
	case "own":
		r.served = r.loader.Start()
		return r.pool.Publish(ctx, r.served, r.loader)
	}
	r.version++
	dir := r.folder(r.version)
	r.tensors = simtest.SaveVersion(r.t, r.dir, r.version)
	if step == "adapter" {
		if err := os.WriteFile(filepath.Join(dir, "adapter_config.json"), nil, 0o666); err != nil {
			return err
		}
	}
	r.served, err = r.loader.Checkpoint(int64(r.version), dir, dir)
	if err != nil {
		return err
	}
	return r.pool.Publish(ctx, r.served, r.loader)
}

// inFlight loads a version from within a completion, which a load that drains would wait for in vain.
func (r *training) inFlight(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	before, loaded := r.served.Version, make(chan error, 1)
	load := func() { loaded <- r.take(ctx, "full") }
	r.meanwhile.Store(&load)
	got, err := r.pool.NewSession(1).Sample(ctx, request("who?", 100), time.Minute)
	if r.meanwhile.Swap(nil) == nil {
		err = errors.Join(err, <-loaded)
	}
	if err != nil || got.Version != before || len(got.Labels) != 2 {
		return errors.Join(err, fmt.Errorf("a reply that spans two versions has the version %d and the labels %q", got.Version, got.Labels))
	}
	return nil
}

func (r *training) check(ctx context.Context, l llm.Loader, own string) error {
	w := r.served
	got, err := r.pool.NewSession(1).Sample(ctx, request("who?", 100), time.Minute)
	if w.Path != "" {
		own = w.Path
	}
	if err != nil || !strings.HasSuffix(got.Text, " "+filepath.Base(own)+"\n") {
		return errors.Join(err, fmt.Errorf("after loading %s, the reply is from stale weights: %q", own, got.Text))
	}
	if label, err := l.Label(ctx); err != nil || replicas.Label(label) != w.Label || len(r.sim.Adapters()) > 2 {
		return errors.Join(err, fmt.Errorf("the server has the label %q and the adapters %v", label, r.sim.Adapters()))
	}
	if w.Reloaded && !reflect.DeepEqual(r.sim.Tensors(), r.tensors) {
		return fmt.Errorf("the server has the tensors %v, not %v", r.sim.Tensors(), r.tensors)
	}
	return nil
}

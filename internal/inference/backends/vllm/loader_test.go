package vllm_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestMissingRoutes(t *testing.T) {
	s, _ := clienttest.Simulate(t, simvllm.Options{Missing: []string{"/tokenize", "/health", "/pause", "/v1/load_lora_adapter", "/weight_info"}})
	llama, _ := clienttest.Scripted(t, "", clienttest.Always(200, `{"tokens":[]}`))
	ctx := t.Context()
	for text, err := range map[string]error{
		"404":                              clienttest.Only(s.Tokenize(ctx, "sim", "a")),
		"no tokens":                        clienttest.Only(llama.Tokenize(ctx, "sim", "a")),
		"VLLM_SERVER_DEV_MODE":             s.Pause(ctx),
		"VLLM_ALLOW_RUNTIME_LORA_UPDATING": s.LoadAdapter(ctx, "a", "/a"),
		"/weight_info":                     clienttest.Only(s.Label(ctx)),
	} {
		if clienttest.ExpectError(t, err, fault.Fatal, text); !errors.Is(err, client.ErrNoRoute) {
			t.Errorf("%v is not ErrNoRoute", err)
		}
	}
	if err := s.Health(ctx); err != nil {
		t.Error(err)
	}
	s, _ = clienttest.Simulate(t, simvllm.Options{})
	if _, err := s.Tokenize(ctx, "absent", "a"); err == nil || errors.Is(err, client.ErrNoRoute) {
		t.Errorf("an unknown model gave %v", err)
	}
}

func TestControlCallsSurviveALostReply(t *testing.T) {
	var mu sync.Mutex
	lose := map[string]bool{}
	s, sim := clienttest.Simulate(t, simvllm.Options{
		Policy: func(c simvllm.Call) string { return c.Weights },
		Fault: func(c simvllm.Call) simvllm.Fault {
			mu.Lock()
			defer mu.Unlock()
			if lose[c.Path] = !lose[c.Path]; lose[c.Path] && c.Path != "/v1/models" {
				return simvllm.Reset
			}
			return simvllm.NoFault
		},
	})
	ctx := t.Context()
	serves := func(model, weights string) error {
		r := clienttest.Request()
		r.Model, r.CacheSalt = model, weights
		if reply, err := s.Tokens.Sample(ctx, r); err != nil || reply.Text != weights {
			return fmt.Errorf("%s gave %q, not %s: %w", model, reply.Text, weights, err)
		}
		return nil
	}
	is := func(want any) func(any, error) error {
		return func(got any, err error) error {
			if err != nil || got != want {
				return fmt.Errorf("got %v, not %v: %w", got, want, err)
			}
			return nil
		}
	}
	for i, err := range []error{
		s.LoadAdapter(ctx, "v1", "/1"), serves("v1", "/1"), s.UnloadAdapter(ctx, "v1"),
		s.Pause(ctx), is(true)(s.Paused(ctx)), s.Reload(ctx, "/2"), s.ResetCache(ctx),
		s.SetLabel(ctx, "2"), s.Resume(ctx), is(false)(s.Paused(ctx)), is("2")(s.Label(ctx)), serves("sim", "/2"),
		s.Sleep(ctx, true), s.Wake(ctx, llm.WeightMemory), is(true)(s.Paused(ctx)), s.Reload(ctx, "/3"),
		s.Wake(ctx, llm.WeightMemory), s.Wake(ctx, llm.CacheMemory), is(false)(s.Paused(ctx)), serves("sim", "/3"),
		s.Sleep(ctx, false), s.Wake(ctx, llm.AllMemory), serves("sim", "/3"),
	} {
		if err != nil {
			t.Errorf("step %d: %v", i, err)
		}
	}
	if len(sim.Adapters()) > 0 || len(sim.Violations()) > 0 {
		t.Errorf("adapters %v, violations %q", sim.Adapters(), sim.Violations())
	}
}

func TestAnAdapterIsConfirmedBeforeUse(t *testing.T) {
	s, _ := clienttest.Simulate(t, simvllm.Options{})
	if err := s.LoadAdapter(t.Context(), "v1", "/old"); err != nil {
		t.Fatal(err)
	}
	clienttest.ExpectError(t, s.LoadAdapter(t.Context(), "v1", "/new"), fault.Fatal, "already served from /old")

	s, _ = clienttest.Scripted(t, clienttest.OpenAIModels, clienttest.Always(200, "Success"))
	clienttest.ExpectError(t, s.LoadAdapter(t.Context(), "v1", "/1"), fault.Transient, "not in the list")
	clienttest.ExpectError(t, s.UnloadAdapter(t.Context(), "m"), fault.Transient, "still in the list")
}

func TestACacheThatStaysInUseIsAnError(t *testing.T) {
	s, _ := clienttest.Scripted(t, "", clienttest.Always(200, `{"success":false}`))
	clienttest.ExpectError(t, s.ResetCache(t.Context()), fault.Transient, "still in use (after 3 attempts)")
	if s, _ = clienttest.Scripted(t, "", clienttest.Always(200, "")); s.ResetCache(t.Context()) != nil {
		t.Error("an older release's empty reply was refused")
	}
}

package client_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestModel(t *testing.T) {
	const (
		base    = `{"id":"base","root":"/base","parent":null,"max_model_len":99}`
		alias   = `{"id":"alias","root":"/base","max_model_len":99}`
		adapter = `{"id":"v1","root":"/1","parent":"base","max_model_len":null}`
		other   = `{"id":"other:latest"}`
		embeds  = `{"id":"embeds"}`
	)
	serve := func(cards ...string) *client.Server {
		s, _ := scripted(t, `{"data":[`+strings.Join(cards, ",")+`]}`, func(body string) (int, string) {
			if strings.Contains(body, `"embeds"`) {
				return 200, `{"data":[{"index":0,"embedding":[1]}]}`
			}
			return 400, ""
		})
		return s
	}
	for _, tc := range []struct {
		s    *client.Server
		name string
		want client.Model
	}{
		{serve(base, alias, adapter), "", client.Model{ID: "base", Root: "/base", MaxLen: 99}},
		{serve(base, adapter, embeds), "", client.Model{ID: "base", Root: "/base", MaxLen: 99}},
		{serve(adapter, base), "v1", client.Model{ID: "v1", Root: "/1", Parent: "base", MaxLen: 99}},
		{serve(base, other), "other", client.Model{ID: "other"}},
	} {
		if got, err := tc.s.Model(t.Context(), tc.name); got != tc.want || err != nil {
			t.Errorf("Model(%q) = %+v, %v", tc.name, got, err)
		}
	}
	if got, err := serve(base, adapter, embeds).EmbeddingModel(t.Context(), ""); got != "embeds" || err != nil {
		t.Errorf("EmbeddingModel = %q, %v", got, err)
	}
	for text, err := range map[string]error{
		`"v2" is not served; the server has base, v1`:              only(serve(base, adapter).Model(t.Context(), "v2")),
		"name the model to use; the server has base, other:latest": only(serve(base, other).Model(t.Context(), "")),
		"the server has nothing":                                   only(serve().Model(t.Context(), "")),
		"no model here gives embeddings":                           only(serve(base).EmbeddingModel(t.Context(), "")),
		"and 92 more":                                              only(serve(slices.Repeat([]string{other}, 100)...).EmbeddingModel(t.Context(), "")),
	} {
		if expectError(t, err, fault.Fatal, text); !fault.IsInput(err) {
			t.Errorf("%v is not an input error", err)
		}
	}
}

func TestMissingRoutes(t *testing.T) {
	s, _ := simulate(t, simvllm.Options{Missing: []string{"/tokenize", "/health", "/pause", "/v1/load_lora_adapter", "/weight_info"}})
	llama, _ := scripted(t, "", always(200, `{"tokens":[]}`))
	ctx := t.Context()
	for text, err := range map[string]error{
		"404":                              only(s.Tokenize(ctx, "sim", "a")),
		"no tokens":                        only(llama.Tokenize(ctx, "sim", "a")),
		"VLLM_SERVER_DEV_MODE":             s.Pause(ctx),
		"VLLM_ALLOW_RUNTIME_LORA_UPDATING": s.LoadAdapter(ctx, "a", "/a"),
		"/weight_info":                     only(s.WeightVersion(ctx)),
	} {
		if expectError(t, err, fault.Fatal, text); !errors.Is(err, client.ErrNoRoute) {
			t.Errorf("%v is not ErrNoRoute", err)
		}
	}
	if err := s.Health(ctx); err != nil {
		t.Error(err)
	}
	s, _ = simulate(t, simvllm.Options{})
	if _, err := s.Tokenize(ctx, "absent", "a"); err == nil || errors.Is(err, client.ErrNoRoute) {
		t.Errorf("an unknown model gave %v", err)
	}
}

func TestControlCallsSurviveALostReply(t *testing.T) {
	var mu sync.Mutex
	lose := map[string]bool{}
	s, sim := simulate(t, simvllm.Options{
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
		r := request()
		r.Model, r.CacheSalt = model, weights
		if reply, err := s.Complete(ctx, r); err != nil || reply.Text != weights {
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
		s.Pause(ctx), is(true)(s.IsPaused(ctx)), s.ReloadWeights(ctx, "/2"), s.ResetPrefixCache(ctx),
		s.SetWeightVersion(ctx, "2"), s.Resume(ctx), is(false)(s.IsPaused(ctx)), is("2")(s.WeightVersion(ctx)), serves("sim", "/2"),
		s.Sleep(ctx, 2), s.Wake(ctx, "weights"), is(true)(s.IsSleeping(ctx)), s.ReloadWeights(ctx, "/3"),
		s.Wake(ctx, "weights", "kv_cache"), is(false)(s.IsSleeping(ctx)), serves("sim", "/3"),
		s.Sleep(ctx, 1), s.Wake(ctx), serves("sim", "/3"),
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
	s, _ := simulate(t, simvllm.Options{})
	if err := s.LoadAdapter(t.Context(), "v1", "/old"); err != nil {
		t.Fatal(err)
	}
	expectError(t, s.LoadAdapter(t.Context(), "v1", "/new"), fault.Fatal, "already served from /old")

	s, _ = scripted(t, openAIModels, always(200, "Success"))
	expectError(t, s.LoadAdapter(t.Context(), "v1", "/1"), fault.Transient, "not in the list")
	expectError(t, s.UnloadAdapter(t.Context(), "m"), fault.Transient, "still in the list")
}

func TestACacheThatStaysInUseIsAnError(t *testing.T) {
	s, _ := scripted(t, "", always(200, `{"success":false}`))
	expectError(t, s.ResetPrefixCache(t.Context()), fault.Transient, "still in use (after 3 attempts)")
	if s, _ = scripted(t, "", always(200, "")); s.ResetPrefixCache(t.Context()) != nil {
		t.Error("an older release's empty reply was refused")
	}
}

package backends_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/backendtest"
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/backends/vllm"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestEveryKindKeepsTheContract(t *testing.T) {
	for _, kind := range []llm.Kind{vllm.Kind, chat.Kind} {
		t.Run(string(kind.API), func(t *testing.T) { backendtest.Run(t, kind, nil) })
	}
}

// recorder keeps the failures of a contract test.
type recorder struct {
	testing.TB
	failures string
}

func (r *recorder) Error(args ...any)                 { r.failures += fmt.Sprintln(args...) }
func (r *recorder) Errorf(format string, args ...any) { r.Error(fmt.Sprintf(format, args...)) }

type samplerFunc func(context.Context, llm.Request) (llm.Reply, error)

func (f samplerFunc) Sample(ctx context.Context, r llm.Request) (llm.Reply, error) { return f(ctx, r) }

// spoiling returns vLLM's kind with a fault before or after each sample.
func spoiling(before func(*llm.Request), after func(*llm.Reply, *error)) llm.Kind {
	kind := vllm.Kind
	kind.NewSampler = func(conn *client.Server) llm.Sampler {
		return samplerFunc(func(ctx context.Context, r llm.Request) (llm.Reply, error) {
			if before != nil {
				before(&r)
			}
			reply, err := vllm.Kind.NewSampler(conn).Sample(ctx, r)
			if after != nil {
				after(&reply, &err)
			}
			return reply, err
		})
	}
	return kind
}

func loading(wrap func(llm.Loader) llm.Loader) llm.Kind {
	kind := vllm.Kind
	kind.NewLoader = func(conn *client.Server) llm.Loader { return wrap(vllm.Kind.NewLoader(conn)) }
	return kind
}

type neverReloads struct{ llm.Loader }

func (neverReloads) Reload(context.Context, string) error { return nil }

type neverLabels struct{ llm.Loader }

func (neverLabels) SetLabel(context.Context, string) error { return nil }

func TestTheContractCatchesRealFaults(t *testing.T) {
	const wrong = "not the server's own"
	for name, tc := range map[string]struct {
		kind llm.Kind
		want string
	}{
		"ids encoded from the text": {spoiling(nil, func(r *llm.Reply, _ *error) { r.IDs = simvllm.Bytes{}.Encode(nil, r.Text, nil) }), wrong},
		"no logprobs":               {spoiling(nil, func(r *llm.Reply, _ *error) { r.Logprobs = nil }), wrong},
		"logprobs of zero":          {spoiling(nil, func(r *llm.Reply, _ *error) { clear(r.Logprobs) }), wrong},
		"a seed through a float":    {spoiling(func(r *llm.Request) { r.Seed = int64(float64(r.Seed)) }, nil), wrong},
		"no salt":                   {spoiling(func(r *llm.Request) { r.CacheSalt = "" }, nil), wrong},
		"no checks":                 {spoiling(nil, func(_ *llm.Reply, err *error) { *err = nil }), "lacks logprobs was returned"},
		"no reload":                 {loading(func(l llm.Loader) llm.Loader { return neverReloads{l} }), "stale weights"},
		"no label":                  {loading(func(l llm.Loader) llm.Loader { return neverLabels{l} }), "loading, step 1"},
	} {
		r := &recorder{TB: t}
		backendtest.Run(r, tc.kind, nil)
		if !strings.Contains(r.failures, tc.want) {
			t.Errorf("%s: want %q, got %q", name, tc.want, r.failures)
		}
	}
}

func TestAKindTakesOnlyTheServersThatItOwnsAndOnlyUnderItsAPI(t *testing.T) {
	own := spoiling(nil, func(r *llm.Reply, _ *error) { r.Text = "own" })
	own.Owner, own.NewLoader = "own", loading(func(l llm.Loader) llm.Loader { return neverReloads{l} }).NewLoader
	kinds := append([]llm.Kind{own}, backends.Kinds...)
	for _, owner := range []string{"own", "vllm"} {
		for _, api := range []llm.API{llm.Tokens, llm.Chat} {
			conn, _ := clienttest.Simulate(t, simvllm.Options{Owner: owner})
			s := llm.NewServer(conn.Server, api, kinds)
			reply, err := s.Sample(t.Context(), clienttest.Request())
			if err != nil || (reply.Text == "own") != (owner == "own" && api == llm.Tokens) {
				t.Errorf("%s under %s: %q, %v", owner, api, reply.Text, err)
			}
			// The owner's loader serves either API, and does not borrow what it lacks.
			controls, _ := s.Controls(t.Context())
			if err := controls.CheckSleep(t.Context(), false); errors.Is(err, client.ErrNoRoute) != (owner == "own") {
				t.Errorf("%s under %s: %v", owner, api, err)
			}
		}
	}
}

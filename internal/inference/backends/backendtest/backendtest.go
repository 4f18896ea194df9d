// Package backendtest holds a kind of server to the contracts of package llm,
// against a simulated server. It needs no model and no GPU.
package backendtest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

// Run fails the test unless all of these hold:
//
//   - The prompt, seed, temperature and budget reach the server, and so does the cache salt.
//   - A reply has the server's own text, finish reason, ids and logprobs.
//   - A reply that was aborted, cut, capped, or lacks ids or logprobs is never returned.
//   - After each load, every reply is from the new weights, and the server has their label.
//     This includes adapters and loads after sleep, if the kind has them.
//   - With an [llm.Freezer], a request outlasts a load, and has the version that began it.
//   - With an [llm.Patcher], patches give the checkpoint's bytes, also after sleep.
//
// The simulated server speaks vLLM's protocol and OpenAI's. For another, front
// returns a handler that translates it into those; otherwise it may be nil.
func Run(t testing.TB, kind llm.Kind, front func(sim http.Handler) http.Handler) {
	t.Helper()
	c := &checker{}
	c.sim = simvllm.New(simvllm.Options{Owner: kind.Owner, Weights: "/start", OutputCeiling: 200, SparseDisk: true, Policy: c.describe, Fault: c.fault})
	var handler http.Handler = c.sim
	if front != nil {
		handler = front(c.sim)
	}
	conn := clienttest.Connect(t, clienttest.Listen(t, handler), clienttest.Quick).Server
	c.server = llm.NewServer(conn, kind.API, []llm.Kind{kind})
	err := errors.Join(c.sampling(t.Context()), c.faults(t.Context()))
	if err == nil && kind.NewLoader != nil {
		err = c.loading(t, kind.NewLoader(conn))
	}
	if err != nil {
		t.Error(err)
	}
	if violations := c.sim.Violations(); len(violations) > 0 {
		t.Errorf("requests came out of order: %q", violations)
	}
}

type checker struct {
	server   *llm.Server
	sim      *simvllm.Server
	injected atomic.Int64 // the fault of every completion
	// meanwhile, if set, is called once in the middle of a completion.
	meanwhile atomic.Pointer[func()]
}

func (c *checker) fault(simvllm.Call) simvllm.Fault { return simvllm.Fault(c.injected.Load()) }

// describe writes a completion that shows what the server was asked, and which weights answered.
func (c *checker) describe(call simvllm.Call) string {
	if do := c.meanwhile.Swap(nil); do != nil {
		(*do)()
	}
	return fmt.Sprintln(call.Prompt, call.Seed, call.Temperature, call.MaxTokens, call.CacheSalt, filepath.Base(call.Weights))
}

func request(prompt string, maxTokens int) llm.Request {
	return llm.Request{
		Model: "sim", User: prompt, PromptIDs: simvllm.Bytes{}.Encode(nil, prompt, nil), Seed: 1<<62 + 1, CacheSalt: "salt",
		Sampling: trainer_bridge.Sampling{Temperature: 0.5, MaxTokens: maxTokens},
	}
}

// expected asks the simulated server itself, past the kind and its front.
func (c *checker) expected(r llm.Request) llm.Reply {
	fields := r.Fields()
	fields["prompt"], fields["logprobs"], fields["return_token_ids"] = r.PromptIDs, 0, true
	w := httptest.NewRecorder()
	c.sim.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/v1/completions", bytes.NewReader(client.Object(fields))))
	var reply struct {
		Choices [1]struct {
			Text     string
			Reason   string  `json:"finish_reason"`
			IDs      []int32 `json:"token_ids"`
			Logprobs struct {
				Sampled []float32 `json:"token_logprobs"`
			}
		}
	}
	_ = json.Unmarshal(w.Body.Bytes(), &reply) // an empty reply equals none that a kind returns
	choice := reply.Choices[0]
	if !c.server.API.HasIDs() {
		return llm.Reply{Text: choice.Text, FinishReason: choice.Reason}
	}
	return llm.Reply{Text: choice.Text, FinishReason: choice.Reason, IDs: choice.IDs, Logprobs: choice.Logprobs.Sampled}
}

func same(got, want llm.Reply) bool {
	got.Labels, got.CachedTokens, got.PromptTokens = nil, nil, 0 // a kind need not know them
	return reflect.DeepEqual(got, want)
}

func (c *checker) sampling(ctx context.Context) error {
	for _, r := range []llm.Request{request(`Où "est" 利马?`, 100), request("This one is cut short.", 5)} {
		got, err := c.server.Sample(ctx, r)
		if want := c.expected(r); err != nil || !same(got, want) {
			return errors.Join(err, fmt.Errorf("the reply is not the server's own:\n got %+v\nwant %+v", got, want))
		}
	}
	return nil
}

func (c *checker) faults(ctx context.Context) (problems error) {
	r := request("hello", 100)
	want := c.expected(r)
	for name, fault := range map[string]simvllm.Fault{
		"is aborted": simvllm.Abort, "is cut": simvllm.CutJSON, "is an error": simvllm.Status500, "lacks ids": simvllm.NoIDs,
		"lacks logprobs": simvllm.NoLogprobs, "lacks one logprob": simvllm.LengthMismatch,
	} {
		c.injected.Store(int64(fault))
		if got, err := c.server.Sample(ctx, r); err == nil && !same(got, want) {
			problems = errors.Join(problems, fmt.Errorf("a reply that %s was returned: %+v", name, got))
		}
	}
	c.injected.Store(int64(simvllm.NoFault))
	if _, err := c.server.Sample(ctx, request(strings.Repeat("long ", 50), 300)); err == nil {
		problems = errors.Join(problems, errors.New("a reply that the server's own cap ended was returned"))
	}
	return problems
}

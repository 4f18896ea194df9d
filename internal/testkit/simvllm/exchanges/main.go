// Exchanges drives the model client against the simulated vLLM on loopback, on
// every route. It prints each request and reply as a line of JSON, so that both
// can be validated against the models in vLLM's source. With the argument
// sglang, it does so for SGLang.
//
// A line has "method", "path" (with its query), "authorization", "request",
// "status" and "response". A body is its JSON value, a string if it is not JSON,
// or null if it is empty.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

func main() {
	play := run
	if slices.Contains(os.Args[1:], "sglang") {
		play = runSGLang
	}
	if err := play(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "exchanges:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer) error {
	sim := simvllm.New(simvllm.Options{
		MaxLen: 256, EmbedSize: 8, EmbedModel: "embedder", Reasoning: true, CacheTokens: 1024, SparseDisk: true,
		Policy: func(simvllm.Call) string { return "<think>hm</think><answer>Lima</answer>" },
		Fault: func(c simvllm.Call) simvllm.Fault {
			return map[string]simvllm.Fault{"abort": simvllm.Abort, "fail": simvllm.Status500}[c.Prompt]
		},
	}).WithRerank(func(_, text string) float64 { return float64(len(text)) })
	listener := httptest.NewServer(record(sim, w))
	defer listener.Close()
	s, err := client.New(listener.URL, client.Options{Attempts: 1})
	if err != nil {
		return err
	}
	bySchema := schemaRequest()
	tokens, messages := backends.Open(s, llm.Tokens), backends.Open(s, llm.Chat)
	c, err := tokens.Controls(ctx)
	if err != nil {
		return err
	}
	ask, err := chat.Asker(ctx, messages, "")
	if err != nil {
		return err
	}
	return errors.Join(
		s.Health(ctx),
		only(tokens.Sample(ctx, request("sim", question, 64))),
		only(tokens.Sample(ctx, request("sim", question, 4))),
		refused(tokens.Sample(ctx, request("sim", "abort", 64))),
		refused(tokens.Sample(ctx, request("sim", "fail", 64))),
		refused(tokens.Sample(ctx, request("sim", strings.Repeat("x", 300), 64))),
		refused(tokens.Sample(ctx, request("absent", question, 64))),
		only(probe.LogprobMode(ctx, tokens, "sim", []int32{72, 105})),
		only(messages.Sample(ctx, request("sim", question, 64))),
		only(messages.Sample(ctx, request("sim", question, 8))),
		only(tokens.Sample(ctx, bySchema)),
		only(messages.Sample(ctx, bySchema)),
		only(ask(ctx, question)),
		only(s.EmbeddingModel(ctx, "")),
		only(s.Embed(ctx, "embedder", []string{"Ada lives in Lima.", "利马"}, true)),
		only(s.Rerank(ctx, "sim", question, []string{"Ada lives in Lima.", "利马"})),
		only(c.Tokenize(ctx, "sim", question)),
		only(c.OutputLimit(ctx)),
		c.CheckAdapters(ctx, 8),
		c.LoadAdapter(ctx, "v1", "/run/checkpoints/1"),
		c.LoadAdapter(ctx, "v1", "/run/checkpoints/1"),
		only(tokens.Sample(ctx, request("v1", question, 64))),
		c.UnloadAdapter(ctx, "v1"),
		c.UnloadAdapter(ctx, "v1"),
		only(c.Paused(ctx)),
		c.Pause(ctx),
		c.Reload(ctx, "/run/checkpoints/2"),
		c.ResetCache(ctx),
		c.SetLabel(ctx, "2"),
		only(c.Label(ctx)),
		c.Resume(ctx),
		c.CheckPatches(ctx),
		c.Freeze(ctx),
		c.Reload(ctx, "."),
		c.StartPatches(ctx, "/run/patches"),
		c.Patch(ctx, 0), // the checkpoint itself, so no file is read
		only(c.Checksum(ctx)),
		c.Resume(ctx),
		c.Sleep(ctx, true),
		only(c.Paused(ctx)),
		c.Wake(ctx, llm.WeightMemory),
		c.Reload(ctx, "/run/checkpoints/3"),
		c.Wake(ctx, llm.CacheMemory),
		c.Sleep(ctx, false),
		c.Wake(ctx, llm.AllMemory),
	)
}

const question = "Where does Ada live?"

func request(model, prompt string, maxTokens int) llm.Request {
	return llm.Request{
		Model: model, Seed: -1 << 63, CacheSalt: "run/" + model,
		Sampling:  trainer_bridge.Sampling{Temperature: 0.7, TopP: 1, RepetitionPenalty: 1, MaxTokens: maxTokens},
		PromptIDs: simvllm.Bytes{}.Encode(nil, prompt, nil), StopTokenIDs: []int32{2},
		System: "Be brief.", User: prompt, TemplateArgs: map[string]any{"enable_thinking": true},
	}
}

func schemaRequest() llm.Request {
	r := request("sim", question, 64)
	r.Schema = json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"],"additionalProperties":false}`)
	return r
}

func only[T any](_ T, err error) error { return err }

func refused[T any](_ T, err error) error {
	if err == nil {
		return errors.New("a call that should have failed succeeded")
	}
	return nil
}

func record(h http.Handler, out io.Writer) http.Handler {
	var mu sync.Mutex
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body) // a cut body fails the call
		r.Body = io.NopCloser(bytes.NewReader(request))
		response := httptest.NewRecorder()
		h.ServeHTTP(response, r)

		mu.Lock()
		defer mu.Unlock()
		if err := json.NewEncoder(out).Encode(map[string]any{
			"method": r.Method, "path": r.URL.RequestURI(), "authorization": r.Header.Get("Authorization"), "request": value(request),
			"status": response.Code, "response": value(response.Body.Bytes()),
		}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		maps.Copy(w.Header(), response.Header())
		w.WriteHeader(response.Code)
		_, _ = w.Write(response.Body.Bytes())
	})
}

func value(body []byte) any {
	switch {
	case len(body) == 0:
		return nil
	case json.Valid(body):
		return json.RawMessage(body)
	}
	return string(body)
}

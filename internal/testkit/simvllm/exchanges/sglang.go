package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/chat"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/testkit/simsglang"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

// runSGLang leaves a record that can be played, in order, to a real server with the same flags.
func runSGLang(ctx context.Context, w io.Writer) error {
	const key = "admin"
	engine := simvllm.New(simvllm.Options{
		Weights: "start", MaxLen: 256, EmbedSize: 8, LogprobMode: "processed", CacheTokens: 1024,
		Policy: func(simvllm.Call) string { return "<answer>Lima</answer>" },
		Fault:  func(c simvllm.Call) simvllm.Fault { return map[string]simvllm.Fault{"abort": simvllm.Abort}[c.Prompt] },
	})
	routes := http.NewServeMux()
	routes.Handle("/", simsglang.New(engine, simsglang.Options{AdminKey: key, MemorySaver: true, WeightsBackup: true, LoRARank: 8, PassiveHealth: true}))
	routes.Handle("/v1/embeddings", simsglang.New(engine, simsglang.Options{Embedding: true}))
	listener := httptest.NewServer(record(routes, w))
	defer listener.Close()
	s, err := client.New(listener.URL, client.Options{Attempts: 1, APIKey: key})
	keyless, keylessErr := client.New(listener.URL, client.Options{Attempts: 1})
	if err := errors.Join(err, keylessErr); err != nil {
		return err
	}
	tokens, messages := backends.Open(s, llm.Tokens), backends.Open(s, llm.Chat)
	c, err := tokens.Controls(ctx)
	locked, lockedErr := backends.Open(keyless, llm.Tokens).Controls(ctx)
	ask, askErr := chat.Asker(ctx, messages, "")
	if err := errors.Join(err, lockedErr, askErr); err != nil {
		return err
	}
	bySchema, filtered := schemaRequest(), request("sim", question, 64)
	filtered.Sampling.TopK, filtered.Sampling.TopP, filtered.Sampling.PresencePenalty = 20, 0.9, 1.5
	return errors.Join(
		s.Health(ctx),
		only(tokens.Sample(ctx, request("sim", question, 64))),
		only(tokens.Sample(ctx, request("sim", question, 4))),
		only(tokens.Sample(ctx, filtered)),
		only(tokens.Sample(ctx, request("sim", strings.Repeat("x", 192), 64))),
		refused(tokens.Sample(ctx, request("sim", strings.Repeat("x", 193), 64))),
		refused(tokens.Sample(ctx, request("sim", "abort", 64))),
		refused(tokens.Sample(ctx, request("absent", question, 64))),
		only(probe.LogprobMode(ctx, tokens, "sim", []int32{72, 105})),
		only(messages.Sample(ctx, request("sim", question, 64))),
		only(tokens.Sample(ctx, bySchema)),
		only(messages.Sample(ctx, bySchema)),
		only(ask(ctx, question)),
		only(s.Embed(ctx, "sim", []string{"Ada lives in Lima.", "利马"}, true)),
		only(c.Tokenize(ctx, "sim", question)),
		refused(locked.Paused(ctx)),
		c.CheckAdapters(ctx, 8),
		c.LoadAdapter(ctx, "v1", "/run/checkpoints/1"),
		c.LoadAdapter(ctx, "v1", "/run/checkpoints/1"),
		only(tokens.Sample(ctx, request("v1", question, 64))),
		only(messages.Sample(ctx, request("v1", question, 64))),
		only(c.Paused(ctx)),
		c.Freeze(ctx),
		only(c.Paused(ctx)),
		c.SetLabel(ctx, "loading"),
		c.Reload(ctx, "/run/checkpoints/2"),
		c.ResetCache(ctx),
		c.SetLabel(ctx, "2"),
		c.Resume(ctx),
		only(s.Models(ctx)),
		only(tokens.Sample(ctx, request("sim", question, 64))),
		c.UnloadAdapter(ctx, "v1"),
		c.UnloadAdapter(ctx, "v1"),
		c.Sleep(ctx, true),
		c.Wake(ctx, llm.WeightMemory),
		c.Reload(ctx, "/run/checkpoints/3"),
		c.Wake(ctx, llm.CacheMemory),
		only(c.Paused(ctx)),
		c.Sleep(ctx, false),
		c.Wake(ctx, llm.AllMemory),
		c.Resume(ctx),
		only(c.Paused(ctx)),
	)
}

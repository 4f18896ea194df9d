//go:build slow

package probe_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/inference/tokenizer"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trainer_bridge"
)

const realModel, realEmbedder = "HuggingFaceTB/SmolLM2-135M-Instruct", "sentence-transformers/all-MiniLM-L6-v2"

func serveLocally(t *testing.T, flags ...string) clienttest.Server {
	t.Helper()
	cmd := exec.Command(testenv.Python(t), append([]string{
		"-m", "memroll_trainer", "serve", "--model", realModel, "--port", "0", "--threads", "1", "--exit-with-stdin",
	}, flags...)...)
	cmd.Stderr = os.Stderr
	stdin, err1 := cmd.StdinPipe()
	stdout, err2 := cmd.StdoutPipe()
	if err := errors.Join(err1, err2, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		stdin.Close()
		_ = cmd.Wait()
	})
	var ready struct{ URL string }
	if err := json.NewDecoder(stdout).Decode(&ready); err != nil {
		t.Fatalf("the server did not start: %v", err)
	}
	return clienttest.Connect(t, ready.URL, client.Options{})
}

// The local server refuses any field that it does not implement, so this also
// holds the client's requests to it.
func TestAgainstARealModel(t *testing.T) {
	for mode, flags := range map[string][]string{
		"raw":       {"--embedding-model", realEmbedder},
		"processed": {"--logprobs-mode", "processed_logprobs"},
	} {
		t.Run(mode, func(t *testing.T) {
			s, ctx := serveLocally(t, flags...), t.Context()
			tokens, err := tokenizer.Load(ctx, realModel)
			if err != nil {
				t.Fatal(err)
			}
			options := probe.PolicyOptions{Tokenizer: tokens, Thorough: true,
				Request: llm.Request{Sampling: trainer_bridge.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1, MaxTokens: 64}}}
			report, checks := probe.Policy(ctx, s.Tokens, options)
			if expect(t, checks, "policy tokenizer", "ok", "equal"); report.LogprobMode != mode || report.Model.ID != realModel {
				t.Errorf("report = %+v", report)
			}
			_, checks = probe.Policy(ctx, s.Chat, options)
			expect(t, checks, "policy replies", "ok", "chat")

			if mode == "raw" {
				_, checks = probe.Embedder(ctx, s.Server, "")
				expect(t, checks, "embedder vectors", "ok", "384")
				return
			}
			if err := errors.Join(
				s.Pause(ctx), s.Reload(ctx, realModel), s.ResetCache(ctx), s.SetLabel(ctx, "7"), s.Resume(ctx), s.UnloadAdapter(ctx, "absent"),
				s.Sleep(ctx, true), s.Wake(ctx, llm.WeightMemory), s.Reload(ctx, realModel), s.Wake(ctx, llm.CacheMemory),
			); err != nil {
				t.Fatal(err)
			}
			version, err := s.Label(ctx)
			if report, _ := probe.Policy(ctx, s.Chat, options); version != "7" || err != nil || report.Err != nil {
				t.Errorf("version %q, %v; report = %+v", version, err, report)
			}
		})
	}
}

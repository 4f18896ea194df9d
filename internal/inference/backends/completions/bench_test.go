package completions_test

import (
	"bytes"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/backends/completions"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

// BenchmarkDecode reads a step's reply: 5,500 ids echoed, and 500 sampled.
func BenchmarkDecode(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	r := &llm.Request{Sampling: trainer_bridge.Sampling{Temperature: 1, MaxTokens: 4096}}
	for range 5500 {
		r.PromptIDs = append(r.PromptIDs, random.Int32N(1<<(7+random.IntN(11))))
	}
	body, prompt := completions.EncodeRequest(nil, r, r.Fields(), nil)
	sent := httptest.NewRecorder()
	sim := simvllm.New(simvllm.Options{Policy: func(simvllm.Call) string { return strings.Repeat("word\n", 100) }})
	sim.ServeHTTP(sent, httptest.NewRequest(http.MethodPost, "/v1/completions", bytes.NewReader(body)))
	for name, decode := range map[string]func([]byte) (llm.Reply, error){
		"cut":   func(data []byte) (llm.Reply, error) { return completions.DecodeReply(data, r, prompt, llm.Dialect{}) },
		"whole": func(data []byte) (llm.Reply, error) { return completions.ParseReply(data, r, r.PromptIDs) },
	} {
		b.Run(name, func(b *testing.B) {
			var data []byte
			for b.Loop() {
				data = append(data[:0], sent.Body.Bytes()...)
				if _, err := decode(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

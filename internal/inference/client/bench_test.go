package client_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

type transportFunc func(*http.Request) (*http.Response, error)

func (f transportFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// replaying returns a server with no network, whose every reply is the
// simulator's first, so that only the client's own work is measured.
func replaying(t testing.TB) clienttest.Server {
	s := clienttest.Connect(t, "127.0.0.1", client.Options{Attempts: 1})
	first := httptest.NewRecorder()
	s.SetTransport(transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.URL.Path == "/v1/models" {
			return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
		}
		if first.Body.Len() == 0 {
			simvllm.New(simvllm.Options{Policy: func(simvllm.Call) string { return strings.Repeat("word\n", 100) }}).ServeHTTP(first, r)
		}
		return &http.Response{StatusCode: first.Code, ContentLength: int64(first.Body.Len()), Body: io.NopCloser(bytes.NewReader(first.Body.Bytes()))}, nil
	}))
	return s
}

// step is a read step of a 200-document task: 5,500 ids out and echoed, and 500 back.
func step() llm.Request {
	random := rand.New(rand.NewPCG(1, 2))
	r := llm.Request{Model: "sim", CacheSalt: "v1", Sampling: trainer_bridge.Sampling{Temperature: 1, MaxTokens: 4096}}
	for range 5500 {
		r.PromptIDs = append(r.PromptIDs, random.Int32N(1<<(7+random.IntN(11))))
	}
	return r
}

func TestAllocationsDoNotGrowWithTheArrays(t *testing.T) {
	s := replaying(t)
	r := step()
	if n := testing.AllocsPerRun(20, func() {
		if _, err := s.Tokens.Sample(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}); n > 100 {
		t.Errorf("%v allocations in one call", n)
	}
}

func BenchmarkSample(b *testing.B) {
	s, r := replaying(b), step()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Tokens.Sample(b.Context(), r); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkEmbed is a step's five new entries and its query, at 1,024 floats each.
func BenchmarkEmbed(b *testing.B) {
	s := replaying(b)
	texts := strings.Split(strings.Repeat(strings.Repeat("word ", 30)+"|", 6), "|")[:6]
	b.ReportAllocs()
	for b.Loop() {
		if _, err := s.Embed(b.Context(), "sim", texts, true); err != nil {
			b.Fatal(err)
		}
	}
}

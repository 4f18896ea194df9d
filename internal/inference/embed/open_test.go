package embed_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestAServedEmbedderCachesByMegabytesAndRefusesVectorsOfAnotherSize(t *testing.T) {
	var sim atomic.Pointer[simvllm.Server]
	sim.Store(simvllm.New(simvllm.Options{EmbedSize: 100_000})) // two such vectors fit the cache
	url := clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { sim.Load().ServeHTTP(w, r) }))
	m, err := embed.Open(t.Context(), embed.Settings{URL: url, BatchSize: 1, Concurrency: 1, CacheMB: 1}, remote.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	before := sim.Load().Requests("/v1/embeddings")
	for _, text := range []string{"a", "b", "a", "c", "a", "b"} {
		if _, err := m.Embed(t.Context(), []string{text}); err != nil {
			t.Fatal(err)
		}
	}
	if sent := sim.Load().Requests("/v1/embeddings") - before; sent != 4 {
		t.Errorf("%d texts were sent, want 4", sent)
	}

	sim.Store(simvllm.New(simvllm.Options{EmbedSize: 64}))
	if _, err := m.Embed(t.Context(), []string{"d"}); !fault.IsFatal(err) || !strings.Contains(err.Error(), "from 100000 to 64") {
		t.Errorf("err = %v", err)
	}
}

package wire_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/reward"
)

// serve returns a simulated server that calls first before its first reply.
func serve(t *testing.T, first func()) string {
	sim := simvllm.New(simvllm.Options{Tokenizer: tokenizertest.New(t), Policy: func(simvllm.Call) string { return "OK" }})
	once := sync.OnceFunc(first)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		once()
		sim.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func settingsFor(t *testing.T, policy, embedder, judge func()) config.Config {
	c := config.Default()
	c.Policy.URLs, c.Embedder.URL, c.Judge.URL = []string{serve(t, policy)}, serve(t, embedder), serve(t, judge)
	c.Policy.Tokenizer, c.Reward.Metric = tokenizertest.Dir(t), reward.MetricJudge
	return c
}

func TestThePartsAreProbedSideBySide(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(3)
	all := make(chan struct{})
	go func() {
		arrived.Wait()
		close(all)
	}()
	// No server replies until each of them has been asked.
	meet := func() {
		arrived.Done()
		select {
		case <-all:
		case <-t.Context().Done():
		}
	}
	engine, err := wire.OpenEngine(t.Context(), settingsFor(t, meet, meet, meet), new(wire.Hooks), false, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()
	if engine.Options.Scorer.Judge == nil || engine.Spec.Embedder == embed.LexicalName {
		t.Errorf("the judge is %v and the embedder %s", engine.Options.Scorer.Judge, engine.Spec.Embedder)
	}
}

func TestOnlyTheWantedPartsAreOpened(t *testing.T) {
	unwanted := func() { t.Error("a server was called that was not wanted") }
	c := settingsFor(t, unwanted, func() {}, unwanted)
	var embedder embed.Model
	closeAll, err := wire.Open(t.Context(), &c, wire.Remote(&c, slog.New(slog.DiscardHandler)), wire.Want{Embedder: &embedder})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := embedder.Embed(t.Context(), []string{"one"}); err != nil {
		t.Error(err)
	}
	closeAll()
	if _, err := embedder.Embed(t.Context(), []string{"two"}); err == nil {
		t.Error("the embedder was not closed")
	}
}

func TestOnlyATokenizerThatIsMissingIsPutDownToTheServer(t *testing.T) {
	for _, chatTemplate := range []string{"", filepath.Join(t.TempDir(), "absent.jinja")} {
		_, server := simtest.Serve(t, simvllm.Options{Weights: t.TempDir()})
		c := config.Default()
		c.Policy.URLs, c.Policy.ChatTemplate = []string{server.URL}, chatTemplate
		_, err := wire.OpenEngine(t.Context(), c, new(wire.Hooks), false, slog.New(slog.DiscardHandler))
		if err == nil || strings.Contains(err.Error(), "where the server says") != (chatTemplate == "") {
			t.Errorf("with the chat template %q: %v", chatTemplate, err)
		}
	}
}

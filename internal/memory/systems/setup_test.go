package systems_test

import (
	"bufio"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/memory/memsys"
	"github.com/memroll/memroll/internal/memory/memsys/memsystest"
	"github.com/memroll/memroll/internal/memory/systems"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/wire"
	"github.com/memroll/memroll/task"
)

// bench is a registry over simulated servers that record their calls.
type bench struct {
	*testing.T
	config   config.Config
	policy   wire.Policy
	embedder embed.Model
	registry *wire.Systems
	log      strings.Builder

	mu    sync.Mutex
	calls []simvllm.Call
}

var defaults = sync.OnceValue(config.Default)

func newBench(t *testing.T, o simvllm.Options, settings ...string) *bench {
	b := &bench{T: t}
	c := with(t, defaults(), "env.chunk_documents=2", "env.top_k=2", "systems.top_k=2", "systems.dense_top_k=2", "systems.chunk_chars=48",
		"sampling.max_tokens=512", "policy.attempts=1", "embedder.attempts=1", "systems.reranker.attempts=1", "systems.http.attempts=1",
		"policy.urls="+b.serve(o), "policy.tokenizer="+tokenizertest.Dir(t))
	b.config = with(t, c, settings...)
	registry, err := wire.OpenSystems(t.Context(), b.config, slog.New(slog.NewTextHandler(&b.log, nil)), wire.Want{})
	if err != nil {
		t.Fatal(err)
	}
	b.registry, b.policy, b.embedder = registry, registry.Policy, registry.Embedder
	t.Cleanup(b.registry.Close)
	return b
}

func with(t *testing.T, c config.Config, settings ...string) config.Config {
	t.Helper()
	testenv.Set(t, &c, settings...)
	return c
}

// sharedWords stands for a reranker.
func sharedWords(query, text string) (n float64) {
	for word := range strings.FieldsSeq(query) {
		if slices.Contains(strings.Fields(text), word) {
			n++
		}
	}
	return n
}

func (b *bench) serve(o simvllm.Options) string { return b.serveReranker(o, sharedWords) }

func (b *bench) serveReranker(o simvllm.Options, score func(query, text string) float64) string {
	if o.Tokenizer = tokenizertest.New(b.T); o.Policy == nil {
		o.Policy = func(c simvllm.Call) string { return memsystest.Policy(c.Prompt) }
	}
	fault := o.Fault
	o.Fault = func(c simvllm.Call) simvllm.Fault {
		b.mu.Lock()
		defer b.mu.Unlock()
		if c.Prompt != "" { // and no look-up, which may come at any time
			b.calls = append(b.calls, c)
		}
		if fault == nil {
			return simvllm.NoFault
		}
		return fault(c)
	}
	server := httptest.NewServer(simvllm.New(o).WithRerank(score))
	b.Cleanup(server.Close)
	return server.URL
}

// heard returns the calls since it was last called.
func (b *bench) heard() []simvllm.Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	calls := b.calls
	b.calls = nil
	return calls
}

func (b *bench) build(name string, settings ...string) *systems.System {
	b.Helper()
	s, err := b.registry.Build(b.Context(), name, with(b.T, b.config, settings...))
	if err != nil {
		b.Fatal(err)
	}
	b.heard()
	return s
}

// held is a memory that has ingested a task.
type held struct {
	memsys.Memory
	*testing.T
	questions []string
	built     memsys.Usage
}

func (b *bench) ingest(s memsys.System, t task.Task) held {
	b.Helper()
	documents, questions := memsys.Visible(t)
	m, err := s.Open(b.Context(), memsys.Attempt{Place: 7, Questions: questions})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = m.Close() })
	built, err := m.Ingest(b.Context(), documents)
	if err != nil {
		b.Fatal(err)
	}
	return held{m, b.T, questions, built}
}

func (h held) try(i int) (memsys.Answer, error) {
	return h.Answer(h.Context(), memsys.Query{Index: i, Text: h.questions[i]})
}

func (h held) ask(i int) memsys.Answer {
	h.Helper()
	a, err := h.try(i)
	if err != nil {
		h.Fatal(err)
	}
	return a
}

func (h held) contents() memsys.Contents {
	h.Helper()
	c, err := h.Contents(h.Context())
	if err != nil {
		h.Fatal(err)
	}
	return c
}

func taskOf(question string, texts ...string) task.Task {
	t := task.Task{Questions: []task.Question{{Text: question}}}
	for _, text := range texts {
		t.Documents = append(t.Documents, task.Document{Text: text})
	}
	return t
}

func texts(units []memsys.Unit) (all []string) {
	for _, u := range units {
		all = append(all, u.Text)
	}
	return all
}

// exampleAdapter starts examples/http-system and returns its URL.
func exampleAdapter(t *testing.T) string {
	cmd := exec.CommandContext(t.Context(), testenv.Python(t), filepath.Join(testenv.Root(t), "examples", "http-system", "adapter.py"), "--port", "0")
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
	url, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(url)
}

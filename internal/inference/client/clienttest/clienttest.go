// Package clienttest has the scripted servers and the assertions that the tests
// of the client and of the kinds of server share.
package clienttest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/backends"
	"github.com/memroll/memroll/internal/inference/backends/vllm"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/trainer_bridge"
)

// A Server is one connection with both APIs, and vLLM's controls.
type Server struct {
	*client.Server
	llm.Controls
	Tokens, Chat *llm.Server
}

// Quick retries without waiting.
var Quick = client.Options{Attempts: 3, Backoff: time.Microsecond}

// Connect returns the server at url.
func Connect(t testing.TB, url string, o client.Options) Server {
	t.Helper()
	s, err := client.New(url, o)
	testenv.Must(t, err)
	t.Cleanup(s.Close)
	l := vllm.Kind.NewLoader(s)
	controls := llm.Controls{
		Loader: l, AdapterLoader: l.(llm.AdapterLoader), Sleeper: l.(llm.Sleeper),
		Freezer: l.(llm.Freezer), Patcher: l.(llm.Patcher), Inspector: l.(llm.Inspector),
	}
	return Server{s, controls, backends.Open(s, llm.Tokens), backends.Open(s, llm.Chat)}
}

// Listen serves h on loopback until the test ends, and returns its URL.
func Listen(t testing.TB, h http.Handler) string {
	listener := httptest.NewServer(h)
	t.Cleanup(listener.Close)
	return listener.URL
}

// Simulate connects to a new simulated vLLM.
func Simulate(t testing.TB, o simvllm.Options) (Server, *simvllm.Server) {
	sim := simvllm.New(o)
	return Connect(t, Listen(t, sim), Quick), sim
}

// A Script is a server that lists models and gives every other request to answer.
type Script struct {
	mu     sync.Mutex
	bodies []string
}

// OpenAIModels is the list of a hosted server.
const OpenAIModels = `{"data":[{"id":"m","owned_by":"openai"}]}`

// Scripted connects to a new [Script].
func Scripted(t *testing.T, models string, answer func(request string) (int, string)) (Server, *Script) {
	sc := &Script{}
	return Connect(t, Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			_, _ = io.WriteString(w, cmp.Or(models, OpenAIModels))
			return
		}
		body, _ := io.ReadAll(r.Body)
		sc.mu.Lock()
		sc.bodies = append(sc.bodies, string(body))
		sc.mu.Unlock()
		status, reply := answer(string(body))
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	})), Quick), sc
}

// Always gives every request the same answer.
func Always(status int, reply string) func(string) (int, string) {
	return func(string) (int, string) { return status, reply }
}

// Sent returns the bodies of the requests so far.
func (s *Script) Sent() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bodies
}

// Request is a small one that suits either API.
func Request() llm.Request {
	return llm.Request{
		Model: "sim", PromptIDs: []int32{7, 8, 9}, User: "hi",
		Sampling: trainer_bridge.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1, MaxTokens: 4},
	}
}

// ExpectError wants one line of that kind, which names the server and has the text.
func ExpectError(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) ||
		!strings.Contains(err.Error(), "http://127.0.0.1:") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the %v error %v\nwant one %v line that names the server and %q", fault.KindOf(err), err, kind, text)
	}
}

// ExpectJSON compares two objects, whatever the order of their fields.
func ExpectJSON(t *testing.T, got, want string) {
	t.Helper()
	canonical := func(text string) string {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &fields); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		sorted, _ := json.Marshal(fields)
		return string(sorted)
	}
	if got, want := canonical(got), canonical(want); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

// Only drops a result.
func Only[T any](_ T, err error) error { return err }

// Decoded returns a request's fields.
func Decoded(body string) (fields map[string]any) {
	_ = json.Unmarshal([]byte(body), &fields)
	return fields
}

// Refusing answers 400, in words that name nothing, to a request for which refuses is true.
func Refusing(refuses func(fields map[string]any) bool, reply string) func(string) (int, string) {
	return func(body string) (int, string) {
		if refuses(Decoded(body)) {
			return 400, `{"error":"no"}`
		}
		return 200, reply
	}
}

// AnyOf is true of a request with any of those fields.
func AnyOf(names ...string) func(map[string]any) bool {
	return func(fields map[string]any) bool {
		return slices.ContainsFunc(names, func(name string) bool { return fields[name] != nil })
	}
}

// Package simsglang is a simulated SGLang for tests. It has the routes and reply
// shapes of SGLang 1.0.1, before the engine of a simulated vLLM. That engine has
// the policy, the faults and the counts, under its own routes' paths, and keeps
// the record of requests that came out of order. The product never imports it.
package simsglang

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"

	"github.com/memroll/memroll/internal/inference/client"
)

// Options are SGLang's flags. It also behaves as under --enable-cache-report.
type Options struct {
	AdminKey      string // --admin-api-key; without one, the routes for weights are closed
	MemorySaver   bool   // --enable-memory-saver
	WeightsBackup bool   // --enable-weights-cpu-backup
	LoRARank      int    // --max-lora-rank, with --enable-lora unless it is 0
	Workers       int    // --tokenizer-worker-num, which it only reports
	Embedding     bool   // --is-embedding
	AutoTruncate  bool   // --allow-auto-truncate, for embeddings
	PassiveHealth bool   // SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=0
}

// A Server is an [http.Handler].
type Server struct {
	o      Options
	engine http.Handler
	routes *http.ServeMux
	start  client.Model

	mu       sync.Mutex
	path     string          // of the last reload
	resumed  chan struct{}   // nil unless it is paused
	released map[string]bool // by tag
	open     int             // generations that have passed the pause
}

// New returns a server before engine, which is a new simvllm.Server. For
// logprobs like SGLang's, its LogprobMode must be "processed".
func New(engine http.Handler, o Options) *Server {
	s := &Server{o: o, engine: engine, routes: http.NewServeMux(), released: map[string]bool{}}
	models, _ := s.listed(context.Background())
	s.start = models[0]
	for route, handle := range map[string]handler{
		"POST /v1/completions":      s.completions,
		"POST /v1/chat/completions": s.chat,
		"POST /v1/embeddings":       s.embeddings,
		"POST /tokenize":            s.tokenize,
		"GET /v1/models":            s.models,
		"GET /model_info":           s.modelInfo,
		"GET /server_info":          s.serverInfo,
		"GET /health":               s.health,
		"GET /ready":                s.ready,
	} {
		s.routes.Handle(route, handle)
	}
	for path, handle := range map[string]handler{
		"/pause_generation":          s.pause,
		"/continue_generation":       s.resume,
		"/update_weights_from_disk":  s.reload,
		"/update_weight_version":     s.setVersion,
		"/flush_cache":               s.flush,
		"/release_memory_occupation": s.release,
		"/resume_memory_occupation":  s.takeBack,
		"/load_lora_adapter":         s.changeAdapters,
		"/unload_lora_adapter":       s.changeAdapters,
	} {
		s.routes.Handle(path, s.admin(handle))
	}
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.routes.ServeHTTP(w, r) }

// admin guards a route. Only /flush_cache is open on a server with no key.
func (s *Server) admin(handle handler) handler {
	return func(r *request) reply {
		switch key := s.o.AdminKey; {
		case key == "" && r.URL.Path != "/flush_cache":
			return reply{http.StatusForbidden, fields{"error": "the server has no admin key"}}
		case key != "" && r.Header.Get("Authorization") != "Bearer "+key:
			return reply{http.StatusUnauthorized, fields{"error": "Unauthorized"}}
		case r.Method != http.MethodPost:
			return reply{http.StatusMethodNotAllowed, fields{"detail": "Method Not Allowed"}}
		}
		return handle(r)
	}
}

type fields = map[string]any

type request struct {
	*http.Request
	body map[string]json.RawMessage
}

// field returns the request's value of that name, or otherwise.
func field[T any](r *request, name string, otherwise T) T {
	_ = json.Unmarshal(r.body[name], &otherwise)
	return otherwise
}

// A reply's body is sent as JSON, unless it is bytes.
type reply struct {
	status int
	body   any
}

func ok(body any) reply { return reply{http.StatusOK, body} }

func refuse(status int, format string, args ...any) reply {
	return reply{status, fields{"object": "error", "message": fmt.Sprintf(format, args...), "type": "BadRequestError", "param": nil, "code": status}}
}

type handler func(*request) reply

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	q := &request{Request: r, body: map[string]json.RawMessage{}}
	data, err := io.ReadAll(r.Body)
	if err == nil && len(data) > 0 {
		err = json.Unmarshal(data, &q.body)
	}
	answer := refuse(http.StatusBadRequest, "invalid body: %v", err)
	if err == nil {
		answer = h(q)
	}
	w.WriteHeader(answer.status)
	if plain, isPlain := answer.body.([]byte); isPlain {
		_, _ = w.Write(plain)
		return
	}
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	_ = e.Encode(answer.body)
}

// ask sends the engine a GET, or a POST of body, and decodes its answer into
// result, which may be nil. If that fails, it returns the reply for the client.
// Where the engine drops the connection, it panics, which drops the client's.
func (s *Server) ask(ctx context.Context, path string, body, result any) (failure *reply) {
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		data, _ = json.Marshal(body) // it holds only strings and JSON
	}
	w := httptest.NewRecorder()
	s.engine.ServeHTTP(w, httptest.NewRequestWithContext(ctx, method, path, bytes.NewReader(data)))
	if w.Code != http.StatusOK {
		var refusal struct{ Error struct{ Message string } }
		_ = json.Unmarshal(w.Body.Bytes(), &refusal)
		if w.Code == http.StatusNotFound && refusal.Error.Message != "" { // an adapter, not a route
			w.Code = http.StatusBadRequest
		}
		return new(refuse(w.Code, "%s", cmp.Or(refusal.Error.Message, http.StatusText(w.Code))))
	}
	if result != nil && json.Unmarshal(w.Body.Bytes(), result) != nil {
		return new(ok(w.Body.Bytes())) // as the engine spoilt it
	}
	return nil
}

// either returns the failure, if there is one, and otherwise a 200 with body.
func either(failure *reply, body any) reply {
	if failure != nil {
		return *failure
	}
	return ok(body)
}

// Package simvllm is a simulated vLLM for tests and benchmarks. It has the
// routes and reply shapes of vLLM 0.35.0, and no model: a function writes the
// completions, and logprobs are made up. The product never imports it.
//
// It is stricter than vLLM. A request that would hang a real server, or be
// answered from the wrong weights, fails with a 500 and is put on record.
package simvllm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/memroll/memroll/internal/inference/embed"
)

// A Tokenizer turns text into ids and back.
type Tokenizer interface {
	Encode(dst []int32, text string, plain [][2]int) []int32
	Decode(ids []int32) string
}

// Options describe the server. Their functions are called concurrently.
type Options struct {
	Model     string    // the name served; "sim"
	Weights   string    // the path of the starting weights; Model
	Owner     string    // under which it lists its models; "vllm"
	MaxLen    int       // the context length; 32,768
	Tokenizer Tokenizer // Bytes
	EOS       int32     // ends a completion whose request names no stop token

	// Policy writes each completion; by default, "ok".
	Policy func(Call) string
	// LogprobMode is "raw" (the default), "processed" or "logits".
	LogprobMode string
	// Reasoning moves a chat reply's thinking to a field of its own, as a reasoning parser does.
	Reasoning bool
	// RefusesSchema picks the schemas that get a 400. Policy is not held to the others.
	RefusesSchema func(schema string) bool
	// OutputCeiling is a server-wide max_new_tokens; 0 for none.
	OutputCeiling int
	// UnlabelledReplies ignores return_weight_versions, as older releases do.
	UnlabelledReplies bool
	// NoKeep refuses a pause that keeps the requests in flight, as older releases do.
	NoKeep bool
	// SparseDisk takes patches, as a server started with that weight transfer does.
	SparseDisk bool

	// EmbedSize is the size of the lexical vectors served; 1,024.
	EmbedSize int
	// Embed, if set, gives each text's vector in place of the lexical one.
	Embed func(text string) []float32
	// EmbedModel, if set, is listed after Model and is the only model that embeds.
	EmbedModel string

	// Fault picks what goes wrong with a call, on any route.
	Fault func(Call) Fault
	// Latency is how long a call takes, on any route. It stands still for a frozen request.
	Latency func(Call) time.Duration
	// Capacity is how many completions run at once, while others queue; 0 for no limit.
	Capacity int
	// CacheTokens is the size of the prefix cache; 0 for none.
	CacheTokens int

	APIKey  string   // guards the routes under /v1, if set
	Missing []string // paths that answer 404, as on a server without those routes
}

// A Call is one request. Fields that its route does not have are zero.
type Call struct {
	Path, Model string
	// Prompt is PromptIDs decoded, a chat's messages joined by blank lines, or
	// the texts to embed joined by newlines.
	Prompt      string
	PromptIDs   []int32
	Seed        int64
	MaxTokens   int
	Temperature float64
	CacheSalt   string
	// Schema is the JSON Schema that the reply is asked to fit, as it was sent.
	Schema string
	// Weights is the path of the adapter or weights that serve it; of several, the first.
	Weights string
	// CachedTokens is how much of the prompt is in the prefix cache. Fault sees 0.
	CachedTokens int
}

// Stats are counts since the start.
type Stats struct {
	Requests     map[string]int // by path, failed ones included
	PeakInFlight int            // of completions and chats, queued ones included

	PromptTokens, CachedTokens, CompletionTokens int
	EmbeddedTexts                                int
	// Busy is the time that completions ran, summed, without their time queued or frozen.
	Busy time.Duration
	// Freezes has the start and end of each pause that kept its requests.
	Freezes [][2]time.Time
}

// A Server is an [http.Handler].
type Server struct {
	o      Options
	routes map[string]func(*exchange) reply
	slots  chan struct{} // nil without a Capacity
	cache  *prefixCache

	mu         sync.Mutex
	stats      Stats
	violations []string
	engine     engine
}

// New returns a server that is awake and has no adapters.
func New(o Options) *Server {
	o.Model = cmp.Or(o.Model, "sim")
	o.Weights = cmp.Or(o.Weights, o.Model)
	o.Owner = cmp.Or(o.Owner, "vllm")
	o.MaxLen = cmp.Or(o.MaxLen, 32768)
	if o.Tokenizer == nil {
		o.Tokenizer = Bytes{}
	}
	if o.Policy == nil {
		o.Policy = func(Call) string { return "ok" }
	}
	if o.Embed == nil {
		o.Embed = func(text string) []float32 {
			vectors, _ := embed.Lexical(o.EmbedSize).Embed(context.Background(), []string{text}) // it never fails
			return vectors[0]
		}
	}
	s := &Server{o: o, cache: newPrefixCache(o.CacheTokens), engine: newEngine(o.Weights), stats: Stats{Requests: map[string]int{}}}
	if o.Capacity > 0 {
		s.slots = make(chan struct{}, o.Capacity)
	}
	s.routes = map[string]func(*exchange) reply{
		"POST /v1/completions":      s.completions,
		"POST /v1/chat/completions": withBody(s.chat),
		"POST /v1/embeddings":       withBody(s.embeddings),
	}
	for route, handle := range map[string]func(*exchange) reply{
		"GET /health":                  func(*exchange) reply { return reply{status: http.StatusOK} },
		"GET /v1/models":               s.models,
		"POST /tokenize":               withBody(s.tokenize),
		"GET /server_info":             s.serverInfo,
		"POST /v1/load_lora_adapter":   withBody(s.loadAdapter),
		"POST /v1/unload_lora_adapter": withBody(s.unloadAdapter),
		"POST /pause":                  s.pause,
		"POST /resume":                 s.resume,
		"GET /is_paused":               s.state,
		"POST /sleep":                  s.sleep,
		"POST /wake_up":                s.wake,
		"GET /is_sleeping":             s.state,
		"POST /collective_rpc":         withBody(s.reload),
		"POST /reset_prefix_cache":     s.resetCache,
		"POST /update_weight_version":  withBody(s.setVersion),
		"GET /weight_info":             s.state,

		"POST /init_weight_transfer_engine": withBody(s.initPatches),
		"POST /start_weight_update":         s.startUpdate,
		"POST /update_weights":              withBody(s.update),
		"POST /finish_weight_update":        s.finishUpdate,
		"POST /weight_checker":              s.checksums,
	} {
		s.routes[route] = s.control(handle)
	}
	return s
}

// Stats returns the counts so far.
func (s *Server) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Requests, stats.Freezes = maps.Clone(stats.Requests), slices.Clone(stats.Freezes)
	return stats
}

// Requests returns how many requests have come for a path.
func (s *Server) Requests(path string) int { return s.Stats().Requests[path] }

// PeakInFlight returns the most completions and chats that were open at once.
func (s *Server) PeakInFlight() int { return s.Stats().PeakInFlight }

// Violations describes each request that came out of order.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}

// An exchange is a request being answered.
type exchange struct {
	*http.Request
	body  []byte
	fault Fault
}

type reply struct {
	status int
	body   []byte
	plain  bool // text, not JSON
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.stats.Requests[r.URL.Path]++
	s.mu.Unlock()

	body := bytes.NewBuffer(room(int(min(max(r.ContentLength, 0), 1<<20)) + bytes.MinRead))
	if _, err := body.ReadFrom(r.Body); err != nil {
		return
	}
	x := &exchange{Request: r, body: body.Bytes()}
	defer reuse(x.body)
	var answer reply
	handle := s.routes[r.Method+" "+r.URL.Path]
	switch {
	case s.o.APIKey != "" && strings.HasPrefix(r.URL.Path, "/v1") && r.Header.Get("Authorization") != "Bearer "+s.o.APIKey:
		answer = jsonReply(http.StatusUnauthorized, fields{"error": "Unauthorized"})
	case handle == nil || slices.Contains(s.o.Missing, r.URL.Path):
		answer = jsonReply(http.StatusNotFound, fields{"detail": "Not Found"})
	default:
		answer = handle(x)
	}
	deliver(w, answer, x.fault)
	reuse(answer.body)
}

// withBody gives a route its request's JSON.
func withBody[T any](handle func(*exchange, T) reply) func(*exchange) reply {
	return func(x *exchange) reply {
		var request T
		if err := json.Unmarshal(x.body, &request); err != nil {
			return badBody(err)
		}
		return handle(x, request)
	}
}

var buffers sync.Pool

// room returns an empty buffer of at least n bytes.
func room(n int) []byte {
	if b, ok := buffers.Get().(*[]byte); ok && cap(*b) >= n {
		return (*b)[:0]
	}
	return make([]byte, 0, n)
}

// reuse takes a buffer that nothing refers to any more.
func reuse(b []byte) { buffers.Put(&b) }

type fields = map[string]any

func jsonReply(status int, value any) reply {
	return reply{status: status, body: appendJSON(nil, value)}
}

func ok(value any) reply { return jsonReply(http.StatusOK, value) }

// refuse returns an error in vLLM's shape. param is a field's name, or nil.
func refuse(status int, param any, format string, args ...any) reply {
	kind := strings.TrimSuffix(strings.ReplaceAll(http.StatusText(status), " ", ""), "Error") + "Error"
	return jsonReply(status, fields{"error": fields{"message": fmt.Sprintf(format, args...), "type": kind, "param": param, "code": status}})
}

func badBody(err error) reply { return refuse(http.StatusBadRequest, nil, "invalid body: %v", err) }

func unknownModel(name string) reply {
	return refuse(http.StatusNotFound, "model", "no model is named %q", name)
}

// Bytes is a [Tokenizer] whose ids are the bytes of the text.
type Bytes struct{}

// Encode appends the bytes of text to dst.
func (Bytes) Encode(dst []int32, text string, _ [][2]int) []int32 {
	for i := range len(text) {
		dst = append(dst, int32(text[i]))
	}
	return dst
}

// Decode returns the text whose bytes are ids.
func (Bytes) Decode(ids []int32) string {
	text := make([]byte, len(ids))
	for i, id := range ids {
		text[i] = byte(id)
	}
	return string(text)
}

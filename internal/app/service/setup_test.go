package service_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/memroll/memroll/internal/app/service"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/tokenizer/tokenizertest"
	"github.com/memroll/memroll/internal/platform/progress"
	"github.com/memroll/memroll/internal/testkit/scripted"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/internal/testkit/testenv"
	"github.com/memroll/memroll/internal/testkit/testenv/simtest"
)

const arrowType = "application/vnd.apache.arrow.file"

type object = map[string]any

// spec is openapi.yaml, with every object of a reply closed to fields that it does not list.
var (
	spec   *openapi3.T
	router routers.Router
)

func TestMain(m *testing.M) {
	var err error
	if spec, err = openapi3.NewLoader().LoadFromFile("openapi.yaml"); err != nil {
		panic(err)
	}
	for _, schema := range spec.Components.Schemas {
		closeObjects(schema.Value)
	}
	if router, err = legacy.NewRouter(spec); err != nil { // it validates the file
		panic(err)
	}
	openapi3filter.RegisterBodyDecoder(arrowType, openapi3filter.FileBodyDecoder)
	os.Exit(m.Run())
}

func closeObjects(s *openapi3.Schema) {
	for _, property := range s.Properties {
		s.AdditionalProperties.Has = new(false)
		closeObjects(property.Value)
	}
	if s.Items != nil {
		closeObjects(s.Items.Value)
	}
}

// bench is a service on loopback, with simulated servers.
type bench struct {
	*testing.T
	config.Config
	token, url string
	client     *http.Client
	stop       func() error
	stderr     testenv.Transcript

	mu    sync.Mutex
	calls []simvllm.Call
}

// newBench has groups of 3. An episode of a scripted task has three chunks and two questions.
func newBench(t *testing.T, settings ...string) *bench {
	t.Parallel()
	b := &bench{T: t, Config: config.Default(), client: &http.Client{Transport: &http.Transport{}}}
	b.Policy.Tokenizer = tokenizertest.Dir(t)
	b.set("serve.listen=0", "env.chunk_documents=1", "rollout.group_size=3", "rollout.member_attempts=1",
		"policy.attempts=1", "embedder.attempts=1", "judge.attempts=1")
	b.set(settings...)
	return b
}

func (b *bench) set(settings ...string) {
	b.Helper()
	testenv.Set(b.T, &b.Config, settings...)
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) simulate(o simvllm.Options) *httptest.Server {
	_, server := simtest.Serve(b.T, o)
	return server
}

// policy adds a replica, whose steps are put on record.
func (b *bench) policy(o simvllm.Options) *httptest.Server {
	o.Policy = func(c simvllm.Call) string {
		if b.mu.Lock(); isStep(c) {
			b.calls = append(b.calls, c)
		}
		b.mu.Unlock()
		return scripted.Fallible(c)
	}
	server := b.simulate(o)
	b.Policy.URLs = append(b.Policy.URLs, server.URL)
	return server
}

// isStep tells an episode's calls from probes.
func isStep(c simvllm.Call) bool { return strings.Contains(c.Prompt, "# Actions") }

// failSteps is a simulated server's Fault.
func failSteps(f simvllm.Fault) func(simvllm.Call) simvllm.Fault {
	return func(c simvllm.Call) simvllm.Fault {
		if isStep(c) {
			return f
		}
		return simvllm.NoFault
	}
}

// takeCalls returns the steps sampled since it was last called.
func (b *bench) takeCalls() (calls []simvllm.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	calls, b.calls = b.calls, nil
	return calls
}

func (b *bench) start() {
	b.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		ended <- service.Run(ctx, b.Config, b.token, progress.NewDisplay(&b.stderr).Logger(), func(url string) { ready <- url })
	}()
	stop := sync.OnceValue(func() error { b.client.CloseIdleConnections(); cancel(); return <-ended })
	select {
	case b.url = <-ready:
		b.stop = stop
		b.Cleanup(func() { b.must(stop()) })
	case err := <-ended:
		b.Fatal(err)
	}
}

// response has the status 0 if there was none.
type response struct {
	status int
	header http.Header
	body   []byte
}

// request takes a body as bytes or as a value for JSON, and headers as name, value….
func (b *bench) request(ctx context.Context, method, path string, body any, headers ...string) *http.Request {
	data, raw := body.([]byte)
	if !raw && body != nil {
		data, _ = json.Marshal(body)
	}
	r, _ := http.NewRequestWithContext(ctx, method, b.url+path, bytes.NewReader(data))
	r.Header.Set("Content-Type", "application/json")
	if b.token != "" {
		r.Header.Set("Authorization", "Bearer "+b.token)
	}
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	return r
}

// send holds every reply to the OpenAPI file.
func (b *bench) send(r *http.Request) response {
	b.Helper()
	reply, err := b.client.Do(r)
	if err != nil {
		return response{body: []byte(err.Error())}
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	if route, params, err := router.FindRoute(r); err == nil {
		if err := openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: route, PathParams: params},
			Status:                 reply.StatusCode, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(body)),
			Options: &openapi3filter.Options{IncludeResponseStatus: true},
		}); err != nil {
			b.Errorf("%s %s: openapi.yaml disagrees: %.600v", r.Method, r.URL.Path, err)
		}
	}
	return response{reply.StatusCode, reply.Header, body}
}

func (b *bench) do(method, path string, body any, headers ...string) response {
	b.Helper()
	return b.send(b.request(b.Context(), method, path, body, headers...))
}

// ok requires a request that the OpenAPI file allows to succeed.
func (b *bench) ok(method, path string, body any, headers ...string) []byte {
	b.Helper()
	r := b.request(b.Context(), method, path, body, headers...)
	route, params, err := router.FindRoute(r)
	b.must(err)
	b.must(openapi3filter.ValidateRequest(b.Context(), &openapi3filter.RequestValidationInput{
		Request: r, Route: route, PathParams: params,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}))
	reply := b.do(method, path, body, headers...)
	if reply.status/100 != 2 {
		b.Fatalf("%s %s: %d %s", method, path, reply.status, reply.body)
	}
	return reply.body
}

func (b *bench) refused(r response, status int, code, words string) {
	b.Helper()
	var got struct {
		Error struct{ Code, Message string }
	}
	if json.Unmarshal(r.body, &got) != nil || r.status != status || got.Error.Code != code || !strings.Contains(got.Error.Message, words) {
		b.Errorf("got %d %.300s; want %d %s with %q", r.status, r.body, status, code, words)
	}
}

func parse[T any](b *bench, body []byte) (v T) {
	b.Helper()
	b.must(json.Unmarshal(body, &v))
	return v
}

func (b *bench) metric(line string) bool {
	return strings.Contains(string(b.do("GET", "/metrics", nil).body), "\nmemroll_serve_"+line+"\n")
}

func (b *bench) awaitMetric(line string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !b.metric(line); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatalf("the metrics never showed %s", line)
		}
	}
}

package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
	"github.com/memroll/memroll/trainer_bridge"
)

var quick = client.Options{Attempts: 3, Backoff: time.Microsecond}

func connect(t testing.TB, url string, o client.Options) *client.Server {
	t.Helper()
	s, err := client.New(url, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func listen(t testing.TB, h http.Handler) string {
	listener := httptest.NewServer(h)
	t.Cleanup(listener.Close)
	return listener.URL
}

func simulate(t testing.TB, o simvllm.Options) (*client.Server, *simvllm.Server) {
	sim := simvllm.New(o)
	return connect(t, listen(t, sim), quick), sim
}

// A script is a server that lists models and gives every other request to answer.
type script struct {
	mu     sync.Mutex
	bodies []string
}

const openAIModels = `{"data":[{"id":"m","owned_by":"openai"}]}`

func scripted(t *testing.T, models string, answer func(request string) (int, string)) (*client.Server, *script) {
	sc := &script{}
	return connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/models" {
			_, _ = io.WriteString(w, models)
			return
		}
		body, _ := io.ReadAll(r.Body)
		sc.mu.Lock()
		sc.bodies = append(sc.bodies, string(body))
		sc.mu.Unlock()
		status, reply := answer(string(body))
		w.WriteHeader(status)
		_, _ = io.WriteString(w, reply)
	})), quick), sc
}

func always(status int, reply string) func(string) (int, string) {
	return func(string) (int, string) { return status, reply }
}

func (s *script) sent() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.bodies
}

func request() client.Request {
	return client.Request{
		Model: "sim", PromptIDs: []int32{7, 8, 9}, User: "hi",
		Sampling: trainer_bridge.Sampling{Temperature: 1, TopP: 1, RepetitionPenalty: 1, MaxTokens: 4},
	}
}

func expectError(t *testing.T, err error, kind fault.Kind, text string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), text) ||
		!strings.Contains(err.Error(), "http://127.0.0.1:") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got the %v error %v\nwant one %v line that names the server and %q", fault.KindOf(err), err, kind, text)
	}
}

func expectJSON(t *testing.T, got, want string) {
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

func TestFormsOfURL(t *testing.T) {
	asked := make(chan string, 2)
	url := listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.RequestURI()
		_, _ = io.WriteString(w, openAIModels)
	}))
	host := strings.TrimPrefix(url, "http://")
	for _, tc := range []struct{ given, root, models, pause string }{
		{url, "", "/v1/models", "/pause?mode=wait"},
		{" " + host + "/v1/\r\n", "", "/v1/models", "/pause?mode=wait"},
		{"HTTP://" + host + "//", "", "/v1/models", "/pause?mode=wait"},
		{url + "/v1/chat/completions", "", "/v1/models", "/pause?mode=wait"},
		{url + "/replica3/v1", "/replica3", "/replica3/v1/models", "/replica3/pause?mode=wait"},
		{url + "/v1beta/openai/", "/v1beta/openai", "/v1beta/openai/models", "/v1beta/openai/pause?mode=wait"},
		{"me:p%40ss@" + host + "?key=k", "", "/v1/models?key=k", "/pause?mode=wait&key=k"},
	} {
		s := connect(t, tc.given, quick)
		if _, err := s.Models(t.Context()); errors.Join(err, s.Pause(t.Context())) != nil {
			t.Fatalf("%q failed: %v", tc.given, err)
		}
		if models, pause := <-asked, <-asked; s.URL() != url+tc.root || models != tc.models || pause != tc.pause {
			t.Errorf("%q: URL %s, routes %s and %s", tc.given, s.URL(), models, pause)
		}
	}
}

func TestBadURLsAndKeysAreInputErrorsThatShowNoSecret(t *testing.T) {
	for _, tc := range [][2]string{
		{"", ""}, {"http://", ""}, {"ftp://me:hunter2@127.0.0.1", ""}, {"127.0.0.1:99999", ""}, {"http://me:hunter2@[::1", ""},
		{"http://me:hunter2/x@127.0.0.1", ""}, {"http://me:12/hunter2@127.0.0.1", ""}, {"127.0.0.1", "hunter2\nX: y"},
	} {
		if _, err := client.New(tc[0], client.Options{APIKey: tc[1]}); !fault.IsInput(err) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("New(%q): %v", tc, err)
		}
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprintf(w, `{"error":"<%s|%s|%s>"}`, r.Header.Get("Authorization"), password, r.URL.Query().Get("key"))
	}))
	host := listener.Listener.Addr().String()
	servers := map[string]*client.Server{
		"<Bearer [hidden]||>":        connect(t, host, client.Options{APIKey: " hunter2\n", Attempts: 1}),
		"<Basic [hidden]|[hidden]|>": connect(t, "me:hunter2@"+host, quick),
		"<||[hidden]>":               connect(t, host+"/v1?key=hunter2", quick),
	}
	for want, s := range servers {
		expectError(t, s.Health(t.Context()), fault.Fatal, want)
	}
	listener.Close()
	for _, s := range servers {
		if text := fmt.Sprintf("%+v %+v", s, s.Health(t.Context())); strings.Contains(text, "hunter2") {
			t.Error(text)
		}
	}
}

func TestTheStatusDecidesTheKindWhateverTheWording(t *testing.T) {
	for _, tc := range []struct {
		status   int
		body     string
		kind     fault.Kind
		text     string
		attempts int
	}{
		{400, `{"error":{"message":"try again later","param":null,"code":400}}`, fault.Isolated, "400 Bad Request: try again later", 1},
		{413, `<html>` + strings.Repeat("é", 1<<16), fault.Isolated, "é…", 1},
		{422, `{"detail":[{"msg":"field required"}]}`, fault.Isolated, "field required", 1},
		{401, `{"error":"Unauthorized"}`, fault.Fatal, "401 Unauthorized; set the API key", 1},
		{403, ``, fault.Fatal, "403", 1},
		{404, `{"object":"error","message":"gone","param":"model"}`, fault.Fatal, "gone; check the model's name", 1},
		{404, `{"detail":"Not Found"}`, fault.Fatal, "--api chat", 1},
		{307, ``, fault.Fatal, "final URL", 1},
		{429, `{"error":{"message":"pay","code":"insufficient_quota"}}`, fault.Fatal, "pay", 1},
		{429, `slow down`, fault.Transient, "slow down (after 3 attempts)", 3},
		{500, `{"error":{"message":"maximum context length\n\u001b[2J\u202e\u0000exceeded"}}`, fault.Transient, "length [2Jexceeded", 3},
		{503, `null`, fault.Transient, "503", 3},
		{200, `<html>`, fault.Transient, "not the JSON expected", 3},
	} {
		s, sc := scripted(t, "", always(tc.status, tc.body))
		_, err := s.Complete(t.Context(), request())
		if tc.kind == fault.Isolated {
			tc.attempts += 2 // probes for a field at fault
		}
		if expectError(t, err, tc.kind, tc.text); len(sc.sent()) != tc.attempts || len(err.Error()) > 600 {
			t.Errorf("status %d: %d attempts, %d bytes of message", tc.status, len(sc.sent()), len(err.Error()))
		}
	}
}

func TestEveryCallHasADeadline(t *testing.T) {
	sim := simvllm.New(simvllm.Options{Fault: func(simvllm.Call) simvllm.Fault { return simvllm.Hang }}).WithRerank(nil)
	s, ctx := connect(t, listen(t, sim), client.Options{Timeout: 5 * time.Millisecond, Attempts: 2, Backoff: time.Microsecond}), t.Context()
	for _, err := range []error{
		only(s.Complete(ctx, request())), only(s.Chat(ctx, request())), only(s.Embed(ctx, "sim", []string{"a"}, false)),
		only(s.Models(ctx)), only(s.Tokenize(ctx, "sim", "a")), only(s.LogprobMode(ctx, "sim", []int32{1})), s.Health(ctx),
		s.LoadAdapter(ctx, "a", "/a"), s.UnloadAdapter(ctx, "a"), s.Pause(ctx), s.Resume(ctx), only(s.IsPaused(ctx)),
		s.Sleep(ctx, 1), s.Wake(ctx), only(s.IsSleeping(ctx)), s.ReloadWeights(ctx, "/a"), s.ResetPrefixCache(ctx),
		s.SetWeightVersion(ctx, "1"), only(s.WeightVersion(ctx)), only(s.Launch(ctx)), s.CanLoadAdapters(ctx),
		only(s.Rerank(ctx, "sim", "a", []string{"a"})),
	} {
		if expectError(t, err, fault.Transient, "no reply within 5ms (after 2 attempts)"); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v passes for the end of the caller's context", err)
		}
	}
}

func only[T any](_ T, err error) error { return err }

func TestCancellationEndsACallAndItsWaits(t *testing.T) {
	for _, injected := range []simvllm.Fault{simvllm.Hang, simvllm.Status500} {
		ctx, cancel := context.WithCancelCause(t.Context())
		dropped := errors.New("the group was dropped")
		s, sim := simulate(t, simvllm.Options{Fault: func(simvllm.Call) simvllm.Fault {
			time.AfterFunc(5*time.Millisecond, func() { cancel(dropped) })
			return injected
		}})
		_, err := s.With(client.Options{Backoff: time.Hour}).Complete(ctx, request())
		if !errors.Is(err, dropped) || !errors.Is(err, context.Canceled) || sim.Requests("/v1/completions") != 1 {
			t.Errorf("err = %v", err)
		}
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	s := connect(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for block := make([]byte, 1<<20); only(w.Write(block)) == nil; {
		}
	})), client.Options{Attempts: 1})
	s.SetMaxReply(1 << 20)
	expectError(t, s.Health(t.Context()), fault.Transient, "larger than 1 MB")
}

func TestConnectionsAreReused(t *testing.T) {
	const workers = 16
	var opened atomic.Int32
	arrived := make(chan struct{}, workers)
	var round atomic.Pointer[chan struct{}]
	listener := httptest.NewUnstartedServer(simvllm.New(simvllm.Options{Policy: func(simvllm.Call) string {
		release := *round.Load()
		arrived <- struct{}{}
		<-release
		return "ok"
	}}))
	listener.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	listener.Start()
	defer listener.Close()
	s := connect(t, listener.URL, quick)
	for range 4 {
		release := make(chan struct{})
		round.Store(&release)
		var calls sync.WaitGroup
		for range workers {
			calls.Go(func() {
				if _, err := s.Complete(t.Context(), request()); err != nil {
					t.Error(err)
				}
			})
		}
		for range workers {
			<-arrived
		}
		close(release)
		calls.Wait()
	}
	if n := opened.Load(); n >= 2*workers {
		t.Errorf("%d connections for 4 rounds of %d calls", n, workers)
	}
}

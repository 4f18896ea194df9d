package client_test

import (
	"context"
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
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/probe"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/testkit/simvllm"
)

func TestFormsOfURL(t *testing.T) {
	asked := make(chan string, 2)
	url := clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.URL.RequestURI()
		_, _ = io.WriteString(w, clienttest.OpenAIModels)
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
		s := clienttest.Connect(t, tc.given, clienttest.Quick)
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
	servers := map[string]clienttest.Server{
		"<Bearer [hidden]||>":        clienttest.Connect(t, host, client.Options{APIKey: " hunter2\n", Attempts: 1}),
		"<Basic [hidden]|[hidden]|>": clienttest.Connect(t, "me:hunter2@"+host, clienttest.Quick),
		"<||[hidden]>":               clienttest.Connect(t, host+"/v1?key=hunter2", clienttest.Quick),
	}
	for want, s := range servers {
		clienttest.ExpectError(t, s.Health(t.Context()), fault.Fatal, want)
	}
	listener.Close()
	for _, s := range servers {
		if text := fmt.Sprintf("%+v %+v", s.Server, s.Health(t.Context())); strings.Contains(text, "hunter2") {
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
		s, sc := clienttest.Scripted(t, "", clienttest.Always(tc.status, tc.body))
		_, err := s.Tokens.Sample(t.Context(), clienttest.Request())
		if tc.kind == fault.Isolated {
			tc.attempts += 2 // probes for a field at fault
		}
		if clienttest.ExpectError(t, err, tc.kind, tc.text); len(sc.Sent()) != tc.attempts || len(err.Error()) > 600 {
			t.Errorf("status %d: %d attempts, %d bytes of message", tc.status, len(sc.Sent()), len(err.Error()))
		}
	}
}

func TestEveryCallHasADeadline(t *testing.T) {
	var hangs atomic.Bool
	sim := simvllm.New(simvllm.Options{Fault: func(simvllm.Call) simvllm.Fault {
		return map[bool]simvllm.Fault{true: simvllm.Hang}[hangs.Load()]
	}}).WithRerank(nil)
	s, ctx := clienttest.Connect(t, clienttest.Listen(t, sim), client.Options{Timeout: 5 * time.Millisecond, Attempts: 2, Backoff: time.Microsecond}), t.Context()
	if _, err := s.Models(client.Limit(ctx, client.Options{Timeout: time.Minute})); err != nil {
		t.Fatal(err)
	}
	hangs.Store(true)
	for _, err := range []error{
		clienttest.Only(s.Tokens.Sample(ctx, clienttest.Request())), clienttest.Only(s.Chat.Sample(ctx, clienttest.Request())), clienttest.Only(s.Embed(ctx, "sim", []string{"a"}, false)),
		clienttest.Only(s.Models(ctx)), clienttest.Only(s.Tokenize(ctx, "sim", "a")), clienttest.Only(probe.LogprobMode(ctx, s.Tokens, "sim", []int32{1})), s.Health(ctx),
		s.LoadAdapter(ctx, "a", "/a"), s.UnloadAdapter(ctx, "a"), s.Pause(ctx), s.Resume(ctx), clienttest.Only(s.Paused(ctx)),
		s.Sleep(ctx, false), s.Wake(ctx, llm.AllMemory), s.CheckSleep(ctx, false), s.Reload(ctx, "/a"), s.ResetCache(ctx),
		s.SetLabel(ctx, "1"), clienttest.Only(s.Label(ctx)), clienttest.Only(s.OutputLimit(ctx)), s.CheckAdapters(ctx, 8),
		clienttest.Only(s.Rerank(ctx, "sim", "a", []string{"a"})),
	} {
		if clienttest.ExpectError(t, err, fault.Transient, "no reply within 5ms (after 2 attempts)"); errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v passes for the end of the caller's context", err)
		}
	}
}

func TestCancellationEndsACallAndItsWaits(t *testing.T) {
	for _, injected := range []simvllm.Fault{simvllm.Hang, simvllm.Status500} {
		ctx, cancel := context.WithCancelCause(t.Context())
		dropped := errors.New("the group was dropped")
		s, sim := clienttest.Simulate(t, simvllm.Options{Fault: func(c simvllm.Call) simvllm.Fault {
			if c.Path == "/v1/models" {
				return simvllm.NoFault
			}
			time.AfterFunc(5*time.Millisecond, func() { cancel(dropped) })
			return injected
		}})
		_, err := s.Tokens.Sample(client.Limit(ctx, client.Options{Backoff: time.Hour}), clienttest.Request())
		if !errors.Is(err, dropped) || !errors.Is(err, context.Canceled) || sim.Requests("/v1/completions") != 1 {
			t.Errorf("err = %v", err)
		}
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	s := clienttest.Connect(t, clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for block := make([]byte, 1<<20); clienttest.Only(w.Write(block)) == nil; {
		}
	})), client.Options{Attempts: 1})
	s.SetMaxReply(1 << 20)
	clienttest.ExpectError(t, s.Health(t.Context()), fault.Transient, "larger than 1 MB")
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
	s := clienttest.Connect(t, listener.URL, clienttest.Quick)
	for range 4 {
		release := make(chan struct{})
		round.Store(&release)
		var calls sync.WaitGroup
		for range workers {
			calls.Go(func() {
				if _, err := s.Tokens.Sample(t.Context(), clienttest.Request()); err != nil {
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

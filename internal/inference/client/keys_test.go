package client_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/client/clienttest"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/safeurl"
)

// inMemory answers without a socket, so that a test can name any host.
type inMemory http.HandlerFunc

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), nil
}

func TestTheSharedKeyGoesOnlyToAServerThatAsksAndNeverInTheClear(t *testing.T) {
	const own, shared = "Bearer own-key", "Bearer shared-key"
	for _, tc := range []struct {
		name, url, key string
		refusal        int
		sent           []string // in two calls
		hint           string
	}{
		{"an open server", "https://a.test", "", 0, []string{"", ""}, ""},
		{"its own key", "http://a.test", "own-key", 0, []string{own, own}, ""},
		{"401 over TLS", "https://a.test", "", 401, []string{"", shared, shared}, ""},
		{"403 on loopback", "http://LocalHost:1", "", 403, []string{"", shared, shared}, ""},
		{"401 in the clear", "http://a.test", "", 401, []string{"", ""}, "MEMROLL_JUDGE_KEY to this server's key; OPENAI_API_KEY is never sent"},
		{"its own key is wrong", "https://a.test", "own-key", 401, []string{own, own}, "MEMROLL_JUDGE_KEY"},
	} {
		s := clienttest.Connect(t, tc.url, client.Options{Attempts: 1, APIKey: tc.key, KeyVariable: "MEMROLL_JUDGE_KEY", SharedKey: "shared-key"})
		var sent []string
		s.SetTransport(inMemory(func(w http.ResponseWriter, r *http.Request) {
			sent = append(sent, r.Header.Get("Authorization"))
			if tc.refusal != 0 && r.Header.Get("Authorization") != shared {
				w.WriteHeader(tc.refusal)
			}
		}))
		_ = s.Health(t.Context())
		err := s.Health(t.Context())
		if !slices.Equal(sent, tc.sent) || (err != nil) != (tc.hint != "") || !strings.Contains(fmt.Sprint(err), tc.hint) {
			t.Errorf("%s: sent %q, and got %v", tc.name, sent, err)
		}
	}
}

func TestAKeyInAPathIsSentAndNeverShown(t *testing.T) {
	url := clienttest.Listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/t/hunter2 x/v1/models" {
			_, _ = io.WriteString(w, clienttest.OpenAIModels)
			return
		}
		http.Error(w, "no "+r.URL.Path+" or "+r.URL.EscapedPath(), http.StatusNotFound)
	}))
	s := clienttest.Connect(t, url+"/t/hunter2%20x/v1", clienttest.Quick)
	if _, err := s.Models(t.Context()); err != nil {
		t.Fatal(err)
	}
	_, err := s.Chat.Sample(t.Context(), clienttest.Request())
	if text := fmt.Sprint(s.Server, s.URL(), err); strings.Contains(text, "hunter2") || !strings.Contains(text, s.URL()+"/v1/chat/completions") {
		t.Error(text)
	}
	if other := clienttest.Connect(t, url+"/t/hunter3/v1", clienttest.Quick); other.URL() == s.URL() {
		t.Errorf("two replicas are both %s", s.URL())
	}
	if _, err := client.New(s.URL(), clienttest.Quick); !fault.IsInput(err) {
		t.Errorf("an address that reaches no server gave %v", err)
	}
}

func TestPublic(t *testing.T) {
	for _, plain := range []string{"", "gpu1:8000", "https://a.test/api/v1", "http://a.test/replica3/v1/chat/completions", "https://a.test/v1beta/openai/"} {
		if got := safeurl.Public(plain); got != plain {
			t.Errorf("%q became %q", plain, got)
		}
	}
	for _, secret := range []string{
		"a.test/hunter2", "https://a.test/v1/sk-hunter2/openai", "hunter2@a.test", "a.test?k=hunter2", "a.test#hunter2",
		"http://me:12/hunter2@a.test", "http://[::1/hunter2", "nats://hunter2@a.test,nats://hunter2@b.test",
	} {
		if got := safeurl.Public(secret); strings.Contains(got, "hunter2") || safeurl.Public(got) != got {
			t.Errorf("%q became %q", secret, got)
		}
	}
}

package wire_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/judge"
	"github.com/memroll/memroll/internal/inference/llm"
	"github.com/memroll/memroll/internal/inference/policy"
	"github.com/memroll/memroll/internal/inference/remote"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/safeurl"
	"github.com/memroll/memroll/internal/wire"
)

var roles = []remote.Role{remote.Policy, remote.Answerer, remote.Embedder, remote.Judge, remote.Reranker}

func allAt(url string) config.Config {
	c := config.Default()
	c.Policy.URLs, c.Embedder.URL, c.Judge.URL, c.Systems.Reranker.URL = []string{url}, url, url, url
	c.Policy.Attempts, c.Embedder.Attempts, c.Judge.Attempts, c.Systems.Reranker.Attempts = 1, 1, 1, 1
	return c
}

func health(t *testing.T, c config.Config, role remote.Role) (err error) {
	servers, o := make([]*client.Server, 1), wire.Remote(&c, nil)
	switch role {
	case remote.Embedder:
		servers[0], err = embed.Dial(c.Embedder, o)
	case remote.Judge:
		servers[0], err = judge.Dial(c.Judge, o)
	case remote.Reranker:
		s := c.Systems.Reranker
		servers[0], err = role.Dial(s.URL, s.Timeout, s.Attempts, o)
	default:
		var replicas []*llm.Server
		replicas, err = policy.Dial(role, c.Policy, o)
		if err == nil {
			servers[0] = replicas[0].Server
		}
	}
	if err != nil {
		return err
	}
	defer servers[0].Close()
	return servers[0].Health(client.Limit(t.Context(), client.Options{Backoff: 1}))
}

func TestEachRoleSendsItsOwnKeyAndWaitsOutARateLimit(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1)%4 != 0 {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, strings.ToLower(r.Header.Get("Authorization")))
	}))
	defer server.Close()
	for _, role := range roles {
		t.Setenv("MEMROLL_"+string(role)+"_KEY", "FOR-"+string(role))
	}
	for _, role := range roles {
		want := "bearer for-" + strings.ToLower(string(role)) + "; set MEMROLL_" + string(role) + "_KEY"
		if err := health(t, allAt(server.URL), role); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", role, err)
		}
	}
}

func TestStoredSettingsHoldNoKeyAndTheEnvironmentCompletesThem(t *testing.T) {
	server := httptest.NewServer(http.StripPrefix("/hunter2/", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
	defer server.Close()
	whole := server.URL + "/hunter2/v1"
	c := allAt(whole)
	c.Systems.Answerer.URL, c.Systems.HTTP.URL, c.Web.Search.URL, c.Web.Reader.URL = whole, whole, whole, whole
	text, err := c.YAML()
	if err != nil || strings.Contains(string(text), "hunter2") {
		t.Fatalf("%v in\n%s", err, text)
	}
	c = allAt(safeurl.Public(whole))
	for _, role := range roles {
		variable := "MEMROLL_" + string(role)
		t.Setenv(variable, "")
		if err := health(t, c, role); !fault.IsInput(err) || !strings.HasSuffix(err.Error(), variable) {
			t.Errorf("%s: %v", role, err)
		}
		t.Setenv(variable, server.URL+"/hunter3,"+whole)
		if err := health(t, c, role); err != nil {
			t.Errorf("%s: %v", role, err)
		}
	}
}

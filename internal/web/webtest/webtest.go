// Package webtest is a local stand-in for Serper and Jina Reader, for tests.
// It fetches nothing: a URL is only a key in its table of pages.
package webtest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/memroll/memroll/internal/web"
)

// The keys that the services take.
const (
	SerperKey = "serper-secret-0123456789"
	JinaKey   = "jina-secret-0123456789"
)

// Site is where the pages seem to be. The name is reserved never to exist.
const Site = "https://pages.invalid/"

// What a working service must find when it is probed.
const probeQuery, probeURL = "capital of Peru", "https://example.com/"

// Services answers a search with the pages whose titles are in the query.
type Services struct {
	URL   string
	pages map[string]string

	mu    sync.Mutex
	asked map[string]int
	fault Fault
}

// Fault may answer a request in the services' place, and reports whether it
// did. asked is the query or the URL, and n counts the requests for it from 1.
type Fault func(w http.ResponseWriter, r *http.Request, asked string, n int) bool

// New serves pages by title. It points c at itself and at a new cache, and sets the keys.
func New(t testing.TB, c *web.Settings, pages map[string]string) *Services {
	s := &Services{pages: pages, asked: map[string]int{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	t.Setenv("SERPER_API_KEY", SerperKey)
	t.Setenv("JINA_API_KEY", JinaKey)
	s.URL = server.URL
	c.Search = web.SearchSettings{URL: s.URL, PerMinute: 1 << 30}
	c.Backend, c.Corpus, c.Cache, c.Reader = web.BackendLive, "", filepath.Join(t.TempDir(), "cache"), web.ReaderSettings(c.Search)
	return s
}

// Inject replaces the fault; nil is none.
func (s *Services) Inject(f Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
}

// Asked returns the number of requests for each query and URL.
func (s *Services) Asked() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.asked)
}

// Reply writes a status and a body, and returns true.
func Reply(w http.ResponseWriter, status int, body string) bool {
	w.WriteHeader(status)
	_, _ = w.Write([]byte(body))
	return true
}

type object = map[string]any

func (s *Services) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Q, URL string }
	if r.Method != http.MethodPost || r.Header.Get("Content-Type") != "application/json" || json.NewDecoder(r.Body).Decode(&request) != nil {
		Reply(w, http.StatusBadRequest, "not a JSON request")
		return
	}
	asked := request.Q + request.URL
	s.mu.Lock()
	s.asked[asked]++
	n, fault := s.asked[asked], s.fault
	s.mu.Unlock()
	switch {
	case fault != nil && fault(w, r, asked, n):
	case r.URL.Path == "/search" && r.Header.Get("X-API-KEY") != SerperKey:
		Reply(w, http.StatusForbidden, `{"message":"Unauthorized.","statusCode":403}`)
	case r.URL.Path == "/search":
		_ = json.NewEncoder(w).Encode(s.search(request.Q))
	case r.URL.Path != "/" || r.Header.Get("Accept") != "application/json":
		http.NotFound(w, r)
	case r.Header.Get("Authorization") != "Bearer "+JinaKey:
		Reply(w, http.StatusUnauthorized, `{"data":null,"code":401,"name":"AuthenticationFailedError","status":40102,"message":"Invalid API key"}`)
	default:
		_ = json.NewEncoder(w).Encode(s.read(request.URL))
	}
}

func (s *Services) search(query string) object {
	organic := []object{}
	if query == probeQuery {
		organic = append(organic, object{"title": "Lima", "link": probeURL})
	}
	for _, title := range slices.Sorted(maps.Keys(s.pages)) {
		if strings.Contains(query, title) {
			organic = append(organic, object{"title": title, "link": Site + title, "snippet": "About " + title, "position": len(organic) + 1})
		}
	}
	return object{"searchParameters": object{"q": query, "type": "search", "engine": "google"}, "organic": organic, "credits": 1}
}

func (s *Services) read(url string) object {
	title := strings.TrimPrefix(url, Site)
	data := object{"title": title, "url": url, "content": s.pages[title], "usage": object{"tokens": 1}}
	if url == probeURL {
		data["content"] = "An example."
	} else if _, ok := s.pages[title]; !ok {
		data["content"], data["warning"] = "Not Found", "Target URL returned error 404: Not Found"
	}
	return object{"code": 200, "status": 20000, "data": data}
}

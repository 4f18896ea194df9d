package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/memroll/memroll/internal/platform/fault"
)

// mockHub serves org/model. Like the real hub it redirects to storage.
type mockHub struct {
	sync.Mutex
	commit    string
	files     map[string]string
	downloads int
	intercept func(http.ResponseWriter, *http.Request) bool
}

func startHub(t *testing.T) (*mockHub, *hub) {
	m := &mockHub{commit: strings.Repeat("a", 40), files: map[string]string{tokenizerFile: `{"v": 1}`, configFile: `{"c": 1}`}}
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.Lock()
		defer m.Unlock()
		if r.Header.Get("Authorization") != "" {
			t.Error("storage saw the token")
		}
		m.downloads++
		fmt.Fprint(w, m.files[path.Base(r.URL.Path)])
	}))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.Lock()
		defer m.Unlock()
		dir, name := path.Split(r.URL.Path)
		switch {
		case m.intercept != nil && m.intercept(w, r):
		case r.Header.Get("Authorization") != "Bearer secret":
			w.WriteHeader(http.StatusUnauthorized)
		case dir != "/org/model/resolve/main/" && dir != "/org/model/resolve/"+m.commit+"/", m.files[name] == "":
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("X-Repo-Commit", m.commit)
			http.Redirect(w, r, storage.URL+"/"+name, http.StatusFound)
		}
	}))
	t.Cleanup(storage.Close)
	t.Cleanup(front.Close)
	for name, value := range map[string]string{
		"HF_ENDPOINT": front.URL + "/", "HF_TOKEN": "secret", "HF_HOME": t.TempDir(),
		"HF_HUB_CACHE": "", "HUGGINGFACE_HUB_CACHE": "", "HF_HUB_OFFLINE": "",
	} {
		t.Setenv(name, value)
	}
	h := hubFromEnv()
	h.firstPause = time.Millisecond
	return m, h
}

func (m *mockHub) change(f func()) {
	m.Lock()
	defer m.Unlock()
	f()
}

func fetches(t *testing.T, h *hub, want string) {
	t.Helper()
	files, err := h.fetch(t.Context(), "org/model")
	if got := string(files.Tokenizer) + string(files.Config) + string(files.ChatTemplate); err != nil || got != want {
		t.Fatalf("got %s, %v, want %s", got, err, want)
	}
}

func TestHubFilesAreDownloadedOncePerCommit(t *testing.T) {
	m, h := startHub(t)
	if files, err := Fetch(t.Context(), "org/model"); err != nil || files.Source != "org/model" {
		t.Fatalf("got %+v, %v", files, err)
	}
	fetches(t, h, `{"v": 1}{"c": 1}`)
	m.change(func() {
		if m.downloads != 2 {
			t.Errorf("%d downloads of two files", m.downloads)
		}
		m.commit, m.files[chatTemplateFile] = strings.Repeat("b", 40), "new"
	})
	fetches(t, h, `{"v": 1}{"c": 1}new`)
	h.offline = true
	m.change(func() {
		m.intercept = func(http.ResponseWriter, *http.Request) bool { t.Error("a request while offline"); return false }
	})
	fetches(t, h, `{"v": 1}{"c": 1}new`)
}

func TestACutDownloadLeavesTheOldCommitInForce(t *testing.T) {
	m, h := startHub(t)
	fetches(t, h, `{"v": 1}{"c": 1}`)
	m.change(func() {
		m.commit, m.files[tokenizerFile], m.files[configFile] = strings.Repeat("b", 40), `{"v": 2}`, `{"c": `
	})
	fetches(t, h, `{"v": 1}{"c": 1}`)
	m.change(func() { m.files[configFile] = `{"c": 2}` })
	fetches(t, h, `{"v": 2}{"c": 2}`)
}

func TestHuggingFacesOwnCacheServesWhenTheHubIsDown(t *testing.T) {
	m, h := startHub(t)
	m.change(func() {
		m.intercept = func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true }
	})
	if _, err := h.fetch(t.Context(), "org/model"); err == nil || fault.IsInput(err) || !strings.Contains(err.Error(), "502") {
		t.Errorf("with an empty cache: got %v", err)
	}
	repo := filepath.Join(os.Getenv("HF_HOME"), "hub", "models--org--model")
	snapshot := filepath.Join(repo, "snapshots", m.commit)
	if !store(filepath.Join(repo, "blobs", "1f"), []byte("blob")) || !store(filepath.Join(repo, "refs", "main"), []byte(m.commit)) ||
		os.MkdirAll(snapshot, 0o777) != nil || os.Symlink("../../blobs/1f", filepath.Join(snapshot, tokenizerFile)) != nil {
		t.Fatal("cannot lay out the cache")
	}
	fetches(t, h, "blob")
}

func TestHubFailuresAreRetried(t *testing.T) {
	m, h := startHub(t)
	seen := map[string]int{}
	m.change(func() {
		m.intercept = func(w http.ResponseWriter, r *http.Request) bool {
			seen[r.Method+r.URL.Path]++
			switch seen[r.Method+r.URL.Path] {
			case 1:
				w.WriteHeader(http.StatusTooManyRequests)
			case 2:
				if r.Method == http.MethodHead {
					return false
				}
				w.Header().Set("Content-Length", "100")
				fmt.Fprint(w, "{}")
			default:
				return false
			}
			return true
		}
	})
	fetches(t, h, `{"v": 1}{"c": 1}`)
}

func TestHubRefusalsAreInputErrors(t *testing.T) {
	_, h := startHub(t)
	check := func(id, want string) {
		t.Helper()
		if _, err := h.fetch(t.Context(), id); !fault.IsInput(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an input error with %q", err, want)
		}
	}
	check("org/other", "no such model")
	h.token = ""
	check("org/model", "HF_TOKEN")
	h.endpoint = "mirror"
	check("org/model", "HF_ENDPOINT")
	if _, err := os.Stat(h.cache); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the cache was written to: %v", err)
	}
}

func TestHubWorksWithoutACache(t *testing.T) {
	m, h := startHub(t)
	m.change(func() { m.commit = "../not a commit" })
	fetches(t, h, `{"v": 1}{"c": 1}`)
	if _, err := os.Stat(h.cache); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("files of no commit were cached: %v", err)
	}
	m.change(func() { m.commit = strings.Repeat("a", 40) })
	if !store(h.cache, nil) { // a file in the folder's place makes it unwritable
		t.Fatal("cannot write", h.cache)
	}
	fetches(t, h, `{"v": 1}{"c": 1}`)
}

type stalledTransport struct{ requests int }

func (s *stalledTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	s.requests++
	<-r.Context().Done()
	return nil, context.Cause(r.Context())
}

func TestAStalledHubIsGivenUpOn(t *testing.T) {
	startHub(t)
	synctest.Test(t, func(t *testing.T) {
		h, stalled := hubFromEnv(), new(stalledTransport)
		h.transport = stalled
		if _, err := h.fetch(t.Context(), "org/model"); err == nil || !strings.Contains(err.Error(), "no answer within") || stalled.requests != hubTries {
			t.Errorf("got %v after %d requests", err, stalled.requests)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := h.fetch(ctx, "org/model"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the caller's deadline", err)
		}
	})
}

func TestAModelsConfigComesFromTheCacheOrElseTheHub(t *testing.T) {
	m, h := startHub(t)
	m.change(func() { m.files[modelConfigFile] = `{"hub": 1}` })
	if text, err := ModelConfig(t.Context(), "org/model", true); string(text) != `{"hub": 1}` {
		t.Errorf("got %s, %v", text, err)
	}
	for model, download := range map[string]bool{"org/model": false, "org/absent": true, "no such/thing": true, t.TempDir(): true} {
		if _, err := ModelConfig(t.Context(), model, download); !fault.IsInput(err) {
			t.Errorf("%s: %v", model, err)
		}
	}
	repo, _, _ := h.locate("org/model")
	store(filepath.Join(repo, "refs", "main"), []byte(m.commit))
	store(filepath.Join(repo, "snapshots", m.commit, modelConfigFile), []byte(`{"cache": 1}`))
	if text, err := ModelConfig(t.Context(), "org/model", true); string(text) != `{"cache": 1}` {
		t.Errorf("got %s, %v", text, err)
	}
}

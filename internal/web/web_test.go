package web_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/memroll/memroll/env"
	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/inference/embed"
	"github.com/memroll/memroll/internal/inference/retrieval"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
	"github.com/memroll/memroll/internal/web"
	"github.com/memroll/memroll/internal/web/webtest"
)

const ada = webtest.Site + "Ada"

var reply = webtest.Reply

type bench struct {
	*testing.T
	web.Options
	*webtest.Services
}

func newBench(t *testing.T) *bench {
	b := &bench{T: t, Options: web.Options{
		Settings: config.Default().Web, OutageTimeout: time.Minute, Log: slog.New(slog.DiscardHandler),
		Retrieval: retrieval.Options{Embedder: embed.Lexical(256), Hybrid: true},
	}}
	b.Attempts, b.Services = 1, webtest.New(t, &b.Settings, map[string]string{"Ada": "Ada lives in Lima."})
	return b
}

func (b *bench) try() (*web.Tools, error) { return web.Open(b.Context(), b.Context(), b.Options) }

func (b *bench) open() *web.Tools {
	b.Helper()
	tools, err := b.try()
	if err != nil {
		b.Fatal(err)
	}
	return tools
}

// stored returns the cache's entries.
func (b *bench) stored() (paths []string) {
	paths, _ = filepath.Glob(filepath.Join(b.Cache, "*", "*.json"))
	return paths
}

// answer gives one reply to every request for asked.
func (b *bench) answer(asked string, status int, body string) {
	b.Inject(func(w http.ResponseWriter, _ *http.Request, got string, _ int) bool {
		return got == asked && reply(w, status, body)
	})
}

func jinaError(status int, name string) string {
	return fmt.Sprintf(`{"data":null,"code":%d,"name":%q,"status":%[1]d01,"message":"about %[3]s"}`, status, name, ada)
}

func TestWhatTheReaderSaysOfAPageIsAnObservation(t *testing.T) {
	page := func(content, warning string) string {
		return `{"code":200,"status":20000,"data":{"title":"T","content":"` + content + `","warning":"` + warning + `"}}`
	}
	for name, c := range map[string]struct {
		status int
		body   string
		want   env.Page
	}{
		"a page":        {200, page(`a\nb`, "This page maybe not yet fully loaded"), env.Page{Text: "T\n\na\nb"}},
		"empty":         {200, page("", ""), env.Page{}},
		"not UTF-8":     {200, page("caf\xe9 \\u0000\\u001b[0m", ""), env.Page{Text: "T\n\ncaf\ufffd [0m"}},
		"long":          {200, page(strings.Repeat("的", 400), ""), env.Page{Text: "T\n\n" + strings.Repeat("的", 340) + "\n\n(The rest of this page is left out.)"}},
		"huge":          {200, page(strings.Repeat("a", 9<<20), ""), env.Page{Problem: "The page is too large to read."}},
		"dead link":     {200, page("Gone", `cached\nTarget URL returned error 404: Not Found`), env.Page{Problem: "The site answered with HTTP status 404."}},
		"no such host":  {400, jinaError(400, "ParamValidationError"), env.Page{Problem: "There is no site at that address."}},
		"site time-out": {422, jinaError(422, "AssertionFailureError"), env.Page{Problem: "The page did not load."}},
		"blocked":       {451, jinaError(451, "SecurityCompromiseError"), env.Page{Problem: "The page may not be read."}},
		"this URL only": {500, "", env.Page{Problem: "The page did not load."}},
		"key echoed":    {200, page(webtest.JinaKey, ""), env.Page{Text: "T\n\n[hidden]"}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.PageKB = 1
			b.answer(ada, c.status, c.body)
			for _, b.Backend = range []string{web.BackendLive, web.BackendReplay} {
				if got, err := b.open().Open(t.Context(), ada); got != c.want || err != nil {
					t.Errorf("%s: %+v, %v", b.Backend, got, err)
				}
			}
		})
	}
}

func TestWhatTheSearchServiceSays(t *testing.T) {
	for name, c := range map[string]struct {
		status     int
		body, want string
	}{
		"results":       {200, `{"organic":[{"title":"A\nB","link":"u","snippet":"s","date":"2020"},{"title":"no link"},{"link":"v"},{"link":"w"}]}`, "[{A B u 2020: s} { v }]"},
		"empty":         {200, `{"searchParameters":{},"organic":[],"credits":1}`, "[]"},
		"not UTF-8":     {200, "{\"organic\":[{\"title\":\"caf\xe9\",\"link\":\"u\"}]}", "[{caf\ufffd u }]"},
		"refused query": {400, `{"message":"Query not allowed","statusCode":400}`, "[]"},
		"huge":          {200, `{"organic":[{"link":"` + strings.Repeat("a", 9<<20) + `"}]}`, "isolated"},
		"no body":       {200, "", "transient"},
		"another JSON":  {200, `{"message":"try later"}`, "transient"},
		"server error":  {500, `{"message":"bad key ` + webtest.SerperKey + `"}`, "transient"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.Results = 2
			b.answer("who", c.status, c.body)
			links, err := b.open().Search(t.Context(), "who")
			got := fmt.Sprint(links)
			if err != nil {
				if got = fault.KindOf(err).String(); len(b.stored()) > 0 || strings.Contains(err.Error(), webtest.SerperKey) {
					t.Errorf("stored %v after %v", b.stored(), err)
				}
			}
			if got != c.want {
				t.Errorf("got %.200s (%v), want %s", got, err, c.want)
			}
		})
	}
}

// both makes a search and opens a page at once.
func both(ctx context.Context, tools *web.Tools) (links []env.Link, page env.Page, errs [2]error) {
	var calls sync.WaitGroup
	calls.Go(func() { links, errs[0] = tools.Search(ctx, "Ada") })
	calls.Go(func() { page, errs[1] = tools.Open(ctx, ada) })
	calls.Wait()
	return links, page, errs
}

func TestABusyOrDownServiceIsWaitedFor(t *testing.T) {
	for _, status := range []int{429, 503} {
		b := newBench(t)
		tools, began := b.open(), time.Now()
		var probed atomic.Int32
		b.Inject(func(w http.ResponseWriter, _ *http.Request, asked string, n int) bool {
			if status == 429 {
				w.Header().Set("Retry-After", "1")
			} else if !strings.Contains(asked, "Ada") {
				probed.Add(1)
				n-- // the first was at the start
			}
			return n == 1 && reply(w, status, "")
		})
		links, page, errs := both(t.Context(), tools)
		if len(links) != 1 || page.Text != "Ada\n\nAda lives in Lima." || errs != [2]error{} {
			t.Errorf("%d: %v, %+v, %v", status, links, page, errs)
		}
		if status == 429 && time.Since(began) < time.Second || status == 503 && probed.Load() != 4 {
			t.Errorf("%d: came back after %v and %d probes", status, time.Since(began), probed.Load())
		}
	}
}

func TestAServicesOwnFailureIsNeverAResult(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		down   bool
	}{
		{503, "", true}, {429, "", true}, {200, "<html>maintenance", true},
		{400, `{"message":"Not enough credits","statusCode":400}`, false},
		{402, jinaError(402, "InsufficientBalanceError"), false}, {403, "", false}, {404, "", false},
	} {
		b := newBench(t)
		b.OutageTimeout = 20 * time.Millisecond
		tools := b.open()
		b.Inject(func(w http.ResponseWriter, _ *http.Request, _ string, _ int) bool { return reply(w, c.status, c.body) })
		_, _, errs := both(t.Context(), tools)
		for _, err := range errs {
			if _, down := errors.AsType[*outage.Error](err); down != c.down || !fault.IsFatal(err) {
				t.Errorf("%d: %v", c.status, err)
			}
		}
		if len(b.stored()) > 0 {
			t.Errorf("%d: stored %v", c.status, b.stored())
		}
		b.Inject(nil)
		if links, page, errs := both(t.Context(), tools); len(links) != 1 || page.Text == "" {
			t.Errorf("%d: afterwards, %v", c.status, errs)
		}
	}
}

func TestAPageThatHangsIsGivenUp(t *testing.T) {
	b := newBench(t)
	b.Timeout = time.Second
	b.Inject(func(_ http.ResponseWriter, r *http.Request, asked string, _ int) bool {
		if asked == ada {
			<-r.Context().Done()
		}
		return asked == ada
	})
	if page, err := b.open().Open(t.Context(), ada); page.Problem != "The page did not load." || err != nil {
		t.Errorf("%+v, %v", page, err)
	}
}

func TestAWrongKeyShowsAtTheStart(t *testing.T) {
	for _, c := range [][2]string{{"SERPER_API_KEY", ""}, {"SERPER_API_KEY", "wrong-key"}, {"JINA_API_KEY", "wrong-key"}, {"JINA_API_KEY", "wrong-key\nb"}} {
		b := newBench(t)
		t.Setenv(c[0], c[1])
		if _, err := b.try(); err == nil || !strings.Contains(err.Error(), c[0]) || strings.Contains(err.Error(), "wrong-key") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestOnlyTheReaderIsCalledAndOnlyWithPublicURLs(t *testing.T) {
	b := newBench(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another server was called") }))
	defer other.Close()
	tools, before := b.open(), len(b.Asked())
	port := other.URL[strings.LastIndex(other.URL, ":"):]
	for _, url := range []string{other.URL, "http://localhost" + port, "http://127.1" + port, "ftp://pages.invalid/", "file:///" + t.TempDir(),
		"pages.invalid/Ada", "https://a:b@pages.invalid/", ada + "\r\nX: y", ada + strings.Repeat("a", 5000)} {
		if page, err := tools.Open(t.Context(), url); page.Problem == "" || err != nil || len(b.Asked()) > before {
			t.Errorf("%.40q: %+v, %v", url, page, err)
		}
	}
	b.Inject(func(w http.ResponseWriter, r *http.Request, _ string, _ int) bool {
		http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		return true
	})
	if _, err := tools.Open(t.Context(), ada); !fault.IsFatal(err) {
		t.Errorf("a redirect: %v", err)
	}
}

func TestMembersThatAskAlikePayOnce(t *testing.T) {
	b := newBench(t)
	tools, release := b.open(), make(chan struct{})
	first, leave := context.WithCancel(t.Context())
	b.Inject(func(http.ResponseWriter, *http.Request, string, int) bool { leave(); <-release; return false })
	if _, _, errs := both(first, tools); !errors.Is(errs[0], context.Canceled) {
		t.Fatal(errs)
	}
	var members sync.WaitGroup
	for i := range 16 {
		members.Go(func() {
			links, _ := tools.Search(t.Context(), "Ada"+strings.Repeat(" ", i))
			page, _ := tools.Open(t.Context(), fmt.Sprint("HTTPS://Pages.invalid/Ada#", i))
			if len(links) != 1 || page.Text == "" {
				t.Errorf("%v, %+v", links, page)
			}
		})
	}
	close(release)
	members.Wait()
	both(t.Context(), b.open()) // as another process would
	if asked := b.Asked(); asked["Ada"] != 1 || asked[ada] != 1 {
		t.Errorf("asked %v", asked)
	}
	_ = filepath.WalkDir(b.Cache, func(path string, _ fs.DirEntry, _ error) error {
		if text, _ := os.ReadFile(path); strings.Contains(string(text), "secret") {
			t.Errorf("%s holds a key", path)
		}
		return nil
	})
}

func TestTheCapHoldsOverProcessesAndRestarts(t *testing.T) {
	b := newBench(t)
	b.MaxPaidCalls = 10 // four go to the probes
	all := []*web.Tools{b.open(), b.open()}
	var calls sync.WaitGroup
	var mu sync.Mutex
	var paid []string
	for i := range 20 {
		calls.Go(func() {
			_, err := all[i%2].Search(t.Context(), fmt.Sprint("Ada", i))
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				paid = append(paid, fmt.Sprint("Ada", i))
			} else if !fault.IsFatal(err) || !strings.Contains(err.Error(), "web.max_paid_calls is 10") {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	again, requests := b.open(), 0
	_, cached := again.Search(t.Context(), paid[0])
	_, refused := again.Open(t.Context(), ada)
	for _, n := range b.Asked() {
		requests += n
	}
	if len(paid) != 6 || requests != 10 || cached != nil || refused == nil {
		t.Errorf("%d calls in %d requests; then %v and %v", len(paid), requests, cached, refused)
	}
}

func TestRequestsKeepToTheRate(t *testing.T) {
	b := newBench(t)
	b.Search.PerMinute = 1
	tools := b.open()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, first := tools.Search(t.Context(), "Ada")
	if _, second := tools.Search(ctx, "two"); first != nil || second == nil || b.Asked()["two"] > 0 {
		t.Errorf("%v, %v, %v", first, second, b.Asked())
	}
}

func TestAStoredCache(t *testing.T) {
	b := newBench(t)
	if err := os.CopyFS(b.Cache, os.DirFS("testdata/cache_v1")); err != nil {
		t.Fatal(err)
	}
	b.Backend = web.BackendReplay
	tools := b.open()
	links, page, errs := both(t.Context(), tools)
	if !slices.Equal(links, []env.Link{{Title: "Ada", URL: ada, Snippet: "Stored."}}) || page.Problem != "The page did not load." {
		t.Errorf("%v, %+v, %v", links, page, errs)
	}
	if _, err := tools.Search(t.Context(), "Bo"); !fault.IsIsolated(err) || len(b.Asked()) > 0 {
		t.Errorf("a miss: %v, %v", err, b.Asked())
	}
	// The site's failure is long past.
	b.Backend = web.BackendLive
	if links, page, _ := both(t.Context(), b.open()); links[0].Snippet != "Stored." || page.Text == "" {
		t.Errorf("live: %v, %+v", links, page)
	}
	for text, want := range map[string]string{`{"format":2}`: "has format 2", `{"format":1,"ask`: "is damaged"} {
		for _, path := range b.stored() {
			_ = os.WriteFile(path, []byte(text), 0o644)
		}
		if _, err := tools.Search(t.Context(), "Ada"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEveryLinkOfALocalCorpusOpens(t *testing.T) {
	b := newBench(t)
	b.Backend, b.Corpus = web.BackendLocal, filepath.Join(t.TempDir(), "corpus.jsonl")
	_ = os.WriteFile(b.Corpus, []byte(`{"title":"Who? 100% #1 / Café (film)","text":"owls hunt"}
{"id":"2","contents":"\"Lima\"\nowls nest `+strings.Repeat("é", 200)+`"}
{"title":"Lima","text":"owls sleep"}
{"text":"owls have no title"}`), 0o644)
	tools := b.open()
	links, err := tools.Search(t.Context(), "owls nest")
	if err != nil || len(links) != 3 || links[0].URL != "https://corpus.invalid/Lima" || !utf8.ValidString(links[0].Snippet) {
		t.Fatalf("%v, %v", links, err)
	}
	for i, l := range links {
		if page, _ := tools.Open(t.Context(), l.URL); !strings.Contains(page.Text, "owls") || i == 0 && !strings.HasSuffix(page.Text, "é\n\nowls sleep") {
			t.Errorf("%s: %+v", l.URL, page)
		}
	}
	if page, err := tools.Open(t.Context(), ada); page.Problem == "" || err != nil || len(b.Asked()) > 0 {
		t.Errorf("%+v, %v, %v", page, err, b.Asked())
	}
}
